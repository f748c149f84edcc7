"""Rough bounds on all of a dense level's problems in cubic time, and which ones deserve more.

Plans use a few entries in each row of a cost matrix. The others need only a lower bound that is
good enough to keep the plans away.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float

from jaxdidm._arrays import Array, divide_or_zero
from jaxdidm._solvers.problem import LOWER, UPPER, Ground
from jaxdidm._solvers.sinkhorn import tuning
from jaxdidm._solvers.sinkhorn.layouts import least, total

_product = functools.partial(jnp.matmul, precision="highest")


def rough_bounds(
    ground: Ground, a: Float[Array, "rows n"], b: Float[Array, "columns m"]
) -> tuple[Float[Array, "rows columns"], Float[Array, "rows columns"]]:
    """Each point's cheapest move, and the independent coupling."""
    low, high = (jax.tree.map(lambda part, k=k: part[k], ground) for k in (LOWER, UPPER))
    row_total, column_total = total(a, 1)[:, None], total(b, 1)
    rows_lighter, excess = row_total <= column_total, abs(row_total - column_total)
    mass = jnp.maximum(row_total, column_total)

    def cheapest(cost: Array, masses: Array) -> Array:
        found = least(jnp.where(masses.T[:, :, None] > 0, cost[:, None], jnp.inf))
        return jnp.where(jnp.isinf(found), 0.0, found)

    moves = _product(a, cheapest(low.cost.T, b).T), _product(cheapest(low.cost, a), b.T)
    price = jnp.minimum(low.row_surplus.min(), low.column_surplus.min())
    lower = jnp.where(rows_lighter, *moves) + price * excess
    surplus = total(b * high.column_surplus, 1), total(a * high.row_surplus, 1)[:, None]
    shares = divide_or_zero(a, row_total), divide_or_zero(b, column_total[:, None])
    spread_out = _product(_product(shares[0], high.cost), shares[1].T)
    upper = jnp.minimum(row_total, column_total) * spread_out
    upper += divide_or_zero(excess, mass) * jnp.where(rows_lighter, *surplus)
    largest = functools.reduce(jnp.maximum, (part.max() for part in high))
    rounding = tuning.rounding(mass.dtype, sum(high.cost.shape)) * mass * largest
    return jnp.maximum(lower - rounding, 0.0), upper + rounding + jnp.finfo(mass.dtype).tiny


def worth_solving(
    estimate: Float[Array, "n m"],
    doubt: Float[Array, "n m"],
    a: Float[Array, " n"],
    b: Float[Array, " m"],
    is_last: Bool[Array, ""],
) -> Bool[Array, "n m"]:
    """The entries of a level's matrix to solve, from lower bounds and their brackets' widths."""
    reach = jnp.where(is_last, tuning.REACH_LAST, tuning.REACH_BELOW)
    likely = _regrets(estimate, a / a.sum(), b / b.sum()) < reach * doubt
    return likely | (doubt.sum(where=likely) > tuning.MOST_DOUBT * estimate.sum(where=likely))


def _regrets(cost: Array, a: Array, b: Array) -> Array:
    """About how far each entry must fall for a plan between `a` and `b` to use it."""
    used = (a > 0)[:, None] & (b > 0)

    def reduced(cost: Array) -> Array:
        for axis in (1, 0):
            cost = jnp.where(used, cost, jnp.inf)
            cost -= jnp.expand_dims(least(cost, axis), axis)
        return jnp.where(used, cost, jnp.inf)

    cost = reduced(cost)
    epsilon = tuning.SCREENING_EPSILON * cost.max(where=used, initial=1e-20)
    kernel = jnp.exp(-cost / epsilon)

    def step(_: Array, v: Array) -> Array:
        u = divide_or_zero(a, total(kernel * v, 1))
        return divide_or_zero(b, total(kernel * u[:, None]))

    v = jax.lax.fori_loop(0, tuning.SCREENING_STEPS, step, b)
    return reduced(cost - epsilon * jnp.log(v / b))
