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
from jaxdidm._transport.balanced import (
    LOWER,
    SOLVED,
    UPPER,
    Batch,
    Solved,
    feasible_plan,
    soft_transform,
)
from jaxdidm._transport.kernel_layout import suits_shared_kernel
from jaxdidm._transport.layouts import Effort
from jaxdidm._transport.problem import Ground
from jaxdidm._transport.screening import needed, rough_bounds
from jaxdidm._transport.sinkhorn import Sinkhorn

# The last step is a single problem, so it is cheap to solve well, and gradients follow its plan.
_LAST_SHARE = 0.05
_LEVELS_SHARE = 0.9
_GOALS = (0.8, 0.6, 0.3)


def gains_from_laziness(pair: Pair) -> bool:
    """Whether it is a dense pair with many more node pairs than a plan uses."""
    if not isinstance(pair.solver, Sinkhorn) or pair.solver.epsilon is not None:
        return False
    n, m = pair.feature_cost.shape
    return _is_dense(pair) and pair.edge_cost is None and n * m >= 20 * (n + m)


def _is_dense(pair: Pair) -> bool:
    slots = (side.neighbourhoods.masses.shape[1] for side in (pair.rows, pair.columns))
    points = pair.feature_cost if pair.edge_cost is None else pair.edge_cost
    return pair.metric.depth > 0 and suits_shared_kernel(*points.shape, *slots)


def run_sinkhorn(pair: Pair, record: bool) -> Outcome:
    """Most problems of a dense pair may miss their share while the last bracket is narrow enough.

    So the shared kernel first meets the shares on average, and if lazy only where plans may go. If
    that is not enough it takes every node pair, and the log domain finishes those that the coupling
    used; in a third attempt, all of them.
    """
    goals = jnp.asarray(_GOALS, pair.feature_cost.dtype)
    thorough = Effort(goals[-1], pair.active.ravel())
    if not _is_dense(pair) or pair.solver.epsilon is not None:
        return _attempt(pair, thorough, record)

    def again(state: tuple[Array, Outcome]) -> tuple[Array, Outcome]:
        attempt, last = state
        used = last.coupling > 0.05 * last.coupling.mean()
        finish = used.ravel() | (attempt == len(goals) - 1)
        effort = Effort(
            goals[attempt], finish, None if pair.lazy is None else pair.lazy & (attempt == 0)
        )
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
    is_last: Array = None  # of the level in hand

    def repeat(self, next_level: LevelRule, cost: Array, weights: list[Array]) -> Array:
        # A scan, so that the solver is compiled once whatever the depth.
        def recorded(cost: Array, level: tuple[Array, Array]) -> tuple[Array, Step]:
            weight, self.is_last = level
            return next_level(cost, 1, weight), self.steps.pop()

        if weights:
            levels = jnp.asarray(weights, cost.dtype), jnp.arange(len(weights))[::-1] == 0
            cost, steps = jax.lax.scan(recorded, cost, levels)
            self.steps += [jax.tree.map(itemgetter(k), steps) for k in range(len(weights))]
        return cost

    def neighbourhoods(self, level: int, ground: Ground, kept: Array, weight: Array) -> Array:
        pair = self.pair
        batch = Batch.all_pairs(ground, pair.rows.neighbourhoods, pair.columns.neighbourhoods)
        kept = jnp.broadcast_to(kept, (len(ground.cost), *pair.feature_cost.shape))[LOWER]
        share = _LEVELS_SHARE / pair.metric.depth
        if self.effort.lazy is None:
            solved = self._solve(batch, pair.active, share, kept, weight, self.record)
            return self._recorded(batch, solved)

        lower, upper = rough_bounds(batch)
        masses = pair.rows.nodes.masses[0], pair.columns.nodes.masses[0]
        estimate, doubt = kept + weight * lower, weight * (upper - lower)
        todo = needed(estimate, doubt, *masses, pair.active, self.is_last)
        todo = jnp.where(self.effort.lazy, todo, pair.active).ravel()
        solved = self._solve(batch, todo, share, kept, weight, self.record)
        solved = solved._replace(
            lower=jnp.where(todo, solved.lower, lower.ravel()),
            upper=jnp.where(todo, solved.upper, upper.ravel()),
            # What little weight a gradient puts on the others follows a blurred plan.
            epsilon=jnp.where(todo, solved.epsilon, batch.costs.max() / 16 + 1e-20),
        )
        return self._recorded(batch, solved)

    def graphs(self, ground: Ground) -> Array:
        batch = Batch.all_pairs(ground, self.pair.rows.nodes, self.pair.columns.nodes)
        kept = jnp.zeros(1, ground.cost.dtype)
        solved = self._solve(batch, jnp.ones(1, bool), _LAST_SHARE, kept, 1.0, record=True)
        return self._recorded(batch, solved)

    def _solve(
        self, batch: Batch, todo: Array, share: Array, kept: Array, weight: Array, record: bool
    ) -> Solved:
        solver = self.pair.solver
        target = level_target(solver, share, kept.ravel(), weight, kept.dtype)
        # Bad numbers might never converge, and under vmap the good pairs would wait for them.
        todo = todo.ravel() & is_valid(self.pair)
        return layouts.solve(
            batch, target, todo, self.effort, max_steps=solver.max_steps, record=record
        )

    def _recorded(self, batch: Batch, solved: Solved) -> Array:
        solver = self.pair.solver
        values = layers(solver, solved.lower, solved.value, solved.upper)
        values = values.reshape(-1, len(batch.rows.masses), len(batch.columns.masses))
        self.steps.append(Step(_estimate(solver, values), solved))
        return values


def _estimate(solver: Sinkhorn, layered: Array) -> Array:
    return layered.mean(axis=0) if solver.epsilon is None else layered[SOLVED]
