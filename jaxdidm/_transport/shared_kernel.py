"""The arithmetic of a chunk of problems that share one cost matrix.

Scalings leave the floating-point range at a small epsilon. They are clipped, which costs accuracy
but never validity: the bounds hold for any scalings.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxdidm._arrays import Array, divide_or_zero
from jaxdidm._transport.balanced import LOWER, SOLVED, UPPER, potential_slope

# The default is TF32 on recent GPUs and bfloat16 on TPUs, which would void the bounds.
product = functools.partial(jnp.matmul, precision="highest")


class Shared(NamedTuple):
    """What all chunks use. `reduced` is the solved cost less its row and column minima."""

    costs: Array
    reduced: Array
    row_shift: Array
    column_shift: Array
    spread: Array


class Scalings(NamedTuple):
    g: Array  # [chunk, m + 1] potentials of the reduced cost
    epsilon: Array
    earlier_g: Array
    earlier_epsilon: Array
    steps: Array


def share(costs: Array, used_rows: Array, used_columns: Array) -> Shared:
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
    return Shared(jnp.where(used, costs, 0.0), reduced, row_shift, column_shift, spread)


def log_range(dtype: Array) -> float:
    """Scalings stay within exp(+-this), which leaves room for their products with the kernel."""
    return 0.65 * float(jnp.finfo(dtype).maxexp) * 0.693


def kernel_at(shared: Shared, epsilon: Array) -> Array:
    # Cut off well above underflow, so that no entry of a plan is counted but not priced.
    exponent = shared.reduced / epsilon
    return jnp.where(exponent < 1.2 * log_range(exponent.dtype), jnp.exp(-exponent), 0.0)


def at_epsilon(scalings: Scalings, epsilon: Array) -> Scalings:
    g, now, earlier_g, earlier, steps = scalings
    predicted = g - (now - epsilon) * potential_slope(g, now, earlier_g, earlier)
    moved = epsilon < now
    return Scalings(
        predicted, epsilon, jnp.where(moved, g, earlier_g), jnp.where(moved, now, earlier), steps
    )


def _column_scalings(g: Array, epsilon: Array) -> Array:
    limit = log_range(g.dtype)
    return jnp.exp(jnp.clip(g / epsilon, -limit, limit))


def scaling_steps(kernel: Array, a: Array, b: Array, scalings: Scalings, steps: int) -> Array:
    """The centred column potentials after some steps, all but the last over-relaxed by 1.5."""
    huge = jnp.exp(jnp.asarray(log_range(a.dtype), a.dtype))

    def relaxed(old: Array, masses: Array, sums: Array) -> Array:
        # Not new / old: XLA would merge the two divisions, and their denominators underflow.
        overshoot = jnp.clip(old * sums / jnp.where(masses > 0, masses, 1.0), 0.01, 100.0)
        return masses / jnp.maximum(sums, 1 / huge) * jax.lax.rsqrt(overshoot)

    def step(_: Array, both: tuple[Array, Array]) -> tuple[Array, Array]:
        v = relaxed(both[1], b, product(both[0], kernel))
        return relaxed(both[0], a, product(v, kernel.T)), v

    v = b * _column_scalings(scalings.g, scalings.epsilon)
    u = a / jnp.maximum(product(v, kernel.T), 1 / huge)
    u, _ = jax.lax.fori_loop(0, steps - 1, step, (u, v))
    g = -scalings.epsilon * jnp.log(jnp.clip(product(u, kernel), 1 / huge, huge))
    return g - jnp.sum(b * g, axis=1, keepdims=True)


class Priced(NamedTuple):
    """What the plan of some potentials is worth, for each problem."""

    upper: Array
    own_upper: Array
    rounding: Array  # what making it feasible added
    error: Array
    entropic_value: Array
    faithful: Array  # whether neither clipping nor the kernel's cut-off changed it


def price(shared: Shared, kernel: Array, a: Array, b: Array, g: Array, epsilon: Array) -> Priced:
    """`balanced.feasible_plan` and its cost, as matrix products."""
    limit = log_range(a.dtype)
    tiny = jnp.exp(jnp.asarray(-limit, a.dtype))
    v = b * _column_scalings(g, epsilon)
    row_sums = jnp.maximum(product(v, kernel.T), tiny)
    u = a / row_sums
    arrived = v * product(u, kernel)
    v *= jnp.where(arrived > b, divide_or_zero(b, arrived), 1.0)
    unsent = jnp.maximum(a - u * product(v, kernel.T), 0.0)
    unfilled = jnp.maximum(b - arrived, 0.0)
    missing = unfilled.sum(axis=1)

    def priced(cost: Array) -> tuple[Array, Array]:
        unit = jnp.maximum(cost.max(), tiny)
        kept = unit * jnp.sum(u * product(v, (kernel * (cost / unit)).T), axis=1)
        remainder = divide_or_zero(jnp.sum(unsent * product(unfilled, cost.T), axis=1), missing)
        return kept + remainder, remainder - missing * kept

    own_upper, rounding = priced(shared.costs[SOLVED])
    f = -epsilon * jnp.log(row_sums)
    value = jnp.sum(a * (f + shared.row_shift), axis=1) + jnp.sum(
        b * (g + shared.column_shift), axis=1
    )
    f_top, g_top = (jnp.where(w > 0, x, -jnp.inf).max(axis=1) for w, x in ((a, f), (b, g)))
    within = jnp.maximum(f_top, jnp.where(b > 0, abs(g), 0.0).max(axis=1)) < 0.99 * limit * epsilon
    return Priced(
        upper=priced(shared.costs[UPPER])[0],
        own_upper=own_upper,
        rounding=rounding,
        error=abs(arrived - b).sum(axis=1),
        entropic_value=value,
        faithful=within
        & ((f_top + g_top) / epsilon < 1.2 * limit + jnp.log(jnp.finfo(a.dtype).eps)),
    )


def lower_bounds(shared: Shared, g: Array, a: Array, b: Array) -> Array:
    """`balanced.dual_bound` for each problem, from potentials of the reduced cost."""
    cost = shared.costs[LOWER]
    f = c_transform(cost.T, jnp.where(b > 0, g + shared.column_shift, -jnp.inf))
    f -= jnp.sum(a * f, axis=1, keepdims=True)
    g = c_transform(cost, jnp.where(a > 0, f, -jnp.inf))
    return jnp.maximum(jnp.sum(a * f, axis=1) + jnp.sum(b * g, axis=1), 0.0)


def c_transform(cost: Array, potentials: Array) -> Array:
    # As one reduction XLA fuses this into its consumers, and on a CPU it runs six times slower.
    def lowered(point: Array, least: Array) -> Array:
        return jnp.minimum(least, cost[point] - potentials.T[point][:, None])

    start = jnp.full((len(potentials), cost.shape[1]), jnp.inf, cost.dtype)
    return jax.lax.fori_loop(0, len(cost), lowered, start, unroll=16)
