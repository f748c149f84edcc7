"""One round of Sinkhorn on problems side by side: steps, bounds, and the next epsilon.

Each side of a problem has a last point, the reservoir; the lighter side's holds the missing mass.
Masses are scaled to 1 and costs to at most 1. Potentials are relative to the product measure: the
plan is `a[i] * b[j] * exp((f[i] + g[j] - C[i, j]) / epsilon)`.

Scalings are clipped to the floating-point range. That can cost accuracy but never validity, since
the bounds hold for any scalings.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from jaxdidm._arrays import Array, divide_or_zero
from jaxdidm._solvers.problem import LOWER, SOLVED, UPPER
from jaxdidm._solvers.sinkhorn import tuning
from jaxdidm._solvers.sinkhorn.layouts import c_transform, product, total, update_scalings


class Balanced(NamedTuple):
    """The problems in hand."""

    costs: Float[Array, "layers p q groups"]
    a: Float[Array, "p members groups"]
    b: Float[Array, "q members groups"]
    real: Bool[Array, "members groups"]  # a group is filled up with repeats


class Goal(NamedTuple):
    """When a problem is solved: its marginals are met at `epsilon` or, without one, its own gap is
    at most `relative * value + absolute`. No step could close the gap inherited from the costs."""

    relative: Float[Array, "members groups"]
    absolute: Float[Array, "members groups"]
    epsilon: Float[Array, " groups"] | None
    average: Float[Array, " groups"] | None  # a shared kernel stops at this mean share of the gaps


class Progress(NamedTuple):
    g: Float[Array, "q members groups"]
    earlier_g: Float[Array, "q members groups"]  # at the previous epsilon
    lower: Float[Array, "members groups"]
    upper: Float[Array, "members groups"]
    epsilon: Float[Array, " groups"]
    earlier_epsilon: Float[Array, " groups"]
    shortfall: Float[Array, " groups"]  # how far from the goal; 1 or less meets it
    rounds: Int[Array, " groups"]
    rounds_at_epsilon: Int[Array, " groups"]

    @classmethod
    def start(cls, q: int, members: int, groups: int, dtype: Array) -> "Progress":
        g, count = jnp.zeros((q, members, groups), dtype), jnp.zeros(groups, jnp.int32)
        zero = g[0, 0]
        first = zero + tuning.FIRST_EPSILON
        return cls(g, g, g[0], g[0] + 1, first, zero, zero + jnp.inf, count, count)


class Plans(NamedTuple):
    """Feasible plans, `u * kernel * v + unsent * unfilled`, and potentials on every slot."""

    kernel: Float[Array, "p q groups"]
    u: Float[Array, "p members groups"]
    v: Float[Array, "q members groups"]
    unsent: Float[Array, "p members groups"]
    unfilled: Float[Array, "q members groups"]
    f: Float[Array, "p members groups"]
    g: Float[Array, "q members groups"]


class Round(NamedTuple):
    progress: Progress
    plans: Plans
    value: Float[Array, "members groups"]  # the entropic one, or the plan's cost
    entropy: Float[Array, "members groups"]
    met: Bool[Array, "members groups"]
    done: Bool[Array, " groups"]


def advance(problems: Balanced, goal: Goal, progress: Progress, max_steps: int) -> Round:
    costs, a, b, real = problems
    shared, dtype = len(real) > 1, a.dtype
    least_epsilon = tuning.least_epsilon(dtype, shared)
    if goal.epsilon is not None:
        least_epsilon = jnp.maximum(goal.epsilon, least_epsilon)
    epsilon = jnp.maximum(progress.epsilon, least_epsilon)
    steps = min(max_steps, tuning.SHARED_STEPS if shared else tuning.BLOCK_STEPS)

    def mean(values: Array) -> Array:
        """Over each group, which shares its schedule."""
        if not shared:
            return values[..., 0, :]
        return jnp.where(real, values, 0.0).sum(axis=-2) / real.sum(axis=0)

    # The group's mean potentials go into its kernel, which keeps the scalings near 1.
    used_rows, used_columns = ((masses > 0).any(axis=1, keepdims=True) for masses in (a, b))
    kernel_f = c_transform(costs[SOLVED], mean(progress.g)[:, None], used_columns, axis=1)
    kernel_g = c_transform(costs[SOLVED], kernel_f, used_rows, axis=0)
    exponent = (kernel_f + kernel_g[None, :, 0] - costs[SOLVED]) / epsilon
    reach = tuning.log_range(dtype)
    # Cut off well above underflow, so that no entry of a plan is counted but not priced.
    kernel = jnp.where(exponent > -1.2 * reach, jnp.exp(jnp.minimum(exponent, reach / 3)), 0.0)
    v = b * jnp.exp(jnp.clip((progress.g - kernel_g) / epsilon, -reach, reach))
    push = jnp.where(progress.rounds_at_epsilon < 2, *tuning.OVERSHOOTS).astype(dtype)
    u, v = _steps(kernel, a, b, v, push, steps)

    # Altschuler, Weed and Rigollet's rounding: scale rows down, then add a rank-one remainder.
    tiny = jnp.exp(jnp.asarray(-reach, dtype))
    row_sums = jnp.maximum(product(kernel, v, axis=1), tiny)
    sent, u = u * row_sums, jnp.minimum(u, a / row_sums)
    column_sums = product(kernel, u, axis=0)
    unsent, unfilled = jnp.maximum(a - sent, 0.0), jnp.maximum(b - v * column_sums, 0.0)
    error = total(unfilled)
    unfilled = divide_or_zero(unfilled, error)

    def price(cost: Array) -> Array:
        return total(u * product(kernel * cost, v, axis=1) + unsent * product(cost, unfilled, 1))

    priced, upper = price(costs[SOLVED]), jnp.fmin(progress.upper, price(costs[UPPER]))

    ratios = jnp.where(b > 0, v, 1.0) / jnp.where(b > 0, b, column_sums)
    g = kernel_g + epsilon * jnp.log(jnp.clip(ratios, tiny, 1 / tiny))
    centre = total(b * g)
    g -= centre
    # Potentials become linear in epsilon, so two solves predict them at the next one, and at 0.
    drop = progress.earlier_epsilon - epsilon
    slope = jnp.where(drop > 0, (progress.earlier_g - g) / drop, 0.0)
    # Two c-transforms make any potentials feasible, and feasible ones give a lower bound.
    dual_f = c_transform(costs[LOWER], g - epsilon * slope, b > 0, axis=1)
    dual_g = c_transform(costs[LOWER], dual_f, a > 0, axis=0)
    lower = jnp.fmax(progress.lower, total(a * dual_f) + total(b * dual_g))

    if goal.epsilon is None:
        value, potentials = priced, (dual_f, dual_g)
        shortfall = (priced - lower) / (goal.relative * lower + goal.absolute)
        # Lower epsilon once the blur, not the marginal error, makes most of the gap.
        settled = mean(error) <= tuning.SETTLED * mean(priced - lower)
    else:
        f = kernel_f - epsilon * jnp.log(row_sums) + centre
        value, potentials = total(a * f), (f, g)
        # Large scalings would give weight to entries that the kernel has cut off.
        faithful = total(u) * total(v) < jnp.finfo(dtype).eps * tiny**-1.2
        shortfall = error / tuning.marginal_tolerance(dtype)
        shortfall = jnp.where(faithful & (epsilon <= goal.epsilon), shortfall, jnp.inf)
        settled = mean(error) <= tuning.SETTLED_ERROR
    met = shortfall <= 1
    shortfall = mean(jnp.minimum(shortfall, tuning.HOPELESS))
    done = (met | ~real).all(axis=0) | ((progress.rounds + 2) * steps > max_steps)
    done |= ~jnp.isfinite(mean(priced))
    settled |= progress.rounds_at_epsilon >= tuning.PATIENCE
    factor = tuning.COOLING
    if shared:
        stalled = shortfall > tuning.STALLED * progress.shortfall
        done |= stalled & (epsilon <= least_epsilon) & (progress.rounds_at_epsilon > 0)
        settled |= stalled & (progress.rounds_at_epsilon > 0)
        if goal.epsilon is None:
            done |= shortfall <= goal.average
            factor = jnp.clip(tuning.AIM * goal.average / shortfall, *tuning.SHARED_COOLING)

    settled &= epsilon > least_epsilon
    next_epsilon = jnp.where(settled, jnp.maximum(factor * epsilon, least_epsilon), epsilon)
    progress = Progress(
        g=g - (epsilon - next_epsilon) * slope,
        earlier_g=jnp.where(settled, g, progress.earlier_g),
        lower=lower,
        upper=upper,
        epsilon=next_epsilon,
        earlier_epsilon=jnp.where(settled, epsilon, progress.earlier_epsilon),
        shortfall=shortfall,
        rounds=progress.rounds + 1,
        rounds_at_epsilon=jnp.where(settled, 0, progress.rounds_at_epsilon + 1),
    )
    plans = Plans(kernel, u, v, unsent, unfilled, *potentials)
    return Round(progress, plans, value, (value - priced) / epsilon, met, done)


def _steps(
    kernel: Array, a: Array, b: Array, v: Array, push: Array, steps: int
) -> tuple[Array, Array]:
    """Over-relaxed steps. The last is plain, so that the columns' marginals are met."""
    huge = jnp.exp(jnp.asarray(tuning.log_range(a.dtype), a.dtype))

    def overshot(old: Array, new: Array, push: Array) -> Array:
        # About `new * (new / old) ** push`, but cheaper, and bounded far from the fixed point.
        new = jnp.minimum(new, huge)
        both, change = new + old, push * (new - old)
        return new * ((both + change) / jnp.maximum(both - change, jnp.finfo(a.dtype).tiny))

    def step(index: Array, scalings: tuple[Array, Array]) -> tuple[Array, Array]:
        (u, v), own = scalings, jnp.where(index < steps - 1, push, 0.0)
        u = overshot(u, update_scalings(kernel, v, a, axis=1), jnp.where(index > 0, own, 0.0))
        return u, overshot(v, update_scalings(kernel, u, b, axis=0), own)

    return jax.lax.fori_loop(0, steps, step, (a, v))
