"""The first cost matrix: every feature vector of one side against every one of the other."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxdidm._arrays import Array, is_traced, round_up, usual_settings

Cost = Callable[[Array, Array], Array]

_BLOCK = 256  # a user's cost runs on blocks of one shape, so it compiles once


def euclidean(first: Array, second: Array) -> Array:
    """From differences, since a Gram matrix loses small distances. The slope at 0 is 0."""
    squared = jnp.sum((first - second) ** 2)
    return jnp.where(squared == 0, 0.0, jnp.sqrt(jnp.where(squared == 0, 1.0, squared)))


def on_device(
    cost: Cost, rows: Float[Array, "n d"], columns: Float[Array, "m d"]
) -> Float[Array, "n m"]:
    def one(row: Array, column: Array) -> Array:
        value = jnp.asarray(cost(row, column), rows.dtype)
        if value.size != 1:
            raise ValueError(f"cost must return one number; it returned shape {value.shape}")
        return value.reshape(())

    return jax.vmap(jax.vmap(one, (None, 0)), (0, None))(rows, columns)


def on_host(
    cost: Cost | None, rows: Float[np.ndarray, "n d"], columns: Float[np.ndarray, "m d"]
) -> Float[np.ndarray, "n m"]:
    """In float64, whatever JAX's setting."""
    if cost is None:
        from scipy.spatial.distance import cdist

        matrix = cdist(rows, columns)
        if not np.isfinite(matrix).all():
            raise ValueError("the features are too large: their distances overflow float64")
        return matrix
    with jax.enable_x64(True), jax.ensure_compile_time_eval(), usual_settings():
        matrix = np.block(
            [[np.asarray(on_device(cost, r, c)) for c in _blocks(columns)] for r in _blocks(rows)]
        )[: len(rows), : len(columns)]
    return checked(matrix, rows, columns)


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


def require_symmetric(cost: Cost | None, features: np.ndarray) -> None:
    """Refuse a cost with which half of a square matrix would not give the other half."""
    for start in range(0, len(features) * (cost is not None), _BLOCK):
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
            f"for features {rows[row]} and {columns[column]}"
        )
    return matrix


def _blocks(features: np.ndarray) -> list[np.ndarray]:
    size = min(_BLOCK, round_up(len(features)))
    padded = np.pad(features, ((0, -len(features) % size), (0, 0)), mode="edge")
    return np.split(padded, len(padded) // size)
