"""The first cost matrix: every feature vector of one side against every one of the other."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxdidm._arrays import Array, is_traced, round_up, usual_settings
from jaxdidm._graph.codes import Codes, Features
from jaxdidm._metrics.learned_cost import LearnedCost, length

Cost = Callable[[Array, Array], Array]

_BLOCK = 256  # a user's cost runs on blocks of one shape, so it compiles once


def euclidean(first: Array, second: Array) -> Array:
    """From differences, since a Gram matrix loses small distances. The slope at 0 is 0."""
    return length(first - second)


def on_device(
    cost: Cost, rows: Float[Array, "n d"], columns: Float[Array, "m d"]
) -> Float[Array, "n m"]:
    def one(row: Array, column: Array) -> Array:
        value = jnp.asarray(cost(row, column), rows.dtype)
        if value.size != 1:
            raise ValueError(f"cost must return one number; it returned shape {value.shape}")
        return value.reshape(())

    return jax.vmap(jax.vmap(one, (None, 0)), (0, None))(rows, columns)


def on_host(cost: Cost | None, rows: Features, columns: Features) -> Float[np.ndarray, "n m"]:
    """In float64, whatever JAX's setting, unless the function takes only float32."""
    if cost is None:
        return _euclidean_on_host(rows, columns)
    if isinstance(cost, LearnedCost):
        return _euclidean_on_host(*(cost.weighted(np.asarray(x, float)) for x in (rows, columns)))

    def costs(dtype: Any) -> np.ndarray:
        with jax.enable_x64(dtype == np.float64), jax.ensure_compile_time_eval(), usual_settings():
            blocks = [
                [np.asarray(on_device(cost, r, c), np.float64) for c in _blocks(columns, dtype)]
                for r in _blocks(rows, dtype)
            ]
        return checked(np.block(blocks)[: len(rows), : len(columns)], rows, columns)

    try:
        return costs(np.float64)
    except TypeError:  # as from `jax.lax`, which mixes no dtypes
        return costs(np.float32)


def _euclidean_on_host(rows: Features, columns: Features) -> np.ndarray:
    from scipy.spatial.distance import cdist

    if isinstance(rows, Codes):
        if isinstance(columns, Codes):
            return rows.distances(columns)
        return _euclidean_on_host(columns, rows).T.copy()
    if isinstance(columns, Codes):
        starts = range(0, len(columns), _BLOCK)
        return np.hstack([cdist(rows, np.asarray(columns[at : at + _BLOCK])) for at in starts])
    matrix = cdist(rows, columns)
    if not np.isfinite(matrix).all():
        raise ValueError("the features are too large: their distances overflow float64")
    return matrix


def closes_over_tracers(cost: Cost | None, features: Array) -> bool:
    """Only calling a function would reveal it."""
    with jax.ensure_compile_time_eval():
        return cost is not None and is_traced(on_device(cost, *[jnp.asarray(features[:1])] * 2))


def doubt(cost: Float[Array, "n m"], rows: Array, columns: Array) -> Float[Array, "n m"]:
    """How far Euclidean costs may be from those of the features before JAX rounded them."""
    floats = jnp.finfo(cost.dtype)
    sizes = [(floats.eps / 2 * abs(features)).sum(axis=1) for features in (rows, columns)]
    # The last term is for squares that underflow.
    summing = (2 + rows.shape[1] / 4) * floats.eps * cost
    return sizes[0][:, None] + sizes[1] + summing + floats.tiny**0.5


def require_symmetric(cost: Cost | None, features: Features) -> None:
    """Refuse a cost with which half of a square matrix would not give the other half."""
    if cost is None or isinstance(cost, LearnedCost):
        return
    for start in range(0, len(features), _BLOCK):
        own, later = features[start : start + _BLOCK], features[start:]
        forth, back = on_host(cost, own, later), on_host(cost, later, own).T
        # A cost may round in float32 inside.
        uneven = abs(forth - back) > 1e-5 * forth + 1e-7 * np.median(forth)
        if uneven.any() or forth.diagonal().max() > 1e-5 * forth.max():
            raise ValueError(
                "a square matrix needs a cost that is symmetric and 0 between equal features; "
                "for any other, call pairwise(graphs, graphs)"
            )


def checked(matrix: Array, rows: Array, columns: Array) -> Array:
    """A user's costs, refused if they are concrete and negative or not finite."""
    if is_traced(matrix):
        return matrix
    wrong = ~((np.asarray(matrix) >= 0) & (np.asarray(matrix) < np.inf))
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"cost must be finite and not negative; it gave {matrix[row, column]} "
            f"for features {np.asarray(rows[row : row + 1])[0]} "
            f"and {np.asarray(columns[column : column + 1])[0]}"
        )
    return matrix


def _blocks(features: Features, dtype: Any) -> Iterator[np.ndarray]:
    size = min(_BLOCK, round_up(len(features)))
    for start in range(0, len(features), size):
        yield np.asarray(features[np.minimum(start + np.arange(size), len(features) - 1)], dtype)
