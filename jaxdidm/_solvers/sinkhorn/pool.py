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
from jaxdidm._solvers.problem import UPPER, Ground, Measures, Ragged, Slopes
from jaxdidm._solvers.sinkhorn import tuning
from jaxdidm._solvers.sinkhorn.driver import Pool, PoolSlopes, Problems, Solved, Target, drive, take
from jaxdidm._threads import Workers

_CONCRETE_FIELDS = Solved._fields[:5]


def solve(
    ground: Ground,
    rows: Measures,
    columns: Measures,
    todo: Bool[Array, "rows columns"],
    target: Target,
    weights: Float[Array, "rows columns"] | None = None,
    finish: Float[Array, "rows columns"] | None = None,
    *,
    extent: bool = False,
    **options: Any,
) -> tuple[Solved, Slopes | None]:
    """The problems where `todo` and, given `weights`, the slopes of their weighted sum.

    With `finish`, a shared kernel goes first, and blocks take the problems whose shortfall is above
    that; each measure must then be on all the points. The options are `max_steps`, `unit_masses`
    and the `usual_width` of a measure.
    """
    dtype, entropic = ground.cost.dtype, target.epsilon is not None
    target = target._replace(slack=jnp.broadcast_to(target.slack, todo.shape))
    target = jax.tree.map(lambda part: jnp.asarray(part, dtype), target)
    wanted = True, True, entropic, entropic or finish is not None, extent, entropic
    fields = tuple(itertools.compress(Solved._fields, wanted))
    columns_of_solved, slopes = jax.ShapeDtypeStruct((*todo.shape, len(fields)), dtype), None
    if weights is not None:
        one_layer = jax.tree.map(lambda part: jax.ShapeDtypeStruct(part.shape[1:], dtype), ground)
        slopes = Slopes(one_layer, rows.masses, columns.masses)
    in_range = jnp.all(ground.cost[UPPER] <= tuning.largest_number(dtype))
    arguments = ground, rows, columns, todo & in_range, target, weights, finish
    found, slopes = batching.on_device(
        _solve_tables, (columns_of_solved, slopes), *arguments, fields=fields, **options
    )
    found = jnp.where(in_range, found, jnp.nan)
    solved = Solved(**{name: found[..., at] for at, name in enumerate(fields)})
    if slopes is not None and entropic:
        slopes = slopes._replace(epsilon=jnp.sum(weights * solved.entropy))
    return solved, slopes


def _solve_tables(
    ground: Ground,
    rows: Measures,
    columns: Measures,
    todo: Bool[Array, "tables rows columns"],
    target: Target,
    weights: Float[Array, "tables rows columns"] | None,
    finish: Float[Array, "tables rows columns"] | None,
    *,
    usual_width: int,
    on_cpu: bool,
    **options: Any,
) -> tuple[Array, Slopes | None]:
    (tables, height, width), size, fields = todo.shape, todo.size, options["fields"]
    costs, prices = _with_reservoirs(ground)
    pool, entries = _pooled(costs, rows, columns), tuning.entries_in_hand(on_cpu)
    slots = rows.masses.shape[-1], columns.masses.shape[-1]
    all_widths = jnp.concatenate([rows.widths.ravel(), columns.widths.ravel()]).astype(jnp.int32)
    numbers_of_tables, structure = jax.tree.flatten((prices, target._replace(slack=None)))
    by_table, row_slots = jnp.stack(numbers_of_tables), tables * height * (slots[0] + 1)

    def describe(numbers: Array, wider_first: bool = False) -> Problems:
        row, y = jax.lax.div(numbers, np.int32(width)), jax.lax.rem(numbers, np.int32(width))
        table = jax.lax.div(row, np.int32(height))
        column = table * width + y
        starts = jnp.stack([row * (slots[0] + 1), row_slots + column * (slots[1] + 1)])
        widths = take(all_widths, jnp.stack([row, tables * height + column]))
        if wider_first:
            swap = widths[1] > widths[0]
            starts, widths = (jnp.where(swap, both[::-1], both) for both in (starts, widths))
        price, own = jax.tree.unflatten(structure, take(by_table, table))
        slack, weight = jax.tree.map(lambda x: take(x.ravel(), numbers), (target.slack, weights))
        return Problems(starts, widths, price, own._replace(slack=slack), weight)

    solved = jnp.zeros((size, len(fields)), costs.dtype)
    slopes = None if weights is None else _no_slopes(pool)
    shapes = _block_shapes(usual_width, *slots, size)
    if finish is not None:
        points, chosen, shapes = sum(slots), finish.ravel(), [slots]
        members = tuning.SHARED_MEMBERS * points if on_cpu else max(2, entries // points)
        slack = jnp.where(todo, jnp.nan_to_num(target.slack), jnp.inf)
        queue = _queue_by_table(slack.reshape(tables, -1), members)
        solved, slopes = drive(
            *(pool, queue, describe, solved, slopes),
            shape=slots,
            lanes=1 if on_cpu else max(1, entries // (len(queue) * points)),
            is_final=lambda numbers, own: own <= take(chosen, jnp.minimum(numbers, size - 1)),
            **options,
        )
        todo &= solved[:, fields.index("shortfall")].reshape(todo.shape) > finish

    row_widths, column_widths = rows.widths[:, :, None], columns.widths[:, None, :]
    wide, narrow = jnp.maximum(row_widths, column_widths), jnp.minimum(row_widths, column_widths)
    for p, q in shapes:
        fits = todo if (p, q) == shapes[-1] else todo & (wide <= p) & (narrow <= q)
        todo &= ~fits
        lanes = _lanes((p, q), entries)
        queue = _queue(fits.ravel(), compact=lanes < size)[None]
        oriented = functools.partial(describe, wider_first=len(shapes) > 1)
        solved, slopes = drive(
            pool, queue, oriented, solved, slopes, shape=(p, q), lanes=lanes, **options
        )

    solved = solved.reshape(*todo.shape, -1)
    if slopes is None:
        return solved, None
    cells, (of_rows, of_columns) = slopes.costs, jnp.split(slopes.masses, [row_slots])
    cells = cells.reshape(costs[:, 0].shape)
    return solved, Slopes(
        Ground(cells[:, :-1, :-1], cells[:, :-1, -1], cells[:, -1, :-1]),
        of_rows.reshape(tables, height, -1)[..., 1:],
        of_columns.reshape(tables, width, -1)[..., 1:],
    )


def _no_slopes(pool: Pool) -> PoolSlopes:
    return PoolSlopes(jnp.zeros_like(pool.costs[0]), jnp.zeros_like(pool.masses))


def _with_reservoirs(ground: Ground) -> tuple[Array, Array]:
    """The costs with a last row and column of surplus prices, less the least of those prices,
    which would swamp small costs."""
    xp = namespace(ground.cost)
    price = xp.minimum(*(surplus.min(axis=(-2, -1), keepdims=True) for surplus in ground[1:]))
    last_row = xp.concatenate([ground.column_surplus - price, 0 * ground.row_surplus[..., :1]], -1)
    costs = xp.concatenate([ground.cost, (ground.row_surplus - price)[..., None]], axis=-1)
    return xp.concatenate([costs, last_row[..., None, :]], axis=-2), price[..., 0, 0]


def _pooled(costs: Float[Array, "tables layers n m"], rows: Measures, columns: Measures) -> Pool:
    tables, layers, n, m = costs.shape
    if tables * n * m >= 2**31:
        raise ValueError(f"{tables:,} tables of {n:,} x {m:,} costs are too many for one batch")

    def side(measures: Measures, first: Array, stride: int, reservoir: int) -> list[Array]:
        shape, in_front = measures.masses.shape, [(0, 0), (0, 0), (1, 0)]
        points = jnp.arange(shape[-1]) if measures.points is None else measures.points
        points = jnp.pad(jnp.broadcast_to(points, shape), in_front, constant_values=reservoir)
        places = (first + stride * points).astype(jnp.int32)
        return [jnp.pad(measures.masses, in_front).ravel(), places.ravel()]

    firsts = n * m * jnp.arange(tables)[:, None, None]
    sides = zip(side(rows, firsts, m, n - 1), side(columns, 0, 1, m - 1), strict=True)
    return Pool([costs[:, layer].ravel() for layer in range(layers)], *map(jnp.concatenate, sides))


def _block_shapes(usual: int, p: int, q: int, problems: int) -> list[tuple[int, int]]:
    """A few shapes, wider side first, from the smallest to one that holds every problem."""
    wide, narrow = max(p, q), min(p, q)
    if problems * p * q < tuning.ENTRIES_FOR_SHAPES or wide < 1.5 * usual:
        return [(p, q)]
    widths = np.geomspace(usual, wide, 2 if wide < 3 * usual else 3).round().astype(int).tolist()
    # A strip for a hub against a leaf, unless the next square is hardly larger.
    pairs = itertools.combinations_with_replacement(widths, 2)
    shapes = {(x, min(y, narrow)) for y, x in pairs if x == y or x > 4 * y}
    return sorted(shapes, key=lambda shape: (math.prod(shape), shape))


def _lanes(shape: tuple[int, int], entries: int) -> int:
    """How many blocks to have in hand: whole vectors of a CPU, unless each is large itself."""
    lanes = entries / ((shape[0] + 1) * (shape[1] + 1))
    return max(8, int(lanes) // 8 * 8) if lanes > 1 / 2 else 1


def _queue(todo: Bool[Array, " size"], compact: bool = True) -> Array:
    """The chosen numbers, then `size`. They need not move to the front if each has a lane."""
    size, numbers = len(todo), jnp.arange(len(todo), dtype=jnp.int32)
    if not compact:
        return jnp.where(todo, numbers, size)
    places = jnp.where(todo, jnp.cumsum(todo, dtype=jnp.int32) - 1, size)
    return jnp.full_like(numbers, size).at[places].set(numbers, mode="drop")


def _queue_by_table(slack: Float[Array, "tables size"], members: int) -> Array:
    """Groups of about `members` problems, each of one table and of like slack; none of infinite."""
    (tables, size), none = slack.shape, slack.size
    members = (-(-size // (tuning.MEMBERS_STEP * -(-size // members))) | 1) * tuning.MEMBERS_STEP
    ordered, own = jax.lax.sort_key_val(slack, jax.lax.broadcasted_iota(jnp.int32, slack.shape, 1))
    own = jnp.where(ordered < jnp.inf, own, size)
    own = jnp.pad(own, ((0, 0), (0, -size % members)), constant_values=size)
    queue = jnp.where(own < size, own + size * jnp.arange(tables, dtype=jnp.int32)[:, None], none)
    queue = queue.reshape(-1, members).T
    if tables == 1:
        return queue
    return queue.at[:, _queue(queue[0] < none)].get(mode="fill", fill_value=none)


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
    _, n, m = costs.shape
    widths, masses = np.append(rows.widths, columns.widths), np.append(rows.masses, columns.masses)
    firsts, places = np.cumsum(widths) - widths, np.append(rows.points * m, columns.points)
    reservoirs = np.repeat([(n - 1) * m, m - 1], [rows.size, columns.size])
    starts, length = firsts + np.arange(len(widths)), len(places) + len(widths)
    pool = Pool(
        [_padded(layer.ravel(), max(cells, n * m), dtype) for layer in costs],
        _padded(np.insert(masses, firsts, 0), length, dtype),
        _padded(np.insert(places, firsts, reservoirs), length, np.int32),
    )
    pool, slack = jax.device_put(pool), np.broadcast_to(target.slack, todo.shape)
    solved = np.zeros((*todo.shape, len(_CONCRETE_FIELDS)), dtype)
    slopes = _no_slopes(pool) if plans else None

    # A square, or a strip where a hub meets a leaf. With a reservoir, each is a power of 2.
    bits = np.maximum(np.frexp(widths)[1], 3).astype(np.int16) - (widths <= tuning.LEAST_WIDTH)
    sides = bits[: rows.size, None], bits[rows.size :]
    wide, narrow = np.maximum(*sides), np.minimum(*sides)
    kinds = np.where(todo, 64 * wide + np.where(wide - narrow > 2, narrow, wide), 0).ravel()
    entries = tuning.entries_in_hand(jax.default_backend() == "cpu")
    entries = min(entries, max(tuning.entries_in_hand(True), budget // tuning.BYTES_IN_HAND))
    # A square with little work joins the next one, if that compiles anyway.
    for exponent in range(3, int(bits.max())):
        own, following = kinds == 65 * exponent, kinds == 65 * (exponent + 1)
        if own.sum() * 4**exponent < tuning.ENTRIES_FOR_SHAPES and following.any():
            kinds[own] += 65
    calls = []
    for kind in (np.flatnonzero(np.bincount(kinds)[1:]) + 1).tolist():
        p, q = (max(tuning.LEAST_WIDTH, 2**exponent - 1) for exponent in divmod(kind, 64))
        lanes, chosen = _lanes((p, q), entries), np.flatnonzero(kinds == kind)
        starts_of_calls = range(0, len(chosen), length := tuning.FILLS_PER_CALL * lanes)
        calls += [(at, (p, q), lanes, chosen[at : at + length]) for at in starts_of_calls]

    def solve_some(call: tuple[int, tuple[int, int], int, np.ndarray]) -> None:
        nonlocal slopes
        _, shape, lanes, chosen = call
        (x, y), length = np.divmod(chosen, columns.size), tuning.FILLS_PER_CALL * lanes
        swap, other = widths[rows.size + y] > widths[x], rows.size + y
        measures = np.where(swap, [other, x], [x, other])[:, np.arange(length) % len(x)]
        own = price, target._replace(slack=np.resize(slack[x, y], length))
        # JAX's settings belong to a thread.
        with jax.enable_x64(dtype == np.float64), jax.default_device(pool.masses.device):
            found, slopes = _solve_listed(
                *(pool, np.array([starts[measures], widths[measures]], np.int32), np.int32(len(x))),
                *jax.tree.map(lambda part: np.asarray(part, dtype), own),
                slopes,
                shape=shape,
                lanes=lanes,
                max_steps=max_steps,
            )
        solved[x, y] = np.asarray(found)[: len(x)]

    # Each shape's first call goes first, so that threads compile different ones.
    (workers.alone() if plans else workers).run(solve_some, sorted(calls, key=lambda x: x[0]))
    plan = slopes and np.asarray(slopes.costs)[: n * m].reshape(n, m)[:-1, :-1]
    return Solved(*np.moveaxis(solved, -1, 0)), plan


@functools.partial(jax.jit, static_argnames=("shape", "lanes", "max_steps"))
@usual_settings()
def _solve_listed(
    pool: Pool,
    measures: Array,
    count: Array,
    price: Array,
    target: Target,
    slopes: PoolSlopes | None,
    **options: Any,
) -> tuple[Array, PoolSlopes | None]:
    def describe(numbers: Array) -> Problems:
        ones = jnp.ones(numbers.shape, price.dtype)
        own = jax.tree.map(lambda part: take(part, numbers) if part.ndim else part * ones, target)
        starts, widths = take(measures, numbers)
        return Problems(starts, widths, price * ones, own, ones)

    numbers = jnp.arange(measures.shape[-1], dtype=jnp.int32)
    queue = jnp.where(numbers < count, numbers, len(numbers))[None]
    solved = jnp.zeros((len(numbers), len(_CONCRETE_FIELDS)), price.dtype)
    return drive(pool, queue, describe, solved, slopes, fields=_CONCRETE_FIELDS, **options)


def _padded(array: np.ndarray, least: int, dtype: Any) -> np.ndarray:
    """In steps of 8 up to the size of a tile's tables, and from there in steps of 2."""
    length = next(size for size in (2**16 << 3 * k for k in itertools.count()) if size >= least)
    padded = np.zeros(min(length, max(2**22, 1 << least.bit_length())), dtype)
    padded[: len(array)] = array
    return padded
