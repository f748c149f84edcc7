"""Pooling problems for the driver, grouped by their measures' widths and without their padding.

`solve` does so on the device for a whole vmapped batch, and `solve_concrete` on the host.
"""

import functools
import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from jaxdidm._arrays import Array, namespace, usual_settings, working_dtype
from jaxdidm._solvers import batching
from jaxdidm._solvers.problem import Ground, Measures, Ragged, Slopes
from jaxdidm._solvers.sinkhorn import tuning
from jaxdidm._solvers.sinkhorn.driver import Pool, PoolSlopes, Problems, Solved, Target, drive, take
from jaxdidm._threads import Workers


def solve(
    ground: Ground,
    rows: Measures,
    columns: Measures,
    todo: Bool[Array, "rows columns"],
    target: Target,
    weights: Float[Array, "rows columns"] | None = None,
    finish: Bool[Array, "rows columns"] | None = None,
    **options: Any,
) -> tuple[Solved, Slopes | None]:
    """The problems where `todo` and, given `weights`, the slopes of their weighted sum.

    With `target.average`, a shared kernel goes first, and blocks take those of `finish` that missed
    their target. The options are `max_steps`, `unit_masses` and the `usual_width` of a measure.
    """
    dtype = ground.cost.dtype
    target = target._replace(slack=jnp.broadcast_to(target.slack, todo.shape))
    target = jax.tree.map(lambda part: jnp.asarray(part, dtype), target)
    numbers = jax.ShapeDtypeStruct(todo.shape, dtype)
    solved, slopes = Solved(numbers, numbers, numbers, numbers, todo), None
    if weights is not None:
        one_layer = jax.tree.map(lambda part: jax.ShapeDtypeStruct(part.shape[1:], dtype), ground)
        slopes = Slopes(one_layer, rows.masses, columns.masses, target.relative)
    arguments = ground, rows, columns, todo, target, weights, finish
    return batching.on_device(_solve_tables, (solved, slopes), *arguments, **options)


def _solve_tables(
    ground: Ground,
    rows: Measures,
    columns: Measures,
    todo: Bool[Array, "tables rows columns"],
    target: Target,
    weights: Float[Array, "tables rows columns"] | None,
    finish: Bool[Array, "tables rows columns"] | None,
    *,
    usual_width: int,
    on_cpu: bool,
    **options: Any,
) -> tuple[Solved, Slopes | None]:
    (tables, height, width), size, dtype = todo.shape, todo.size, ground.cost.dtype
    costs, prices = _with_reservoirs(ground)
    pool, entries = _pooled(costs, rows, columns), tuning.entries_in_hand(on_cpu)
    slots = rows.masses.shape[-1], columns.masses.shape[-1]

    def describe(numbers: Array, wider_first: bool = False) -> Problems:
        row, y = jax.lax.div(numbers, np.int32(width)), jax.lax.rem(numbers, np.int32(width))
        table = jax.lax.div(row, np.int32(height))
        column = tables * height + table * width + y
        if wider_first:
            swap = take(pool.widths, column) > take(pool.widths, row)
            row, column = jnp.where(swap, column, row), jnp.where(swap, row, column)
        own = jax.tree.map(lambda x: take(x.ravel(), table if x.ndim == 1 else numbers), target)
        weight = None if weights is None else take(weights.ravel(), numbers)
        return Problems(row, column, table, take(prices, table), own, weight)

    solved, slopes = Solved.zeros(size, dtype), None
    if weights is not None:
        slopes = PoolSlopes(*map(jnp.zeros_like, (pool.costs[0], pool.masses, prices)))
    if target.average is not None:
        assert finish is not None
        points = sum(slots)
        members = (
            min(height * width, tuning.SHARED_MEMBERS * points) if on_cpu else entries // points
        )
        queue, count = _queue_by_table(todo.reshape(tables, -1), max(2, members))
        solved, slopes = drive(
            *(pool, queue, count, describe, solved, slopes),
            shape=slots,
            groups=1 if on_cpu else max(1, entries // (len(queue) * points)),
            is_final=lambda numbers, met: (
                met | ~take(finish.ravel(), jnp.minimum(numbers, size - 1))
            ),
            **options,
        )
        todo &= finish & solved.missed.reshape(todo.shape)

    shapes = [slots] if target.average is not None else _block_shapes(usual_width, *slots, size)
    row_widths, column_widths = rows.widths[:, :, None], columns.widths[:, None, :]
    wide, narrow = jnp.maximum(row_widths, column_widths), jnp.minimum(row_widths, column_widths)
    for p, q in shapes:
        fits = todo if (p, q) == shapes[-1] else todo & (wide <= p) & (narrow <= q)
        todo &= ~fits
        groups = _groups((p, q), entries)
        queue, count = _queue(fits.ravel(), compact=groups < size)
        oriented = functools.partial(describe, wider_first=len(shapes) > 1)
        solved, slopes = drive(
            pool,
            queue[None],
            count,
            oriented,
            solved,
            slopes,
            shape=(p, q),
            groups=groups,
            **options,
        )

    solved = jax.tree.map(lambda part: part.reshape(todo.shape), solved)
    if slopes is None:
        return solved, None
    in_rows, in_columns = jnp.split(slopes.masses, [rows.masses.size])
    return solved, Slopes(
        _without_reservoirs(slopes.costs.reshape(costs[:, 0].shape)),
        in_rows.reshape(rows.masses.shape),
        in_columns.reshape(columns.masses.shape),
        slopes.epsilon,
    )


def _with_reservoirs(ground: Ground) -> tuple[Array, Array]:
    """The costs with a last row and column of surplus prices, less the least of those prices,
    which would swamp small costs."""
    xp = namespace(ground.cost)
    price = xp.minimum(*(surplus.min(axis=(-2, -1), keepdims=True) for surplus in ground[1:]))
    last_row = xp.concatenate([ground.column_surplus - price, 0 * ground.row_surplus[..., :1]], -1)
    costs = xp.concatenate([ground.cost, (ground.row_surplus - price)[..., None]], axis=-1)
    return xp.concatenate([costs, last_row[..., None, :]], axis=-2), price[..., 0, 0]


def _without_reservoirs(costs: Array) -> Ground:
    return Ground(costs[..., :-1, :-1], costs[..., :-1, -1], costs[..., -1, :-1])


def _pooled(costs: Float[Array, "tables layers n m"], rows: Measures, columns: Measures) -> Pool:
    tables, layers, n, m = costs.shape
    if tables * n * m >= 2**31:
        raise ValueError(f"{tables:,} tables of {n:,} x {m:,} costs are too many for one batch")

    def side(measures: Measures, first: Array, stride: int, size: int, start: int) -> list[Array]:
        shape = measures.masses.shape
        points = jnp.arange(shape[-1]) if measures.points is None else measures.points
        return [
            measures.masses.ravel(),
            jnp.broadcast_to(first[..., None] + stride * points, shape).ravel().astype(jnp.int32),
            start + shape[-1] * jnp.arange(measures.widths.size, dtype=jnp.int32),
            measures.widths.ravel().astype(jnp.int32),
            jnp.broadcast_to(first + stride * (size - 1), shape[:-1]).ravel(),
        ]

    firsts = n * m * jnp.arange(tables, dtype=jnp.int32)[:, None]
    sides = side(rows, firsts, m, n, 0), side(columns, 0 * firsts, 1, m, rows.masses.size)
    joined = (jnp.concatenate(parts) for parts in zip(*sides, strict=True))
    return Pool(costs.swapaxes(0, 1).reshape(layers, -1), *joined)


def _block_shapes(usual: int, p: int, q: int, problems: int) -> list[tuple[int, int]]:
    """A few shapes, from the smallest to one that holds every problem, with the wider side first."""
    wide, narrow = max(p, q), min(p, q)
    if problems * p * q < tuning.ENTRIES_FOR_SHAPES or wide < 1.5 * usual:
        return [(p, q)]
    widths = np.geomspace(usual, wide, 2 if wide < 3 * usual else 3).round().astype(int).tolist()
    # A strip for a hub against a leaf, unless the next square is hardly larger.
    pairs = itertools.combinations_with_replacement(widths, 2)
    shapes = {(x, min(y, narrow)) for y, x in pairs if x == y or x > 4 * y}
    return sorted(shapes, key=lambda shape: (math.prod(shape), shape))


def _groups(shape: tuple[int, int], entries: int) -> int:
    """How many blocks to have in hand: whole vectors of a CPU, unless each is large itself."""
    groups = entries // ((shape[0] + 1) * (shape[1] + 1))
    return max(16, groups // 16 * 16) if groups > 2 else 1


def _queue(todo: Bool[Array, " size"], compact: bool = True) -> tuple[Array, Array]:
    """The chosen numbers and their count. They stay in place if all have a place in the driver."""
    size, numbers = len(todo), jnp.arange(len(todo), dtype=jnp.int32)
    if not compact:
        return jnp.where(todo, numbers, size), jnp.where(todo.any(), size, 0)
    places = jnp.where(todo, jnp.cumsum(todo, dtype=jnp.int32) - 1, size)
    return jnp.full_like(numbers, size).at[places].set(numbers, mode="drop"), todo.sum()


def _queue_by_table(todo: Bool[Array, "tables size"], members: int) -> tuple[Array, Array]:
    """Groups of about `members` problems, each within one table."""
    (tables, size), none = todo.shape, todo.size
    groups = -(-size // members)
    members = -(-size // groups)
    own = jnp.pad(jax.vmap(_queue)(todo)[0], ((0, 0), (0, -size % members)), constant_values=size)
    queue = jnp.where(own < size, own + size * jnp.arange(tables, dtype=jnp.int32)[:, None], none)
    queue = queue.reshape(-1, members).T
    if tables == 1:
        return queue, (queue[0] < none).sum()
    order, count = _queue(queue[0] < none)
    return take(queue, jnp.minimum(order, len(order) - 1)), count


def solve_concrete(
    ground: Ground,
    rows: Ragged,
    columns: Ragged,
    todo: Bool[np.ndarray, "rows columns"],
    target: Target,
    workers: Workers,
    *,
    max_steps: int,
    budget: int,
    cells: int,
    plans: bool = False,
) -> tuple[Solved, np.ndarray | None]:
    """The same from NumPy arrays, with the sum of the plans if asked for.

    Arrays are padded to a few lengths, the costs to at least `cells`, so that few programs compile.
    """
    dtype, (costs, price) = working_dtype(), _with_reservoirs(ground)
    layers, n, m = costs.shape
    widths = np.concatenate([rows.widths, columns.widths])
    reservoirs = np.repeat([(n - 1) * m, m - 1], [rows.size, columns.size])
    places = np.concatenate([rows.points * m, columns.points])
    length = max(len(places), len(widths))
    pool = Pool(
        _padded(costs.reshape(layers, -1), max(cells, n * m), dtype),
        _padded(np.concatenate([rows.masses, columns.masses]), length, dtype),
        *(
            _padded(part, length, np.int32)
            for part in (places, np.cumsum(widths) - widths, widths, reservoirs)
        ),
    )
    pool, slack = jax.device_put(pool), np.broadcast_to(target.slack, todo.shape)
    solved = Solved(*(np.zeros(todo.shape, kind) for kind in (*[dtype] * 4, bool)))
    slopes = PoolSlopes(0 * pool.costs[0], 0 * pool.masses, np.zeros(1, dtype)) if plans else None

    # A square, or a strip where a hub meets a leaf. With a reservoir, each is a power of 2.
    bits = np.maximum(np.frexp(widths)[1], 3).astype(np.int16) - (widths <= tuning.LEAST_WIDTH)
    sides = bits[: rows.size, None], bits[rows.size :]
    wide, narrow = np.maximum(*sides), np.minimum(*sides)
    kinds = np.where(todo, 64 * wide + np.where(wide - narrow > 2, narrow, wide), 0).ravel()
    entries = tuning.entries_in_hand(jax.default_backend() == "cpu")
    entries = min(entries, max(tuning.entries_in_hand(True), budget // tuning.BYTES_IN_HAND))
    for kind in (np.flatnonzero(np.bincount(kinds)[1:]) + 1).tolist():
        p, q = (max(tuning.LEAST_WIDTH, 2**exponent - 1) for exponent in divmod(kind, 64))
        groups, chosen = _groups((p, q), entries), np.flatnonzero(kinds == kind)
        length = tuning.FILLS_PER_CALL * groups
        for start in range(0, len(chosen), length):
            workers.check()
            x, y = np.divmod(chosen[start : start + length], columns.size)
            swap, other = widths[rows.size + y] > widths[x], rows.size + y
            measures = np.where(swap, [other, x], [x, other])[:, np.arange(length) % len(x)]
            own = target._replace(slack=np.resize(slack[x, y], length))
            found, slopes = _solve_listed(
                *(pool, measures.astype(np.int32), np.int32(len(x))),
                *jax.tree.map(lambda part: np.asarray(part, dtype), (price, own)),
                slopes,
                shape=(p, q),
                groups=groups,
                max_steps=max_steps,
            )
            for matrix, part in zip(solved, jax.device_get(found), strict=True):
                matrix[x, y] = part[: len(x)]
    if slopes is None:
        return solved, None
    return solved, _without_reservoirs(np.asarray(slopes.costs)[: n * m].reshape(n, m)).cost


@functools.partial(jax.jit, static_argnames=("shape", "groups", "max_steps"))
@usual_settings()
def _solve_listed(
    pool: Pool,
    measures: Array,
    count: Array,
    price: Array,
    target: Target,
    slopes: PoolSlopes | None,
    **options: Any,
) -> tuple[Solved, PoolSlopes | None]:
    def describe(numbers: Array) -> Problems:
        ones = jnp.ones(numbers.shape, price.dtype)
        own = jax.tree.map(lambda part: take(part, numbers) if part.ndim else part * ones, target)
        return Problems(*take(measures, numbers), 0 * numbers, price * ones, own, ones)

    queue = jnp.arange(measures.shape[1], dtype=jnp.int32)
    solved = Solved.zeros(len(queue), price.dtype)
    return drive(pool, queue[None], count, describe, solved, slopes, **options)


def _padded(array: np.ndarray, least: int, dtype: Any) -> np.ndarray:
    length = next(size for size in (2**16 << 3 * k for k in itertools.count()) if size >= least)
    padded = np.zeros((*array.shape[:-1], min(length, max(2**22, 1 << least.bit_length()))), dtype)
    padded[..., : array.shape[-1]] = array
    return padded
