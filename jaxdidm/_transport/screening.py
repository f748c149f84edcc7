"""Rough bounds on all of a level's problems in cubic time, and which ones deserve more.

Plans use a few entries in each row of a cost matrix. The others need only a lower bound that is
good enough to keep the plans away.
"""

import jax.numpy as jnp

from jaxdidm._arrays import Array, divide_or_zero
from jaxdidm._transport.balanced import LOWER, UPPER, Batch
from jaxdidm._transport.kernel_layout import dense_masses
from jaxdidm._transport.shared_kernel import c_transform, product
from jaxdidm._transport.sharpening import anneal

# An entry is solved if plans would use it after a fall of this many times its doubt. Below the last
# level, the plans are between neighbourhoods, which have less choice.
_REACH_LAST, _REACH_BELOW = 1.0, 2.2
# With more doubt than this share of the costs, as with one feature column, all are solved.
_MOST_DOUBT = 0.3


def rough_bounds(batch: Batch) -> tuple[Array, Array]:
    """For a batch of all pairs: each point's cheapest move, and the independent coupling."""
    low, high = batch.costs[LOWER, :-1, :-1], batch.costs[UPPER]
    a, b = dense_masses(batch.rows, low.shape[0]), dense_masses(batch.columns, low.shape[1])
    row_total, column_total = a.sum(axis=1)[:, None], b.sum(axis=1)
    rows_lighter, excess = row_total <= column_total, abs(row_total - column_total)

    def cheapest(cost: Array, masses: Array) -> Array:
        least = c_transform(cost, jnp.where(masses > 0, 0.0, -jnp.inf).astype(cost.dtype))
        return jnp.where(masses.any(axis=1, keepdims=True), least, 0.0)

    lower = jnp.where(
        rows_lighter, product(a, cheapest(low.T, b).T), product(cheapest(low, a), b.T)
    )
    surplus = jnp.where(rows_lighter, product(b, high[-1, :-1]), product(a, high[:-1, -1:]))
    spread_out = product(product(a, high[:-1, :-1]), b.T) + excess * surplus
    upper = divide_or_zero(spread_out, jnp.maximum(row_total, column_total))
    offset = batch.price * excess
    return lower + offset, jnp.maximum(lower, upper) + offset


def needed(estimate: Array, doubt: Array, a: Array, b: Array, active: Array, last: Array) -> Array:
    """The entries of a level's matrix to solve, from lower bounds and their brackets' widths."""
    reach = jnp.where(last, _REACH_LAST, _REACH_BELOW)
    likely = _regrets(estimate, a, b, active) < reach * doubt
    too_rough = doubt.sum(where=likely) > _MOST_DOUBT * estimate.sum(where=likely)
    return active & (likely | too_rough)


def _regrets(cost: Array, a: Array, b: Array, active: Array) -> Array:
    """About how far each entry must fall for a plan between `a` and `b` to use it."""
    a, b = a / a.sum(), b / b.sum()
    cost = jnp.where(active, cost - cost.min(where=active, initial=jnp.inf), 0.0)
    epsilon = jnp.maximum(cost.max(), 1e-20) / 4
    g, _ = anneal(cost, a, b, jnp.zeros_like(b), epsilon, rounds=4)
    reduced = jnp.where(active, cost - g, jnp.inf)
    for axis in (1, 0):
        reduced = jnp.where(active, reduced - reduced.min(axis=axis, keepdims=True), jnp.inf)
    return reduced
