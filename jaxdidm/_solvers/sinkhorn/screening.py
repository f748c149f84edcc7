"""Rough bounds on all of a dense level's problems in cubic time, and which ones deserve more.

Plans use a few entries in each row of a cost matrix. The others need only a lower bound that is
good enough to keep the plans away.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float

from jaxdidm._arrays import Array, divide_or_zero
from jaxdidm._solvers.problem import LOWER, UPPER, Ground
from jaxdidm._solvers.sinkhorn import tuning
from jaxdidm._solvers.sinkhorn.driver import Target
from jaxdidm._solvers.sinkhorn.layouts import least, stored, total

_product = functools.partial(jnp.matmul, precision="highest")


class Effort(NamedTuple):
    """What an attempt asks of one level. The first five are a row of `tuning.ATTEMPTS`."""

    goal: Float[Array, ""]  # the share of their allowed gaps that problems reach on average
    reach: Float[Array, ""]  # a factor on how far plans are taken to reach
    doubt: Float[Array, ""]  # if rough bounds are wider than this share of costs, none stays rough
    near: Float[Array, ""]  # up to this share of the reach, blocks finish the problems
    finish: Float[Array, ""]  # whose shortfall is above this
    screen: Bool[Array, ""]  # if not, every entry is to meet its own share
    is_last: Bool[Array, ""]
    known: Float[Array, "2 n m"]  # the bounds that earlier attempts found


def rough_bounds(
    ground: Ground, a: Float[Array, "rows n"], b: Float[Array, "columns m"]
) -> tuple[Float[Array, "rows columns"], Float[Array, "rows columns"]]:
    """Each point's cheapest move, and the independent coupling."""
    low, high = (jax.tree.map(lambda part, k=k: part[k], ground) for k in (LOWER, UPPER))
    row_total, column_total = total(a, 1)[:, None], total(b, 1)
    rows_lighter, excess = row_total <= column_total, abs(row_total - column_total)
    mass = jnp.maximum(row_total, column_total)

    def cheapest(cost: Array, masses: Array) -> Array:
        absent = stored(jnp.where(masses.T > 0, 0.0, -jnp.inf).astype(cost.dtype))
        found = least(cost[:, None], 0, absent[:, :, None])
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


def screened(
    target: Target,
    effort: Effort,
    rough: Float[Array, "2 n m"],
    kept: Array,
    weight: Array,
    masses: tuple[Float[Array, " n"], Float[Array, " m"]],
) -> tuple[Bool[Array, "n m"], Target, Float[Array, "n m"], Float[Array, "2 n m"]]:
    """What to solve, to which target, what to finish in blocks, and the bounds of the rest."""
    bounds = closest(rough, effort.known)
    (lower, upper), width = bounds, rough[UPPER] - rough[LOWER]
    estimate = kept + weight * lower
    reach = jnp.where(effort.is_last, tuning.REACH_LAST, tuning.REACH_BELOW) * effort.reach
    regrets = _regrets(estimate, *(own / own.sum() for own in masses))
    remoteness = jnp.fmin(jnp.where(regrets > 0, regrets / (reach * weight * width), 0.0), 1.0)
    # From an entry's own share where plans go, to its rough width where they are out of reach.
    own = target.slack + target.relative * lower + jnp.finfo(width.dtype).tiny
    share = jnp.where(effort.screen, remoteness, 0.0) ** tuning.LOOSENING
    allowed = jnp.maximum(own, own ** (1 - share) * width**share)
    too_rough = jnp.sum(weight * width - effort.doubt * estimate, where=remoteness < 1) > 0
    todo = (upper - lower > effort.goal * allowed) & ((share < 1) | too_rough)
    target = target._replace(slack=target.slack + (allowed - own), average=effort.goal)
    return todo, target, jnp.where(remoteness <= effort.near, effort.finish, jnp.inf), bounds


def closest(first: Float[Array, "2 n m"], second: Float[Array, "2 n m"]) -> Float[Array, "2 n m"]:
    return jnp.stack([jnp.maximum(first[0], second[0]), jnp.minimum(first[1], second[1])])


def _regrets(cost: Array, a: Array, b: Array) -> Array:
    """About how far each entry must fall for a plan between `a` and `b` to use it."""
    cost = jnp.where((a > 0)[:, None] & (b > 0), cost, jnp.nan)
    spread = jnp.nanmax(cost) - jnp.nanmin(cost) + jnp.finfo(cost.dtype).tiny ** 0.5
    cost = jnp.nan_to_num((cost - jnp.nanmin(cost)) / spread, nan=2.0)

    def reduced(g: Array) -> Array:
        return cost - g - least(cost, 1, g[None])[:, None]

    def step(index: Array, g: Array) -> Array:
        epsilon = tuning.SCREENING_EPSILON * tuning.SCREENING_COOLING ** index.astype(cost.dtype)
        kernel = jnp.exp(-reduced(g) / epsilon)
        sums = _product(divide_or_zero(a, _product(kernel, b)), kernel)
        excess = jnp.where(b > 0, jnp.log(jnp.clip(sums, 0.1, 10.0)), 0.0)
        return g - tuning.SCREENING_OVERSHOOT * epsilon * excess

    regrets = reduced(jax.lax.fori_loop(0, tuning.SCREENING_STEPS, step, jnp.zeros_like(b)))
    return spread * (regrets - least(regrets))
