"""The cascade of one pair with Sinkhorn, wholly on the device."""

import dataclasses
import functools
from operator import itemgetter

import jax
import jax.numpy as jnp

from jaxdidm._arrays import Array
from jaxdidm._distances.bracket import layers, level_target, num_layers, read_bracket
from jaxdidm._distances.cascade import LevelRule, cascade
from jaxdidm._distances.traced import NodeTransport, Outcome, Pair, Step, is_valid
from jaxdidm._transport import layouts
from jaxdidm._transport.balanced import LOWER, SOLVED, UPPER, Batch, feasible_plan, soft_transform
from jaxdidm._transport.kernel_layout import suits_shared_kernel
from jaxdidm._transport.layouts import Effort
from jaxdidm._transport.problem import Ground
from jaxdidm._transport.sinkhorn import Sinkhorn

# The last step is a single problem, so it is cheap to solve well, and gradients follow its plan.
_LAST_SHARE = 0.05
_LEVELS_SHARE = 0.9
_GOALS = (1.0, 0.7, 0.3)


def run_sinkhorn(pair: Pair, record: bool) -> Outcome:
    """Most problems of a dense pair may miss their share while the last bracket is narrow enough.

    So the shared kernel first meets the shares on average. If that is not enough, the log domain
    finishes the node pairs that the coupling used, and only in a third attempt all of them.
    """
    slots = (side.neighbourhoods.masses.shape[1] for side in (pair.rows, pair.columns))
    points = pair.feature_cost if pair.edge_cost is None else pair.edge_cost
    dense = pair.metric.depth > 0 and suits_shared_kernel(*points.shape, *slots)
    goals = jnp.asarray(_GOALS, pair.feature_cost.dtype)
    thorough = Effort(goals[-1], pair.active.ravel())
    if not dense or pair.solver.epsilon is not None:
        return _attempt(pair, thorough, record)

    def again(state: tuple[Array, Outcome]) -> tuple[Array, Outcome]:
        attempt, last = state
        used = last.coupling > 0.05 * last.coupling.mean()
        effort = Effort(goals[attempt], used.ravel() | (attempt == len(goals) - 1))
        return attempt + 1, _attempt(pair, effort, record)

    def unfinished(state: tuple[Array, Outcome]) -> Array:
        attempt, last = state
        return (attempt < len(goals)) & ~last.converged & jnp.isfinite(last.value)

    shapes = jax.eval_shape(lambda: _attempt(pair, thorough, record))
    blank = jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), shapes)
    return jax.lax.while_loop(unfinished, again, (jnp.zeros((), jnp.int32), blank))[1]


@functools.partial(jax.jit, static_argnames="record")
def _attempt(pair: Pair, effort: Effort, record: bool) -> Outcome:
    transport = _SinkhornNodes(pair, effort=effort, record=record)
    first = jnp.stack([pair.feature_cost] * num_layers(pair.solver))
    values, costs = cascade(pair.metric, first, transport)
    last = transport.steps[-1].potentials
    heaviest = jnp.maximum(
        *(side.neighbourhoods.masses.sum(1).max() for side in (pair.rows, pair.columns))
    )
    bracket = read_bracket(
        pair.solver,
        values[LOWER, 0, 0],
        values[SOLVED, 0, 0],
        values[UPPER, 0, 0],
        met=jnp.stack([step.potentials.met.all() for step in transport.steps]).all(),
        cost_scale=last.extent[0] + pair.metric.depth * heaviest,
    )
    batch = Batch.all_pairs(pair.metric._last_ground(costs), pair.rows.nodes, pair.columns.nodes)
    a, b, mass, _ = batch.marginals(0)
    conditional = soft_transform(batch.costs[SOLVED], last.potentials[0], b, last.epsilon[0])[1]
    return Outcome(
        *bracket,
        coupling=mass * feasible_plan(a[:, None] * conditional, a, b)[:-1, :-1],
        node_distances=_estimate(pair.solver, costs),
        steps=transport.steps if record else [],
    )


@dataclasses.dataclass(kw_only=True)
class _SinkhornNodes(NodeTransport):
    effort: Effort
    record: bool

    def repeat(self, next_level: LevelRule, cost: Array, weights: list[Array]) -> Array:
        # A scan, so that the solver is compiled once whatever the depth.
        def recorded(cost: Array, weight: Array) -> tuple[Array, Step]:
            return next_level(cost, 1, weight), self.steps.pop()

        if weights:
            cost, steps = jax.lax.scan(recorded, cost, jnp.asarray(weights, cost.dtype))
            self.steps += [jax.tree.map(itemgetter(k), steps) for k in range(len(weights))]
        return cost

    def neighbourhoods(self, level: int, ground: Ground, kept: Array, weight: Array) -> Array:
        pair = self.pair
        batch = Batch.all_pairs(ground, pair.rows.neighbourhoods, pair.columns.neighbourhoods)
        kept = jnp.broadcast_to(kept, (len(ground.cost), *pair.feature_cost.shape))[LOWER].ravel()
        share = _LEVELS_SHARE / pair.metric.depth
        return self._solve(batch, pair.active.ravel(), share, kept, weight, self.record)

    def graphs(self, ground: Ground) -> Array:
        batch = Batch.all_pairs(ground, self.pair.rows.nodes, self.pair.columns.nodes)
        kept = jnp.zeros(1, ground.cost.dtype)
        return self._solve(batch, jnp.ones(1, bool), _LAST_SHARE, kept, 1.0, record=True)

    def _solve(
        self, batch: Batch, todo: Array, share: Array, kept: Array, weight: Array, record: bool
    ) -> Array:
        solver = self.pair.solver
        target = level_target(solver, share, kept, weight, kept.dtype)
        # Bad numbers might never converge, and under vmap the good pairs would wait for them.
        todo &= is_valid(self.pair)
        solved = layouts.solve(
            batch, target, todo, self.effort, max_steps=solver.max_steps, record=record
        )
        values = layers(solver, solved.lower, solved.value, solved.upper)
        values = values.reshape(-1, len(batch.rows.masses), len(batch.columns.masses))
        self.steps.append(Step(_estimate(solver, values), solved))
        return values


def _estimate(solver: Sinkhorn, layered: Array) -> Array:
    return layered.mean(axis=0) if solver.epsilon is None else layered[SOLVED]
