"""Two graphs inside a JAX computation, as measures and costs under a metric."""

import dataclasses
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from jaxdidm._arrays import Array, namespace, working_dtype
from jaxdidm._cascade import feature_cost
from jaxdidm._cascade.weightless import present_nodes
from jaxdidm._graph import device
from jaxdidm._graph.graph import Graph
from jaxdidm._graph.padding import pad_dense
from jaxdidm._metrics.base import Metric, Rule, refuse_stay_with_edges
from jaxdidm._solvers import batching
from jaxdidm._solvers.exact.solver import Exact
from jaxdidm._solvers.problem import Measures
from jaxdidm._solvers.sinkhorn import tuning
from jaxdidm._solvers.sinkhorn.layouts import least
from jaxdidm._solvers.sinkhorn.solver import Sinkhorn

Solver: TypeAlias = Exact | Sinkhorn


class Side(NamedTuple):
    """One graph. A blank, if the metric has one, is node 0."""

    neighbourhoods: Measures  # one for each node
    nodes: Measures  # one, over all nodes
    active: Bool[Array, " n"]  # False on padding, whose problems need no solving
    checked: list[Array]  # all finite and not negative, unless the graph holds bad numbers
    weights: tuple[Array, Array, Array, Array]  # what the masses were made from
    # If edge features count, the neighbourhoods' points are edges, with these far ends.
    edge_ends: Int[Array, " edges"] | None = None


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Pair:
    """All that a distance depends on."""

    metric: Metric
    solver: Any
    rows: Side
    columns: Side
    # Each with a bound on its error.
    feature_cost: tuple[Array, Array]
    edge_cost: tuple[Array, Array] | None
    screen: Array  # whether Sinkhorn may leave rough the node distances that no plan uses
    usual_width: int = dataclasses.field(metadata={"static": True})  # of a neighbourhood
    dense: bool = dataclasses.field(metadata={"static": True})  # for Sinkhorn's shared kernel

    @classmethod
    def of(
        cls, g: Graph, h: Graph, metric: Metric, solver: Solver, cost: Array, screen: Array
    ) -> "Pair":
        """`cost` is the matrix of feature costs, or None for the Euclidean distances."""
        metric, solver = jax.tree.map(lambda x: jnp.asarray(x, working_dtype()), (metric, solver))
        dense, mean_width = _is_dense(g, h, metric, solver), min(map(_mean_width, (g, h)))
        screen &= cls.screens(g, h, metric, solver)
        in_g, in_h = present_nodes(g, metric), present_nodes(h, metric)
        # No plan uses a node of weight 0, yet its slope needs its costs.
        screen &= (in_g == (g.node_weights != 0)).all() & (in_h == (h.node_weights != 0)).all()
        g, h = device.masked(g, in_g), device.masked(h, in_h)
        if dense:
            g, h = (pad_dense(graph, graph.num_nodes) for graph in (g, h))
        costs = _euclidean(features_of(g, metric, in_g), features_of(h, metric, in_h))
        if cost is not None:
            costs = cost, np.finfo(cost.dtype).eps * cost + np.finfo(cost.dtype).tiny
        edge_costs = None
        if metric.rule().edge_features:
            edge_costs = _euclidean(*(device.edge_table(graph)[2] for graph in (g, h)))
        usual = max(tuning.LEAST_WIDTH, round(tuning.USUAL_OVER_MEAN * mean_width))
        sides = _side(g, metric, in_g), _side(h, metric, in_h)
        return cls(metric, solver, *sides, costs, edge_costs, screen, usual, dense)

    @staticmethod
    def screens(g: Graph, h: Graph, metric: Metric, solver: Solver) -> bool:
        """Whether it is a dense pair with many more node pairs than a plan uses."""
        n, m = g.num_nodes, h.num_nodes
        exact_or_entropic = isinstance(solver, Exact) or solver.epsilon is not None
        large = n * m >= tuning.SCREENED_FROM * (n + m)
        return large and not exact_or_entropic and _is_dense(g, h, metric, solver)

    @property
    def neighbourhoods(self) -> tuple[Measures, Measures]:
        return self.rows.neighbourhoods, self.columns.neighbourhoods

    @property
    def active(self) -> Bool[Array, "n m"]:
        return self.rows.active[:, None] & self.columns.active[None, :]

    @property
    def weighted(self) -> Bool[Array, "n m"]:
        """`active`, without nodes of weight 0 that are there only for their slopes."""
        blank = int(self.metric.rule()._blank), 0
        sides = self.rows.weights[2], self.columns.weights[2]
        rows, columns = (jnp.pad(weights != 0, blank, constant_values=True) for weights in sides)
        return rows[:, None] & columns[None, :]

    def is_valid(self) -> Bool[Array, ""]:
        # As one array, since each reduction costs several kernels.
        checked = jax.tree.leaves((self.feature_cost[0], self.rows.checked, self.columns.checked))
        numbers = jnp.concatenate([part.ravel() for part in checked])
        valid = least(jnp.where((numbers >= 0) & (numbers < jnp.inf), numbers, -1.0)) >= 0
        valid &= self.metric.is_valid()
        return valid & self.solver._is_valid() if isinstance(self.solver, Sinkhorn) else valid

    def prepared(self) -> "Pair":
        """`Exact` weighs the neighbours again, in float64 on the host."""
        if not isinstance(self.solver, Exact):
            return self
        sides = self.rows, self.columns
        shapes = [
            [jax.ShapeDtypeStruct((*own.masses.shape, 8), np.uint8) for own in side[:2]]
            for side in sides
        ]
        own, weights = self.metric.rule(), [side.weights for side in sides]
        rule = Rule(surplus="blank" if own._blank else 1.0, edge_features=own.edge_features)
        found = batching.on_host(_precise, shapes, self.metric, weights, rule=rule)
        rows, columns = (
            side._replace(
                neighbourhoods=side.neighbourhoods._replace(precise=neighbourhoods),
                nodes=side.nodes._replace(precise=nodes),
            )
            for side, (neighbourhoods, nodes) in zip(sides, found, strict=True)
        )
        return dataclasses.replace(self, rows=rows, columns=columns)


def features_of(graph: Graph, metric: Metric, present: Array = None) -> Array:
    """A row for each row of the cost matrices, in the graph's own precision."""
    real = graph.node_weights != 0 if present is None else present
    xp = namespace(graph.features, real)
    # Padding borrows a real node's features: zeros may lie outside the domain of a user's cost.
    features = xp.where(real[:, None], graph.features, xp.asarray(graph.features)[real.argmax()])
    return xp.pad(features, ((int(metric.rule()._blank), 0), (0, 0)))


def _mean_width(graph: Graph) -> float:
    return graph._edge_weights.size / graph.num_nodes


def _is_dense(g: Graph, h: Graph, metric: Metric, solver: Solver) -> bool:
    shares = isinstance(solver, Sinkhorn) and metric.depth > 0 and not metric.rule().edge_features
    return shares and all(tuning.is_dense(x.num_nodes, _mean_width(x)) for x in (g, h))


def _euclidean(rows: Array, columns: Array) -> tuple[Array, Array]:
    cost = feature_cost.on_device(feature_cost.euclidean, rows, columns)
    return cost, jax.lax.stop_gradient(feature_cost.doubt(cost, rows, columns))


def _side(graph: Graph, metric: Metric, active: Array) -> Side:
    rule, size = metric.rule(), graph.num_nodes
    points, edge_weights, widths = device.neighbour_table(graph)
    node_weights = graph.node_weights
    checked = [abs(graph.features), edge_weights, node_weights]
    if rule.undirected and points is None:
        checked.append(1e-6 * edge_weights - abs(edge_weights - edge_weights.T))
    elif rule.undirected:
        checked.append(device.MOST_ASYMMETRY - device.asymmetry(graph))
    weights = edge_weights, None if points is None else node_weights[points], node_weights, active
    masses, nodes = _masses(metric, rule, *weights)
    checked += [masses, nodes, node_weights.sum() - jnp.finfo(nodes.dtype).tiny]

    edge_ends, own = None, jnp.arange(size, dtype=jnp.int32)
    if masses.shape[1] > edge_weights.shape[1] and points is not None:  # mass that stays
        points, widths = jnp.column_stack([own, points]), widths + 1
    if rule.edge_features:
        points, edge_ends, edge_features = device.edge_table(graph)
        checked.append(abs(edge_features))
    if rule._blank:
        if edge_ends is not None:
            edge_ends += 1
        elif points is not None:
            points += 1
        points = None if points is None else jnp.pad(points, ((1, 0), (0, 0)))
        # A shared kernel needs every measure on all the points.
        widths = jnp.pad(widths + 1, (1, 0), "edge") if points is None else jnp.pad(widths, (1, 0))
        active = jnp.pad(active, (1, 0), constant_values=True)
    extent = jnp.where(active, jnp.arange(1, len(active) + 1), 0).max(keepdims=True)
    measures = Measures(points, masses, widths), Measures(None, nodes, extent)
    return Side(*measures, active, checked, weights, edge_ends)


def _masses(
    metric: Metric,
    rule: Rule,
    edge_weights: Float[Array, "*batch n slots"],
    end_weights: Float[Array, "*batch n slots"] | None,
    node_weights: Float[Array, "*batch n"],
    present: Shaped[Array, "*batch n"],
) -> tuple[Array, Array]:
    """The neighbourhoods' masses and the nodes'. Without `end_weights`, slot i is node i."""
    xp, dense = namespace(node_weights), end_weights is None
    masses = edge_weights * (node_weights[..., None, :] if dense else end_weights)
    degrees, active = masses.sum(axis=-1), present != 0
    size = xp.broadcast_to(node_weights.sum(axis=-1, keepdims=True), degrees.shape)
    scale, stay = metric.neighbourhoods(degrees, size)
    masses = xp.where(active, scale, 0.0)[..., None] * masses
    if stay is not None:
        refuse_stay_with_edges(metric, rule)
        stay = xp.where(active, stay, 0.0)[..., None]
        own = xp.eye(degrees.shape[-1], dtype=masses.dtype)
        masses = masses + stay * own if dense else xp.concatenate([stay, masses], axis=-1)
    nodes = xp.where(active, metric.node_masses(node_weights, degrees), 0.0)
    nodes = xp.where(nodes.sum(axis=-1, keepdims=True) == 0, node_weights, nodes)[..., None, :]
    if not rule._blank:
        return masses, nodes / nodes.sum(axis=-1, keepdims=True)
    batch, own_slot = [(0, 0)] * (nodes.ndim - 2), int(dense and not rule.edge_features)
    return xp.pad(masses, [*batch, (1, 0), (own_slot, 0)]), xp.pad(nodes, [*batch, (0, 0), (1, 0)])


def _precise(metric: Metric, sides: Any, *, rule: Rule) -> Any:
    metric = jax.tree.map(lambda number: number[:, None].astype(np.float64), metric)
    sides = jax.tree.map(lambda weights: weights.astype(np.float64), sides)
    masses = [_masses(metric, rule, *weights) for weights in sides]
    return jax.tree.map(lambda own: np.array(own, order="C")[..., None].view(np.uint8), masses)
