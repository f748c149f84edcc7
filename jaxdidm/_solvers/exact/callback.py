"""The exact solver inside a JAX computation, through host callbacks.

It reads the measures' `precise` masses: a rounding of one in float32 would be multiplied by the
largest cost, where the rounding of a cost only moves the value by as little.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from jaxdidm._arrays import Array
from jaxdidm._solvers import batching
from jaxdidm._solvers.exact import solver as exact
from jaxdidm._solvers.problem import Ground, Measures, Ragged, Slopes, tie_tolerance
from jaxdidm._threads import Workers

# Below this many cost entries a pull-back is mostly Python, and threads would fight for the GIL.
_LEAST_FOR_THREADS = 200_000


def solve_all(
    solver: exact.Exact, ground: Ground, rows: Measures, columns: Measures, **options: bool
) -> Float[Array, "rows columns"]:
    """The value of every problem. The options are `prokhorov` and `symmetric`."""
    values = jax.ShapeDtypeStruct((len(rows.masses), len(columns.masses)), ground.cost.dtype)
    return _call(_solve_one, solver, values, ground, rows, columns, **options)


def pull_back(
    solver: exact.Exact,
    ground: Ground,
    rows: Measures,
    columns: Measures,
    weights: Float[Array, "rows columns"],
    unit_masses: bool,
) -> Slopes:
    """The derivatives of `sum(weights * values)`."""
    if rows.masses.size * columns.masses.size < _LEAST_FOR_THREADS:
        solver = exact.Exact(threads=1)
    options = {"tie_tolerance": tie_tolerance(ground.cost.dtype), "unit_masses": unit_masses}
    slopes = Slopes(ground, rows.masses, columns.masses)
    return _call(exact.pull_back, solver, slopes, ground, rows, columns, weights, **options)


def plans(
    solver: exact.Exact,
    ground: Ground,
    rows: Measures,
    columns: Measures,
    weights: Float[Array, "rows columns"],
) -> Ground:
    """The derivatives in the costs alone, which are the plans' weighted sum."""
    options = {"tie_tolerance": 0.0, "of_masses": False}
    return _call(_plans_of_one, solver, ground, ground, rows, columns, weights, **options)


def _plans_of_one(*problems: Any, **options: Any) -> Ground:
    return exact.pull_back(*problems, **options).ground


def _solve_one(ground: Ground, rows: Ragged, columns: Ragged, **options: Any) -> np.ndarray:
    return exact.solve_all(ground, rows.without_zeros(), columns.without_zeros(), **options)


def _call(
    one: Callable[..., Any],
    solver: exact.Exact,
    results: Any,
    ground: Ground,
    rows: Measures,
    columns: Measures,
    *rest: Array,
    **options: Any,
) -> Any:
    shapes = tuple(result.shape for result in jax.tree.leaves(results))
    sides = [(measures.points, measures.precise) for measures in (rows, columns)]
    options |= {"one": one, "solver": solver, "shapes": shapes}
    return batching.on_host(_each_in_batch, results, ground, sides, rest, **options)


def _each_in_batch(
    ground: Ground,
    sides: Any,
    rest: tuple[np.ndarray, ...],
    *,
    one: Callable[..., Any],
    solver: exact.Exact,
    shapes: tuple[tuple[int, ...], ...],
    **options: Any,
) -> list[np.ndarray]:
    """A callback must not raise, so bad numbers give NaN."""
    size, workers = len(ground.cost), solver._workers()
    outputs = [np.full((size, *shape), np.nan, ground.cost.dtype) for shape in shapes]
    outer, inner = (workers, workers.alone()) if size >= workers.threads else (Workers(1), workers)

    def run_one(index: int) -> None:
        own = Ground(*(part[index] for part in ground))
        rows, columns = (_ragged(points, precise, index) for points, precise in sides)
        if all(np.isfinite(part).all() for part in (*own, rows.masses, columns.masses)):
            parts = one(own, rows, columns, *(x[index] for x in rest), workers=inner, **options)
            with np.errstate(over="ignore"):
                for output, part in zip(outputs, jax.tree.leaves(parts), strict=True):
                    output[index] = part.reshape(output.shape[1:])

    outer.run(run_one, range(size))
    return outputs


def _ragged(points: np.ndarray | None, precise: np.ndarray, index: int) -> Ragged:
    count, slots, _ = precise[index].shape
    own = np.tile(np.arange(slots), count) if points is None else points[index]
    masses = precise[index].flatten().view(np.float64)
    return Ragged(np.arange(count + 1) * slots, own.ravel().astype(np.int64), masses)
