"""The cascade of one pair inside a JAX computation, for both solvers."""

import dataclasses
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp

from jaxdidm._arrays import Array
from jaxdidm._distances.cascade import Transport, cascade
from jaxdidm._distances.metrics.base import Metric
from jaxdidm._distances.sides import Side
from jaxdidm._transport import exact_callback
from jaxdidm._transport.exact import Exact
from jaxdidm._transport.problem import Ground, Measures
from jaxdidm._transport.sinkhorn import Sinkhorn

Solver: TypeAlias = Exact | Sinkhorn


class Pair(NamedTuple):
    """All that a distance depends on."""

    metric: Metric
    solver: Any
    feature_cost: Array
    rows: Side
    columns: Side
    edge_cost: Array = None
    lazy: Array = None  # True lets Sinkhorn leave rough the node distances that no plan uses

    @property
    def active(self) -> Array:
        return self.rows.active[:, None] & self.columns.active[None, :]


class Step(NamedTuple):
    """What the derivative needs of one batch of transport problems."""

    values: Array
    potentials: Any = None


class Outcome(NamedTuple):
    value: Array
    lower: Array
    upper: Array
    converged: Array
    coupling: Array
    node_distances: Array
    steps: list[Step]  # one for each level, then the last step


@dataclasses.dataclass
class NodeTransport(Transport):
    """Transport over the nodes themselves, so that no level is finer than another."""

    pair: Pair
    steps: list[Step] = dataclasses.field(default_factory=list)

    def along_edges(self, level: int, cost: Array) -> Array:
        pair = self.pair
        if pair.edge_cost is None:
            return cost
        return cost[..., pair.rows.edge_ends, :][..., pair.columns.edge_ends] + pair.edge_cost

    def neighbourhoods(self, level: int, ground: Ground, kept: Array, weight: Array) -> Array:
        return self.solve(ground, self.pair.rows.neighbourhoods, self.pair.columns.neighbourhoods)

    def graphs(self, ground: Ground) -> Array:
        return self.solve(ground, self.pair.rows.nodes, self.pair.columns.nodes)

    def solve(self, ground: Ground, rows: Measures, columns: Measures) -> Array:
        raise NotImplementedError


class _ExactNodes(NodeTransport):
    def solve(self, ground: Ground, rows: Measures, columns: Measures) -> Array:
        prokhorov = self.pair.metric._prokhorov
        values = exact_callback.solve_all(
            self.pair.solver, ground, rows, columns, prokhorov=prokhorov
        )
        self.steps.append(Step(values))
        return values


def run_exact(pair: Pair) -> Outcome:
    transport = _ExactNodes(pair)
    values, cost = cascade(pair.metric, pair.feature_cost, transport)
    value = values[0, 0]
    ground, rows, columns = (
        pair.metric._coupling_ground(cost, value),
        pair.rows.nodes,
        pair.columns.nodes,
    )
    # The plan is the derivative in the costs. Under jit it is computed only if it is used.
    slopes, _, _ = exact_callback.pull_back(
        pair.solver, ground, rows, columns, jnp.ones_like(values), unit_masses=False
    )
    return Outcome(value, value, value, jnp.isfinite(value), slopes.cost, cost, transport.steps)


def is_valid(pair: Pair) -> Array:
    settings_valid = pair.metric._is_valid() & jnp.asarray(True)
    if isinstance(pair.solver, Sinkhorn):
        settings_valid &= pair.solver._is_valid()
    costs_valid = jnp.all((pair.feature_cost >= 0) & (pair.feature_cost < jnp.inf))
    return jax.lax.stop_gradient(
        settings_valid & costs_valid & pair.rows.valid & pair.columns.valid
    )
