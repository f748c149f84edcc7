"""The cascade of one pair inside a JAX computation, over its nodes.

It is written for one pair. Under vmap the solvers pool the problems of the whole batch.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Float

from jaxdidm._arrays import Array
from jaxdidm._cascade.pair import Pair
from jaxdidm._cascade.recurrence import NextLevel, Transport, cascade, levels
from jaxdidm._metrics.base import coupling_ground, ground
from jaxdidm._solvers.exact import callback
from jaxdidm._solvers.exact.solver import Exact
from jaxdidm._solvers.problem import LOWER, UPPER, Ground, Measures, Slopes
from jaxdidm._solvers.sinkhorn import pool, screening, tuning
from jaxdidm._solvers.sinkhorn.solver import Bracket


class Outcome(NamedTuple):
    bracket: Bracket
    node_distances: Float[Array, "n m"]
    coupling: Float[Array, "n m"] | None
    # What a derivative needs: each level's values, and the last step's slopes.
    values: Float[Array, "depth *layers n m"]
    slopes: Slopes | None


@dataclasses.dataclass
class OnNodes(Transport):
    """The levels are a scan, so that a solver is compiled once whatever the depth."""

    pair: Pair
    edge_cost: Array = None
    given: Any = None  # for each level; while one is solved, for that one
    kept: Any = None  # the same, but what each level leaves

    def repeat(self, next_level: NextLevel, cost: Array, weights: list[Array]) -> Array:
        def one_level(cost: Array, own: tuple[Array, Any]) -> tuple[Array, Any]:
            weight, self.given = own
            cost, kept = next_level(cost, 1, weight), self.kept
            self.given = self.kept = None  # or the loop's tracers would outlive it
            return cost, kept

        if weights:
            all_levels = jnp.asarray(weights, cost.dtype), self.given
            cost, self.kept = jax.lax.scan(one_level, cost, all_levels)
        return cost

    def along_edges(self, level: int, cost: Array) -> Array:
        if self.edge_cost is None:
            return cost
        rows, columns = self.pair.rows.edge_ends, self.pair.columns.edge_ends
        return cost[..., rows, :][..., columns] + self.edge_cost

    @classmethod
    def run(cls, pair: Pair, **fields: Any) -> tuple[Any, Array, Array]:
        """On the costs as they are, with no bounds."""
        transport = cls(pair, pair.edge_cost and pair.edge_cost[0], **fields)
        return transport, *cascade(pair.metric, pair.feature_cost[0], transport)


def run(pair: Pair, *, slopes: bool, share: float = tuning.LAST_SHARE) -> Outcome:
    """The outcome, with a coupling only if `slopes`. Bad numbers give NaN.

    `share` is the last step's share of Sinkhorn's tolerance.
    """
    exact = isinstance(pair.solver, Exact)
    outcome = _run_exact(pair) if exact else _run_sinkhorn(pair, slopes, share)
    value, lower, upper, converged = outcome.bracket
    valid = pair.is_valid() & jnp.isfinite(value)
    matrices = jnp.where(pair.weighted, outcome.node_distances, 0.0), outcome.coupling
    value, lower, upper, node_distances, coupling = jax.tree.map(
        lambda array: jnp.where(valid, array, jnp.nan), (value, lower, upper, *matrices)
    )
    bracket = Bracket(value, lower, upper, valid & converged)
    return Outcome(bracket, node_distances, coupling if slopes else None, *outcome[3:])


class _ExactNodes(OnNodes):
    def neighbourhoods(self, level: int, ground: Ground, kept: Array, weight: Array) -> Array:
        self.kept = self._solve(ground, *self.pair.neighbourhoods)
        return self.kept

    def graphs(self, ground: Ground) -> Array:
        return self._solve(ground, self.pair.rows.nodes, self.pair.columns.nodes)

    def _solve(self, ground: Ground, *sides: Measures) -> Array:
        pair, prokhorov = self.pair, self.pair.metric.rule().prokhorov
        return callback.solve_all(pair.solver, ground, *sides, prokhorov=prokhorov)


def _run_exact(pair: Pair) -> Outcome:
    transport, values, cost = _ExactNodes.run(pair)
    value, sides = values[0, 0], (pair.rows.nodes, pair.columns.nodes)
    # Under jit the slopes are computed only if they are used.
    moves = coupling_ground(pair.metric, cost, value)
    unit_masses = not pair.metric.rule()._blank
    slopes = callback.pull_back(pair.solver, moves, *sides, jnp.ones_like(values), unit_masses)
    bracket = Bracket(value, value, value, jnp.isfinite(value))
    return Outcome(bracket, cost, slopes.ground.cost, transport.kept, slopes)


@dataclasses.dataclass(kw_only=True)
class _SinkhornNodes(OnNodes):
    wanted: Array
    slopes: bool  # of the last step
    share: float

    def neighbourhoods(self, level: int, ground: Ground, kept: Array, weight: Array) -> Array:
        pair, solver, effort = self.pair, self.pair.solver, self.given
        rows, columns = pair.neighbourhoods
        kept, todo = kept[LOWER] if jnp.ndim(kept) else kept, pair.active & self.wanted
        target = solver._target(tuning.LEVELS_SHARE / pair.metric.depth, kept, weight)
        finish, bounds = jnp.ones_like(pair.feature_cost[0]) if pair.dense else None, None
        if effort is not None:
            rough = jnp.stack(screening.rough_bounds(ground, rows.masses, columns.masses))
            masses = pair.rows.nodes.masses[0], pair.columns.nodes.masses[0]
            chosen, target, finish, bounds = screening.screened(
                target, effort, rough, kept, weight, masses
            )
            todo &= chosen
        options = {"max_steps": solver.max_steps, "usual_width": pair.usual_width}
        solved, _ = pool.solve(ground, rows, columns, todo, target, finish=finish, **options)
        values = solver._values(solved)
        if bounds is not None:
            values = jnp.where(todo, screening.closest(values, bounds), bounds)
            values = jnp.where(pair.active, values, 0.0)
        self.kept = values, solver.epsilon is not None and solved.shortfall.max() > 1
        return values

    def outcome(self, cost: Array, values: Array, missed: Array) -> Outcome:
        """The last step."""
        pair, solver, todo = self.pair, self.pair.solver, jnp.full((1, 1), self.wanted)
        cost = pair.metric.final_cost(cost)
        solved, found = pool.solve(
            *(ground(pair.metric, cost, last=True), pair.rows.nodes, pair.columns.nodes, todo),
            solver._target(self.share, 0.0, 1.0),
            todo.astype(cost.dtype) if self.slopes else None,
            extent=True,
            max_steps=solver.max_steps,
            usual_width=tuning.LEAST_NODES,
            unit_masses=not pair.metric.rule()._blank,
        )
        masses = (own.masses.sum(axis=1).max() for own in pair.neighbourhoods)
        # Ordinary features' rounding is within the floor, even where all the costs are 0.
        unit = jnp.minimum(pair.feature_cost[1].max() / jnp.finfo(cost.dtype).eps, 1.0)
        bracket = solver._bracket(
            solver._values(solved)[:, 0, 0],
            missed | (solver.epsilon is not None and solved.shortfall.max() > 1),
            jnp.maximum(solved.extent[0, 0] + pair.metric.depth * jnp.maximum(*masses), unit),
            *(pair.metric.depth, sum(pair.active.shape), cost.dtype),
        )
        return Outcome(bracket, solver._estimate(cost), found and found.ground.cost, values, found)


def _run_sinkhorn(pair: Pair, slopes: bool, share: float) -> Outcome:
    def enclosed(cost: Array, doubt: Array) -> Array:
        return pair.solver._layers(jnp.maximum(cost - doubt, 0.0), cost, cost + doubt)

    # Bad numbers might never converge.
    edge_cost = pair.edge_cost and enclosed(*pair.edge_cost)
    transport = _SinkhornNodes(pair, edge_cost, wanted=pair.is_valid(), slopes=slopes, share=share)
    first, next_level, weights = levels(pair.metric, enclosed(*pair.feature_cost), transport)
    if pair.dense and pair.solver.epsilon is None:
        return _attempts(transport, first, next_level, jnp.asarray(weights, first.dtype))
    cost = transport.repeat(next_level, first, weights)
    values, missed = transport.kept or (None, False)
    return transport.outcome(cost, values, jnp.any(missed))


def _attempts(
    transport: _SinkhornNodes, first: Array, next_level: NextLevel, weights: Array
) -> Outcome:
    """Most problems of a dense pair may miss their share while the last bracket is narrow enough.

    So it goes through the levels with growing effort, and keeps the bounds that it has, until the
    bracket is. One loop runs through both attempts and levels, since GPUs nest loops badly.
    """
    pair, valid, depth = transport.pair, transport.wanted, len(weights)
    attempts, no = jnp.asarray(tuning.ATTEMPTS, first.dtype), jnp.asarray(False)

    def unfinished(state: tuple[Array, Array, Outcome]) -> Array:
        turn, _, (bracket, *_) = state
        going = valid & ~bracket.converged & jnp.isfinite(bracket.value)
        return going & (turn < depth * len(attempts))

    def one_level(state: tuple[Array, Array, Outcome]) -> tuple[Array, Array, Outcome]:
        turn, cost, last = state
        attempt, level = jnp.divmod(turn, depth)
        screen, is_last = pair.screen & (attempt < len(attempts) - 1), level == depth - 1
        # Under vmap this runs until every pair has finished, and must cost those that have nothing.
        transport.wanted = unfinished(state)
        effort = *attempts[attempt], screen, is_last, last.values[level]
        transport.given = screening.Effort(*effort)
        cost = next_level(jnp.where(level == 0, first, cost), 1, weights[level])
        values = last.values.at[level].set(transport.kept[0])
        transport.wanted &= is_last
        outcome = transport.outcome(cost, values, no)
        outcome = jax.tree.map(lambda new, old: jnp.where(is_last, new, old), outcome, last)
        transport.wanted, transport.given, transport.kept = valid, None, None
        return turn + 1, cost, outcome._replace(values=values)

    unknown = jnp.zeros((depth, *first.shape), first.dtype).at[:, UPPER].set(jnp.inf)
    shapes = jax.eval_shape(lambda: transport.outcome(first, unknown, no))
    start = jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), shapes)
    state = jnp.int32(0), first, start._replace(values=unknown)
    return jax.lax.while_loop(unfinished, one_level, state)[2]
