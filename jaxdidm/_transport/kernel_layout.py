"""Sinkhorn on a shared kernel: a step of a whole chunk of problems is two matrix products.

Scalings leave the floating-point range at a small epsilon. They are clipped, which costs accuracy
but never validity: the bounds hold for any scalings. The log domain finishes what is left.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxdidm._arrays import Array, divide_or_zero
from jaxdidm._transport.balanced import (
    LOWER,
    SOLVED,
    UPPER,
    Batch,
    Marginals,
    Solved,
    Target,
    balance,
    dual_bound,
    marginal_tolerance,
    potential_slope,
    queue_of,
)
from jaxdidm._transport.problem import Measures

_ROUND = 8
# The default is TF32 on recent GPUs and bfloat16 on TPUs, which would void the bounds.
_product = functools.partial(jnp.matmul, precision="highest")


def suits_shared_kernel(n: int, m: int, row_slots: int, column_slots: int) -> bool:
    """Whether products with an `[n, m]` kernel beat exponentials on blocks of these slots."""
    block = (row_slots + 1) * (column_slots + 1)
    return block > 100 and n * m <= 24 * block


class _Shared(NamedTuple):
    """What all chunks use. `reduced` is the solved cost less its row and column minima."""

    costs: Array
    reduced: Array
    row_shift: Array
    column_shift: Array
    spread: Array


class _Scalings(NamedTuple):
    g: Array  # [chunk, m + 1] potentials of the reduced cost
    epsilon: Array
    earlier_g: Array
    earlier_epsilon: Array
    steps: Array


class _Progress(NamedTuple):
    scalings: _Scalings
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
    row_masses, column_masses = _dense(batch.rows, n - 1), _dense(batch.columns, m - 1)
    shared = _share(batch.costs, row_masses.any(axis=0), column_masses.any(axis=0))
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


def _dense(measures: Measures, size: int) -> Array:
    if measures.points is None:
        return measures.masses
    count = len(measures.masses)
    dense = jnp.zeros((count, size), measures.masses.dtype)
    return dense.at[jnp.arange(count)[:, None], measures.points].add(measures.masses)


def _share(costs: Array, used_rows: Array, used_columns: Array) -> _Shared:
    def least(values: Array, used: Array, axis: int | None = None) -> Array:
        minimum = jnp.where(used, values, jnp.inf).min(axis=axis)
        return jnp.where(jnp.isinf(minimum), 0.0, minimum)

    cost = costs[SOLVED]
    row_shift = least(cost[:-1, :-1], used_columns[None, :], axis=1)
    column_shift = least(cost[:-1, :-1] - row_shift[:, None], used_rows[:, None], axis=0)
    row_shift, column_shift = (
        jnp.append(row_shift, least(cost[-1, :-1] - column_shift, used_columns)),
        jnp.append(column_shift, least(cost[:-1, -1] - row_shift, used_rows)),
    )
    used = (
        (jnp.append(used_rows, True)[:, None] & jnp.append(used_columns, True))
        .at[-1, -1]
        .set(False)
    )
    reduced = jnp.where(used, jnp.maximum(cost - row_shift[:, None] - column_shift, 0.0), 0.0)
    spread = jnp.where(reduced.max() > 0, reduced.max(), jnp.maximum(cost.max(), 1e-20) * 1e-4)
    return _Shared(jnp.where(used, costs, 0.0), reduced, row_shift, column_shift, spread)


def _solve_chunk(
    shared: _Shared,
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
    extent = mass * jnp.sum(_product(a, shared.costs[UPPER]) * b, axis=1)
    least_epsilon = shared.spread / (6 * _log_range(a.dtype))
    if target.epsilon is None:
        # A check costs as much as a round, so the first one waits for an epsilon that may pass.
        pressure = divide_or_zero(mass, target.allowed_gap(problems, offset, extent)).mean()
        first_epsilon = jnp.clip(2.5 * goal / pressure, shared.spread / 64, shared.spread / 4)
    else:
        first_epsilon = least_epsilon = jnp.maximum(target.epsilon, least_epsilon)

    def anneal(scalings: _Scalings) -> _Scalings:
        quick = min(_ROUND // 2, steps)
        g = _steps(_kernel(shared, scalings.epsilon), a, b, scalings, quick)
        scalings = scalings._replace(g=g, steps=scalings.steps + quick)
        return _at_epsilon(scalings, jnp.maximum(scalings.epsilon / 2, first_epsilon))

    def check_round(progress: _Progress) -> _Progress:
        scalings, best = progress.scalings, progress.best
        epsilon, kernel = scalings.epsilon, _kernel(shared, scalings.epsilon)
        g = _steps(kernel, a, b, scalings, steps)
        scalings = scalings._replace(g=g, steps=scalings.steps + steps)
        plan = _price(shared, kernel, a, b, g, epsilon)
        slope = potential_slope(g, epsilon, scalings.earlier_g, scalings.earlier_epsilon)
        lowest = shared.costs[LOWER]
        lower = jax.vmap(dual_bound, (None, None, 0, 0, 0))(
            lowest, lowest.T, g - epsilon * slope + shared.column_shift, a, b
        )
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
            shortfall = jnp.where(plan.faithful, jnp.maximum(plan.error - tolerance, 0.0), 0.0).sum()
            done = ~(shortfall < 0.99 * progress.shortfall) | (shortfall == 0)
            done |= epsilon > target.epsilon
            factor = 1.0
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
        scalings = _at_epsilon(scalings, jnp.maximum(factor * epsilon, least_epsilon))
        return _Progress(scalings, best, own_upper, shortfall, done)

    g, no_steps = jnp.zeros_like(b), jnp.zeros((), jnp.int32)
    epsilon = jnp.maximum(shared.spread / 12, first_epsilon)
    scalings = jax.lax.while_loop(
        lambda s: (s.epsilon > first_epsilon) & (s.steps + 2 * steps <= max_steps),
        anneal,
        _Scalings(g, epsilon, g, 0 * epsilon, no_steps),
    )
    best = Solved(zeros, zeros, zeros + jnp.inf, extent, zeros != 0, zeros + epsilon, g)
    start = _Progress(scalings, best, best.upper, best.upper[0], jnp.asarray(False))
    return jax.lax.while_loop(lambda progress: ~progress.done, check_round, start).best


def _log_range(dtype: Array) -> float:
    """Scalings stay within exp(+-this), which leaves room for their products with the kernel."""
    return 0.65 * float(jnp.finfo(dtype).maxexp) * 0.693


def _kernel(shared: _Shared, epsilon: Array) -> Array:
    # Cut off well above underflow, so that no entry of a plan is counted but not priced.
    exponent = shared.reduced / epsilon
    return jnp.where(exponent < 1.2 * _log_range(exponent.dtype), jnp.exp(-exponent), 0.0)


def _at_epsilon(scalings: _Scalings, epsilon: Array) -> _Scalings:
    g, now, earlier_g, earlier, steps = scalings
    predicted = g - (now - epsilon) * potential_slope(g, now, earlier_g, earlier)
    moved = epsilon < now
    return _Scalings(
        predicted, epsilon, jnp.where(moved, g, earlier_g), jnp.where(moved, now, earlier), steps
    )


def _column_scalings(g: Array, epsilon: Array) -> Array:
    limit = _log_range(g.dtype)
    return jnp.exp(jnp.clip(g / epsilon, -limit, limit))


def _steps(kernel: Array, a: Array, b: Array, scalings: _Scalings, steps: int) -> Array:
    """The centred column potentials after some steps, all but the last over-relaxed by 1.5."""
    huge = jnp.exp(jnp.asarray(_log_range(a.dtype), a.dtype))

    def relaxed(old: Array, masses: Array, sums: Array) -> Array:
        # Not new / old: XLA would merge the two divisions, and their denominators underflow.
        overshoot = jnp.clip(old * sums / jnp.where(masses > 0, masses, 1.0), 0.01, 100.0)
        return masses / jnp.maximum(sums, 1 / huge) * jax.lax.rsqrt(overshoot)

    def step(_: Array, both: tuple[Array, Array]) -> tuple[Array, Array]:
        v = relaxed(both[1], b, _product(both[0], kernel))
        return relaxed(both[0], a, _product(v, kernel.T)), v

    v = b * _column_scalings(scalings.g, scalings.epsilon)
    u = a / jnp.maximum(_product(v, kernel.T), 1 / huge)
    u, _ = jax.lax.fori_loop(0, steps - 1, step, (u, v))
    g = -scalings.epsilon * jnp.log(jnp.clip(_product(u, kernel), 1 / huge, huge))
    return g - jnp.sum(b * g, axis=1, keepdims=True)


class _Priced(NamedTuple):
    """What the plan of some potentials is worth, for each problem."""

    upper: Array
    own_upper: Array
    rounding: Array  # what making it feasible added
    error: Array
    entropic_value: Array
    faithful: Array  # whether neither clipping nor the kernel's cut-off changed it


def _price(shared: _Shared, kernel: Array, a: Array, b: Array, g: Array, epsilon: Array) -> _Priced:
    """`balanced.feasible_plan` and its cost, as matrix products."""
    limit = _log_range(a.dtype)
    tiny = jnp.exp(jnp.asarray(-limit, a.dtype))
    v = b * _column_scalings(g, epsilon)
    row_sums = jnp.maximum(_product(v, kernel.T), tiny)
    u = a / row_sums
    arrived = v * _product(u, kernel)
    v *= jnp.where(arrived > b, divide_or_zero(b, arrived), 1.0)
    unsent = jnp.maximum(a - u * _product(v, kernel.T), 0.0)
    unfilled = jnp.maximum(b - arrived, 0.0)
    missing = unfilled.sum(axis=1)

    def priced(cost: Array) -> tuple[Array, Array]:
        unit = jnp.maximum(cost.max(), tiny)
        kept = unit * jnp.sum(u * _product(v, (kernel * (cost / unit)).T), axis=1)
        remainder = divide_or_zero(jnp.sum(unsent * _product(unfilled, cost.T), axis=1), missing)
        return kept + remainder, remainder - missing * kept

    own_upper, rounding = priced(shared.costs[SOLVED])
    f = -epsilon * jnp.log(row_sums)
    value = jnp.sum(a * (f + shared.row_shift), axis=1) + jnp.sum(
        b * (g + shared.column_shift), axis=1
    )
    f_top, g_top = (jnp.where(w > 0, x, -jnp.inf).max(axis=1) for w, x in ((a, f), (b, g)))
    within = jnp.maximum(f_top, jnp.where(b > 0, abs(g), 0.0).max(axis=1)) < 0.99 * limit * epsilon
    return _Priced(
        upper=priced(shared.costs[UPPER])[0],
        own_upper=own_upper,
        rounding=rounding,
        error=abs(arrived - b).sum(axis=1),
        entropic_value=value,
        faithful=within
        & ((f_top + g_top) / epsilon < 1.2 * limit + jnp.log(jnp.finfo(a.dtype).eps)),
    )
