"""The first cost matrix: every feature vector of one side against every one of the other."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxdidm._arrays import Array, is_traced, round_up

Cost = Callable[[Array, Array], Array]

_BLOCK = 256  # a user's cost runs on blocks of one shape, so it compiles once


def euclidean(first: Array, second: Array) -> Array:
    """From differences, since a Gram matrix loses small distances. The slope at 0 is 0."""
    squared = jnp.sum((first - second) ** 2)
    return jnp.where(squared == 0, 0.0, jnp.sqrt(jnp.where(squared == 0, 1.0, squared)))


def on_device(cost: Cost, rows: Array, columns: Array) -> Array:
    def one(row: Array, column: Array) -> Array:
        value = jnp.asarray(cost(row, column), rows.dtype)
        if value.size != 1:
            raise ValueError(f"cost must return one number; it returned shape {value.shape}")
        return value.reshape(())

    return jax.vmap(jax.vmap(one, (None, 0)), (0, None))(rows, columns)


def on_host(cost: Cost | None, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """In float64, whatever JAX's setting."""
    if cost is None:
        from scipy.spatial.distance import cdist

        matrix = cdist(rows, columns)
        if not np.isfinite(matrix).all():
            raise ValueError("the features are too large: their distances overflow float64")
        return matrix
    with jax.enable_x64(True), jax.ensure_compile_time_eval():
        matrix = np.block(
            [[np.asarray(on_device(cost, r, c)) for c in _blocks(columns)] for r in _blocks(rows)]
        )[: len(rows), : len(columns)]
    return checked(matrix, rows, columns)


def checked(matrix: Array, rows: Array, columns: Array) -> Array:
    """A user's costs, refused if they are concrete and negative or not finite."""
    if is_traced(matrix):
        return matrix
    wrong = ~((np.asarray(matrix) >= 0) & (np.asarray(matrix) < np.inf))
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"cost must be finite and not negative; it gave {matrix[row, column]} "
            f"for features {rows[row]} and {columns[column]}"
        )
    return matrix


def _blocks(features: np.ndarray) -> list[np.ndarray]:
    size = min(_BLOCK, round_up(len(features)))
    padded = np.pad(features, ((0, -len(features) % size), (0, 0)), mode="edge")
    return np.split(padded, len(padded) // size)
