"""The exact solver inside a JAX computation, through host callbacks."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxdidm._arrays import Array
from jaxdidm._transport import exact
from jaxdidm._transport.problem import Ground, Measures, Ragged, tie_tolerance
from jaxdidm._workers import Workers

# Below this many cost entries a pull-back is mostly Python, and threads would fight for the GIL.
_LEAST_FOR_THREADS = 200_000


def solve_all(
    solver: exact.Exact, ground: Ground, rows: Measures, columns: Measures, *, prokhorov: bool
) -> Array:
    """The value of every problem, as `[rows, columns]`."""

    def on_host(workers: Workers, ground: Ground, rows: Ragged, columns: Ragged) -> list[Array]:
        rows, columns = exact.without_zeros(rows), exact.without_zeros(columns)
        return [exact.solve_all(ground, rows, columns, workers, prokhorov=prokhorov)]

    shape = len(rows.masses), len(columns.masses)
    return _call(solver, on_host, [shape], ground, rows, columns)[0]


def pull_back(
    solver: exact.Exact,
    ground: Ground,
    rows: Measures,
    columns: Measures,
    weights: Array,
    unit_masses: bool,
) -> tuple[Ground, Array, Array]:
    """The derivatives of `sum(weights * values)` in the ground costs and the two sides' masses."""
    tolerance = tie_tolerance(ground.cost.dtype)
    if rows.masses.size * columns.masses.size < _LEAST_FOR_THREADS:
        solver = exact.Exact(threads=1)

    def on_host(
        workers: Workers, ground: Ground, rows: Ragged, columns: Ragged, weights: np.ndarray
    ) -> list[Array]:
        return jax.tree.leaves(
            exact.pull_back(ground, rows, columns, weights, tolerance, workers, unit_masses)
        )

    shapes = [part.shape for part in (*ground, rows.masses, columns.masses)]
    *slopes, row_slopes, column_slopes = _call(
        solver, on_host, shapes, ground, rows, columns, weights
    )
    return Ground(*slopes), row_slopes, column_slopes


def _call(
    solver: exact.Exact,
    on_host: Callable[..., list[Array]],
    shapes: list[tuple[int, ...]],
    *arguments: Any,
) -> list[Array]:
    results = [jax.ShapeDtypeStruct(shape, arguments[0].cost.dtype) for shape in shapes]
    callback = functools.partial(_each_in_batch, solver, on_host, results)
    # Floats cross as bytes: a thread outside `jax.enable_x64` would round float64 to float32.
    as_bytes = [jax.ShapeDtypeStruct((*r.shape, r.dtype.itemsize), np.uint8) for r in results]
    packed = jax.tree.map(lambda leaf: jax.lax.bitcast_convert_type(leaf, np.uint8), arguments)
    dtypes = [leaf.dtype for leaf in jax.tree.leaves(arguments)]
    outputs = jax.pure_callback(
        functools.partial(callback, dtypes), as_bytes, packed, vmap_method="broadcast_all"
    )
    return [jax.lax.bitcast_convert_type(output, results[0].dtype) for output in outputs]


def _each_in_batch(
    solver: exact.Exact,
    on_host: Callable[..., list[Array]],
    results: list[jax.ShapeDtypeStruct],
    dtypes: list[np.dtype],
    packed: Any,
) -> list[np.ndarray]:
    """Run `on_host` over vmap's leading axes. A callback must not raise, so bad numbers are NaN."""
    leaves, structure = jax.tree.flatten(packed)
    leaves = [
        np.ascontiguousarray(leaf).view(dtype)[..., 0]
        for leaf, dtype in zip(leaves, dtypes, strict=True)
    ]
    batch = leaves[0].shape[:-2]
    outputs = [np.full(batch + result.shape, np.nan, result.dtype) for result in results]
    workers, indices = solver._workers(), list(np.ndindex(batch))
    inner = workers.alone() if len(indices) >= workers.threads else workers

    def run_one(index: tuple[int, ...]) -> None:
        ground, rows, columns, *rest = jax.tree.unflatten(structure, [x[index] for x in leaves])
        numbers = (*ground, rows.masses, columns.masses)
        if all(np.isfinite(part).all() for part in numbers):
            parts = on_host(inner, ground, _ragged(rows), _ragged(columns), *rest)
            with np.errstate(over="ignore"):
                for output, part, result in zip(outputs, parts, results, strict=True):
                    output[index] = part.reshape(result.shape)

    (workers.alone() if inner is workers else workers).run(run_one, indices)
    return [output[..., None].view(np.uint8) for output in outputs]


def _ragged(measures: Measures) -> Ragged:
    count, slots = measures.masses.shape
    points = np.tile(np.arange(slots), count) if measures.points is None else measures.points
    return Ragged(
        np.arange(count + 1) * slots,
        points.ravel().astype(np.int64),
        measures.masses.ravel().astype(np.float64),
    )
