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
from jaxtyping import Bool, Float

from jaxdidm._arrays import Array
from jaxdidm._solvers.problem import LOWER, SOLVED, UPPER
from jaxdidm._solvers.sinkhorn import tuning
from jaxdidm._solvers.sinkhorn.layouts import c_transform, product, stored, total, update_scalings


class Balanced(NamedTuple):
    """The problems in hand."""

    costs: list[Float[Array, "p q groups"]]  # for each layer
    a: Float[Array, "p members groups"]
    b: Float[Array, "q members groups"]
    real: Bool[Array, "members groups"]  # a group is filled up with repeats

    def mean(self, values: Array) -> Array:
        """Over each group, which shares its schedule."""
        if len(self.real) == 1:
            return values[..., 0, :]
        shares = self.real / total(self.real.astype(values.dtype))
        return total(values, values.ndim - 2, jnp.broadcast_to(shares, values.shape))


class Goal(NamedTuple):
    """When a problem is solved: its marginals are met at `epsilon` or, without one, its own gap is
    at most `relative * value + absolute`. No step could close the gap inherited from the costs."""

    relative: Float[Array, "members groups"]
    absolute: Float[Array, "members groups"]
    epsilon: Float[Array, " groups"] | None
    average: Float[Array, " groups"] | None  # a shared kernel stops at this mean share of the gaps


class Progress(NamedTuple):
    """All zeros at the start."""

    g: Float[Array, "q members groups"]
    earlier_g: Float[Array, "q members groups"]  # at the previous epsilon
    best_f: Float[Array, "kept members groups"]  # those that gave `lower`; no rows without slopes
    lower: Float[Array, "members groups"]
    upper: Float[Array, "members groups"]
    epsilon: Float[Array, " groups"]
    earlier_epsilon: Float[Array, " groups"]
    shortfall: Float[Array, " groups"]  # how far from the goal; 1 or less meets it
    rounds: Float[Array, " groups"]
    rounds_at_epsilon: Float[Array, " groups"]

    @staticmethod
    def packed_rows(p: int, q: int, with_slopes: bool) -> int:
        return 2 * q + (p if with_slopes else 0) + 7

    def packed(self) -> Float[Array, "rows members groups"]:
        """As one array, since each array that a loop carries costs a kernel."""
        rows = [jnp.broadcast_to(part, (1, *self.lower.shape)) for part in self[3:]]
        return jnp.concatenate([*self[:3], *rows])

    @classmethod
    def unpacked(cls, rows: Float[Array, "rows members groups"], q: int) -> "Progress":
        return cls(rows[:q], rows[q : 2 * q], rows[2 * q : -7], *rows[-7:-5], *rows[-5:, 0])


class Plans(NamedTuple):
    """Feasible plans, `u * kernel * v + unsent * unfilled`."""

    kernel: Float[Array, "p q groups"]
    u: Float[Array, "p members groups"]
    v: Float[Array, "q members groups"]
    unsent: Float[Array, "p members groups"]
    unfilled: Float[Array, "q members groups"]  # scaled to 1

    def matrices(self) -> Float[Array, "p q groups"]:
        """Of blocks. A shared kernel's plans are too many to write out."""
        v, unfilled = self.v[None, :, 0], self.unfilled[None, :, 0]
        return stored(self.u * (self.kernel * v) + self.unsent * unfilled)

    def price(self, cost: Float[Array, "p q groups"]) -> Float[Array, "members groups"]:
        if self.u.shape[1] == 1:
            return total(total(self.matrices(), 0, cost))[None]
        floats = jnp.finfo(cost.dtype)
        # Rounded up where it would underflow.
        charged = jnp.maximum(self.kernel * cost, jnp.minimum(self.kernel, floats.tiny))
        kept = jnp.minimum(product(charged, self.v, axis=1), floats.max)
        return total(stored(self.u * kept + self.unsent * product(cost, self.unfilled, axis=1)))


class Round(NamedTuple):
    progress: Progress
    plans: Plans
    f: Float[Array, "p members groups"]  # potentials, on empty slots too
    g: Float[Array, "q members groups"]
    value: Float[Array, "members groups"]  # the entropic one, or the plan's cost
    entropy: Float[Array, "members groups"]
    shortfall: Float[Array, "members groups"]
    done: Bool[Array, " groups"]


def advance(problems: Balanced, goal: Goal, progress: Progress, max_steps: int) -> Round:
    costs, a, b, real = problems
    shared, dtype, fresh = len(real) > 1, a.dtype, progress.rounds == 0
    schedule, mean = tuning.SHARED if shared else tuning.BLOCKS, problems.mean
    steps = min(max_steps, schedule.steps)

    first: Array = schedule.first_epsilon
    least_epsilon: Array = tuning.least_epsilon(dtype, shared)
    if goal.epsilon is not None:
        least_epsilon = jnp.maximum(goal.epsilon, least_epsilon)
    elif goal.average is not None and shared:
        # Bounds cost as much as the steps, so it starts at an epsilon that may pass, if it can.
        hope = tuning.HOPE * goal.average / mean(1 / goal.absolute)
        cold = jnp.minimum(hope, tuning.WARMEST_START)
        first = jnp.where(hope > tuning.COLDEST_START, cold, first)
    epsilon = jnp.maximum(jnp.where(fresh, first, progress.epsilon), least_epsilon)
    push = jnp.where(progress.rounds_at_epsilon < 2, *schedule.overshoots).astype(dtype)
    plans, f, g, error = _plans(problems, progress.g, epsilon, push, steps)

    # Potentials become linear in epsilon, so two solves predict them at the next one, and at 0.
    drop = progress.earlier_epsilon - epsilon
    slope = jnp.where(drop > 0, (progress.earlier_g - g) / drop, 0.0)
    # Two c-transforms make any potentials feasible, and feasible ones give a lower bound.
    dual_f = c_transform(costs[LOWER], jnp.clip(g - epsilon * slope, -2.0, 2.0), b > 0, axis=1)
    dual_g = c_transform(costs[LOWER], dual_f, a > 0, axis=0)
    dual, best_f = total(a * dual_f) + total(b * dual_g), progress.best_f
    lower = jnp.fmax(progress.lower, dual)
    upper = jnp.fmin(jnp.where(fresh, 1.0, progress.upper), plans.price(costs[UPPER]))

    priced = plans.price(costs[SOLVED])
    if goal.epsilon is None:
        if len(best_f):  # an earlier round's may be what closes the gap, and this one's far off
            best_f = jnp.where(dual > progress.lower, dual_f, best_f)
            dual_g = c_transform(costs[LOWER], best_f, a > 0, axis=0)
        # An empty row's potential must be feasible with `dual_g` too. Only slopes need this.
        value, potentials = priced, (c_transform(costs[LOWER], dual_g, b > 0, axis=1), dual_g)
        if not shared:
            # Blur cannot explain a gap far above epsilon, and colder potentials would freeze.
            floor = jnp.minimum(tuning.FROZEN * mean(priced - lower), epsilon)
            least_epsilon = jnp.maximum(least_epsilon, floor)
        shortfalls = (priced - lower) / (goal.relative * lower + goal.absolute)
        # Lower epsilon once the blur, not the marginal error, makes most of the gap.
        settled = mean(error) <= schedule.settled * mean(priced - lower)
    else:
        value, potentials = total(a * f), (f, g)
        # Large scalings would give weight to entries that the kernel has cut off.
        faithful = jnp.log(total(plans.u) * total(plans.v) / jnp.finfo(dtype).eps) < _cut_off(dtype)
        shortfalls = error / tuning.marginal_tolerance(dtype)
        shortfalls = jnp.where(faithful & (epsilon <= goal.epsilon), shortfalls, jnp.inf)
        settled = mean(error) <= tuning.SETTLED_ERROR
    shortfalls = jnp.fmin(shortfalls, tuning.HOPELESS)
    shortfall = mean(shortfalls)
    cooling: Array = schedule.cooling
    done = (mean((shortfalls > 1).astype(dtype)) == 0) | ~jnp.isfinite(mean(priced))
    done |= (progress.rounds + 2) * steps > max_steps
    if shared:  # blocks finish what it cannot
        stalled = shortfall > tuning.STALLED * progress.shortfall
        done |= stalled & (epsilon <= least_epsilon) & (progress.rounds_at_epsilon > 0)
        if goal.average is not None and goal.epsilon is None:
            done |= shortfall <= goal.average
            cooling = jnp.clip(tuning.AIM * goal.average / shortfall, cooling, tuning.AIM)

    settled |= progress.rounds_at_epsilon >= schedule.patience
    cools = settled & (epsilon > least_epsilon)
    next_epsilon = jnp.where(cools, jnp.maximum(cooling * epsilon, least_epsilon), epsilon)
    progress = Progress(
        g=g - (epsilon - next_epsilon) * slope,
        earlier_g=jnp.where(cools, g, progress.earlier_g),
        best_f=best_f,
        lower=lower,
        upper=upper,
        epsilon=next_epsilon,
        earlier_epsilon=jnp.where(cools, epsilon, progress.earlier_epsilon),
        shortfall=shortfall,
        rounds=progress.rounds + 1,
        rounds_at_epsilon=jnp.where(cools, 0, progress.rounds_at_epsilon + 1),
    )
    return Round(progress, plans, *potentials, value, (value - priced) / epsilon, shortfalls, done)


def _cut_off(dtype: Array) -> float:
    """Kernel entries under exp(-this) are 0: above underflow, which would count but not price."""
    return 1.2 * tuning.log_range(dtype)


def _plans(
    problems: Balanced, g: Array, epsilon: Array, push: Array, steps: int
) -> tuple[Plans, Array, Array, Array]:
    """After some steps from `g`: the rounded plans, the potentials, and the marginals' error."""
    costs, a, b, real = problems
    reach, largest = tuning.log_range(a.dtype), jnp.finfo(a.dtype).max
    tiny = jnp.exp(jnp.asarray(-reach, a.dtype))
    # The group's mean potentials go into its kernel, which keeps the scalings near 1.
    kernel_g = problems.mean(g)[:, None]
    kernel_f = c_transform(costs[SOLVED], kernel_g, problems.mean(b)[:, None] > 0, axis=1)
    exponent = jnp.minimum((kernel_f + kernel_g[None, :, 0] - costs[SOLVED]) / epsilon, reach / 4)
    kernel = jnp.exp(jnp.where(exponent > -_cut_off(a.dtype), exponent, -jnp.inf))
    v = b * jnp.exp(jnp.clip((g - kernel_g) / epsilon, -reach, reach)) if len(real) > 1 else b
    u, v = _steps(kernel, a, b, v, push, steps)

    # Altschuler, Weed and Rigollet's rounding: scale rows down, then add a rank-one remainder.
    row_sums = jnp.minimum(product(kernel, v, axis=1), largest)
    u = stored(jnp.minimum(u, a / jnp.maximum(row_sums, tiny)))
    column_sums = jnp.minimum(product(kernel, u, axis=0), largest)
    unsent = stored(jnp.maximum(a - u * row_sums, 0.0))
    unfilled, noise = jnp.maximum(b - v * column_sums, 0.0), jnp.finfo(a.dtype).eps
    error = total(unfilled)
    plans = Plans(kernel, u, v, unsent, stored((unfilled + noise * b) / (error + noise)))

    ratios = jnp.where(b > 0, v, 1.0) / jnp.where(b > 0, b, column_sums)
    g = kernel_g + epsilon * jnp.log(jnp.clip(ratios, tiny, 1 / tiny))
    f, centre = kernel_f - epsilon * jnp.log(jnp.maximum(row_sums, tiny)), total(b * g)
    return plans, f + centre, stored(g - centre), error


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
