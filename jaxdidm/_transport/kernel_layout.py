"""Sinkhorn on a shared kernel: a step of a whole chunk of problems is two matrix products.

Epsilon falls until the chunk meets its target or leaves the floating-point range. The log domain
finishes what is left.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxdidm._arrays import Array, divide_or_zero
from jaxdidm._transport.balanced import (
    UPPER,
    Batch,
    Marginals,
    Solved,
    Target,
    balance,
    marginal_tolerance,
    potential_slope,
    queue_of,
)
from jaxdidm._transport.problem import Measures
from jaxdidm._transport.shared_kernel import (
    Scalings,
    Shared,
    at_epsilon,
    kernel_at,
    log_range,
    lower_bounds,
    price,
    product,
    scaling_steps,
    share,
)

_ROUND = 8


def suits_shared_kernel(n: int, m: int, row_slots: int, column_slots: int) -> bool:
    """Whether products with an `[n, m]` kernel beat exponentials on blocks of these slots."""
    block = (row_slots + 1) * (column_slots + 1)
    return block > 100 and n * m <= 24 * block


class _Progress(NamedTuple):
    scalings: Scalings
    best: Solved  # in units of each problem's mass
    own_upper: Array
    shortfall: Array  # how far the chunk is from its target; 1 or less meets it
    done: Array


def solve(
    batch: Batch,
    target: Target,
    todo: Array,
    solved: Solved,
    goal: Array,
    max_steps: int,
    entries: int,
) -> Solved:
    """Fill in `solved` where `todo`, in chunks of about `entries` scalings.

    A chunk stops when its problems' gaps are on average `goal` times what the target allows.
    """
    _, n, m = batch.costs.shape
    size = len(todo)
    num_chunks = -(-size * (n + m) // entries)
    width = -(-size // num_chunks)
    row_masses, column_masses = dense_masses(batch.rows, n - 1), dense_masses(batch.columns, m - 1)
    shared = share(batch.costs, row_masses.any(axis=0), column_masses.any(axis=0))
    queue, count = queue_of(todo)

    def solve_chunk(index: Array, solved: Solved) -> Solved:
        positions = index * width + jnp.arange(width)
        problems = queue[positions % count]  # the last chunk is filled up with repeats
        marginals = jax.vmap(balance)(
            row_masses[batch.xs[problems]], column_masses[batch.ys[problems]]
        )
        offset = batch.price * abs(marginals.excess)
        best = _solve_chunk(shared, marginals, offset, target, problems, goal, max_steps)
        potentials = best.potentials + shared.column_shift
        if batch.columns.points is not None:
            slots = jax.vmap(batch.points)(problems)[1]
            potentials = jnp.take_along_axis(potentials, slots, axis=1)
        results = best._replace(
            lower=marginals.mass * best.lower + offset,
            value=marginals.mass * best.value + offset,
            upper=marginals.mass * jnp.maximum(best.lower, best.upper) + offset,
            potentials=potentials,
        )
        return solved.with_entries(jnp.where(positions < count, problems, size), results)

    return jax.lax.fori_loop(0, -(-count // width), solve_chunk, solved)


def dense_masses(measures: Measures, size: int) -> Array:
    if measures.points is None:
        return measures.masses
    count = len(measures.masses)
    dense = jnp.zeros((count, size), measures.masses.dtype)
    return dense.at[jnp.arange(count)[:, None], measures.points].add(measures.masses)


def _solve_chunk(
    shared: Shared,
    marginals: Marginals,
    offset: Array,
    target: Target,
    problems: Array,
    goal: Array,
    max_steps: int,
) -> Solved:
    a, b, mass, _ = marginals
    zeros, steps = jnp.zeros_like(mass), min(_ROUND, max_steps)
    # An average, so never more than the largest cost, which would take a pass over each block.
    extent = mass * jnp.sum(product(a, shared.costs[UPPER]) * b, axis=1)
    least_epsilon = shared.spread / (6 * log_range(a.dtype))
    if target.epsilon is None:
        # A check costs as much as a round, so the first one waits for an epsilon that may pass.
        pressure = divide_or_zero(mass, target.allowed_gap(problems, offset, extent)).mean()
        first_epsilon = jnp.clip(2.5 * goal / pressure, shared.spread / 64, shared.spread / 4)
    else:
        first_epsilon = least_epsilon = jnp.maximum(target.epsilon, least_epsilon)

    def anneal(scalings: Scalings) -> Scalings:
        quick = min(_ROUND // 2, steps)
        g = scaling_steps(kernel_at(shared, scalings.epsilon), a, b, scalings, quick)
        scalings = scalings._replace(g=g, steps=scalings.steps + quick)
        return at_epsilon(scalings, jnp.maximum(scalings.epsilon / 2, first_epsilon))

    def check_round(progress: _Progress) -> _Progress:
        scalings, best = progress.scalings, progress.best
        epsilon, kernel = scalings.epsilon, kernel_at(shared, scalings.epsilon)
        g = scaling_steps(kernel, a, b, scalings, steps)
        scalings = scalings._replace(g=g, steps=scalings.steps + steps)
        plan = price(shared, kernel, a, b, g, epsilon)
        slope = potential_slope(g, epsilon, scalings.earlier_g, scalings.earlier_epsilon)
        lower = lower_bounds(shared, g - epsilon * slope, a, b)
        lower, own_upper = jnp.fmax(best.lower, lower), jnp.fmin(progress.own_upper, plan.own_upper)
        if target.epsilon is None:
            allowed = target.allowed_gap(problems, mass * lower + offset, extent)
            gap = mass * (own_upper - lower)
            met, improved = gap <= allowed, plan.own_upper <= own_upper
            shortfall = jnp.minimum(divide_or_zero(gap, allowed), 100.0).mean() / goal
            # Lower epsilon once the blur, not the marginal error, makes most of the gap.
            settled = plan.rounding.sum() <= 0.5 * (plan.own_upper - lower).sum()
            stalled = shortfall > 0.9 * progress.shortfall
            done = (shortfall <= 1) | met.all() | (stalled & (epsilon <= least_epsilon))
            factor = jnp.where(settled | stalled, jnp.clip(0.8 / shortfall, 0.5, 0.8), 1.0)
        else:
            tolerance = marginal_tolerance(a.dtype)
            met = (plan.error <= tolerance) & plan.faithful & (epsilon <= target.epsilon)
            improved = jnp.ones_like(met)
            shortfall = jnp.where(
                plan.faithful, jnp.maximum(plan.error - tolerance, 0.0), 0.0
            ).sum()
            done = ~(shortfall < 0.99 * progress.shortfall) | (shortfall == 0)
            done |= epsilon > target.epsilon
            factor = jnp.ones_like(epsilon)
        best = Solved(
            lower=lower,
            value=plan.entropic_value,
            upper=jnp.fmin(best.upper, plan.upper),
            extent=extent,
            met=met,
            epsilon=jnp.where(improved, epsilon, best.epsilon),
            potentials=jnp.where(improved[:, None], g, best.potentials),
        )
        done |= (scalings.steps + steps > max_steps) | ~jnp.isfinite(shortfall + epsilon)
        scalings = at_epsilon(scalings, jnp.maximum(factor * epsilon, least_epsilon))
        return _Progress(scalings, best, own_upper, shortfall, done)

    g, no_steps = jnp.zeros_like(b), jnp.zeros((), jnp.int32)
    epsilon = jnp.maximum(shared.spread / 12, first_epsilon)
    scalings = jax.lax.while_loop(
        lambda s: (s.epsilon > first_epsilon) & (s.steps + 2 * steps <= max_steps),
        anneal,
        Scalings(g, epsilon, g, 0 * epsilon, no_steps),
    )
    best = Solved(zeros, zeros, zeros + jnp.inf, extent, zeros != 0, zeros + epsilon, g)
    start = _Progress(scalings, best, best.upper, best.upper[0], jnp.asarray(False))
    return jax.lax.while_loop(lambda progress: ~progress.done, check_round, start).best
