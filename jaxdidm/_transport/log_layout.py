"""Log-domain Sinkhorn on gathered blocks: ott's solver, vmapped over a fixed number of lanes.

Under vmap every lane waits for the slowest. So after each round of steps, a lane whose problem is
solved takes the next one from the queue.
"""

import functools
import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxdidm._arrays import Array
from jaxdidm._transport.balanced import (
    LOWER,
    SOLVED,
    UPPER,
    Batch,
    Solved,
    Target,
    dual_bound,
    feasible_plan,
    marginal_tolerance,
    potential_slope,
    queue_of,
    soft_transform,
)

_ROUND = 10
_PATIENCE = 50  # rounds at one epsilon


class _Lane(NamedTuple):
    """One problem's progress, in units of its own mass."""

    f: Array
    g: Array
    earlier_g: Array  # at the previous epsilon
    epsilon: Array
    earlier_epsilon: Array
    rounds_at_epsilon: Array
    steps: Array
    lower: Array
    upper: Array
    own_upper: Array  # on the solved costs


def solve(
    batch: Batch, target: Target, todo: Array, solved: Solved, max_steps: int, entries: int
) -> Solved:
    """Fill in `solved` where `todo`, with about `entries` cost entries in hand at a time."""
    (p, q), dtype, size = batch.block_shape, batch.costs.dtype, len(todo)
    width = max(1, min(size, entries // (p * q)))
    queue, count = queue_of(todo)
    zeros, counter = jnp.zeros(width, dtype), jnp.zeros(width, jnp.int32)
    f, g = jnp.zeros((width, p), dtype), jnp.zeros((width, q), dtype)
    fresh = _Lane(f, g, g, zeros, zeros, counter, counter, zeros, zeros + jnp.inf, zeros + jnp.inf)
    advance = jax.vmap(functools.partial(_advance, batch, target, max_steps))

    def refill(state: tuple[Array, _Lane, Solved]) -> tuple[Array, _Lane, Solved]:
        positions, lanes, solved = state
        problems = queue[jnp.minimum(positions, size - 1)]
        lanes, results, done = advance(problems, lanes)
        done &= positions < count
        solved = solved.with_entries(jnp.where(done, problems, size), results)
        positions = jnp.where(done, positions.max() + jnp.cumsum(done), positions)
        return positions, jax.vmap(_choose)(done, fresh, lanes), solved

    start = jnp.arange(width), fresh, solved
    return jax.lax.while_loop(lambda state: state[0].min() < count, refill, start)[2]


def _advance(
    batch: Batch, target: Target, max_steps: int, problem: Array, lane: _Lane
) -> tuple[_Lane, Solved, Array]:
    """One round of steps on one problem, its bounds, and the next epsilon."""
    a, b, mass, excess = batch.marginals(problem)
    costs = batch.block(problem)
    cost, support = costs[SOLVED], (a > 0)[:, None] & (b > 0)
    largest = jnp.where(support, costs[UPPER], 0.0).max()
    least_epsilon = target.epsilon
    if least_epsilon is None:
        least_epsilon = jnp.where(largest > 0, largest, 1.0) * 4 * jnp.finfo(cost.dtype).eps
    epsilon = jnp.where(lane.steps == 0, jnp.maximum(largest / 8, least_epsilon), lane.epsilon)

    steps = min(_ROUND, max_steps)
    # Stronger over-relaxation pays only once the potentials are near their fixed point.
    relaxation = jnp.where(lane.rounds_at_epsilon < 2, 1.7, 1.85).astype(cost.dtype)
    g = _ott_steps(cost, a, b, lane.f, lane.g, epsilon, relaxation, steps)
    f, conditional = soft_transform(cost, g, b, epsilon)
    plan = a[:, None] * conditional
    error = abs(plan.sum(axis=0) - b).sum()
    plan = feasible_plan(plan, a, b)

    slope = potential_slope(g, epsilon, lane.earlier_g, lane.earlier_epsilon)
    lower = jnp.fmax(
        lane.lower, dual_bound(costs[LOWER], costs[LOWER].T, g - epsilon * slope, a, b)
    )
    upper = jnp.fmin(lane.upper, jnp.sum(plan * costs[UPPER]))
    priced = jnp.sum(plan * cost)
    own_upper = jnp.fmin(lane.own_upper, priced)

    offset = batch.price * abs(excess)
    if target.epsilon is None:
        allowed = target.allowed_gap(problem, mass * lower + offset, mass * largest)
        met = mass * (own_upper - lower) <= allowed
        # Lower epsilon once the blur, not the marginal error, makes most of the gap.
        settled = error * largest <= 0.7 * (priced - lower)
        settled |= lane.rounds_at_epsilon >= _PATIENCE
    else:
        met = (epsilon <= least_epsilon) & (error <= marginal_tolerance(cost.dtype))
        settled = (error <= 0.01) | (lane.rounds_at_epsilon >= 3)
    results = Solved(
        lower=mass * lower + offset,
        value=mass * (jnp.sum(a * f) + jnp.sum(b * g)) + offset,
        upper=mass * jnp.maximum(lower, upper) + offset,
        extent=mass * largest,
        met=met,
        epsilon=epsilon,
        potentials=g,
    )
    done = met | (lane.steps + 2 * steps > max_steps) | ~jnp.isfinite(error)

    settled &= epsilon > least_epsilon
    next_epsilon = jnp.where(settled, jnp.maximum(epsilon / 2, least_epsilon), epsilon)
    next_g = g - (epsilon - next_epsilon) * slope
    lane = _Lane(
        f=soft_transform(cost, next_g, b, next_epsilon)[0],
        g=next_g,
        earlier_g=jnp.where(settled, g, lane.earlier_g),
        epsilon=next_epsilon,
        earlier_epsilon=jnp.where(settled, epsilon, lane.earlier_epsilon),
        rounds_at_epsilon=jnp.where(settled, 0, lane.rounds_at_epsilon + 1),
        steps=lane.steps + steps,
        lower=lower,
        upper=upper,
        own_upper=own_upper,
    )
    return lane, results, done


def _ott_steps(
    cost: Array,
    a: Array,
    b: Array,
    f: Array,
    g: Array,
    epsilon: Array,
    relaxation: Array,
    steps: int,
) -> Array:
    """The column potentials after over-relaxed steps, the last one plain; centred."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # from jaxopt, which ott imports
        from ott.geometry.geometry import Geometry
        from ott.problems.linear.linear_problem import LinearProblem
        from ott.solvers.linear import acceleration, sinkhorn

    problem = LinearProblem(Geometry(cost_matrix=cost, epsilon=epsilon), a, b)

    def step(index: Array, potentials: tuple[Array, Array]) -> tuple[Array, Array]:
        momentum = acceleration.Momentum(value=jnp.where(index < steps - 1, relaxation, 1.0))
        state = sinkhorn.SinkhornState(potentials=potentials)
        return sinkhorn.Sinkhorn(momentum=momentum).lse_step(problem, state, 0).potentials

    # ott's potentials include epsilon * log(weight).
    start = f + epsilon * jnp.log(a), g + epsilon * jnp.log(b)
    g = jnp.where(b > 0, jax.lax.fori_loop(0, steps, step, start)[1] - epsilon * jnp.log(b), 0.0)
    return g - jnp.sum(b * g)


def _choose(first: Array, if_first: _Lane, otherwise: _Lane) -> _Lane:
    return jax.tree.map(lambda x, y: jnp.where(first, x, y), if_first, otherwise)
