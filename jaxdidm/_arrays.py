"""Helpers for code that takes both concrete NumPy arrays and JAX tracers."""

import contextlib
import numbers
from collections.abc import Iterator
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

# A NumPy array on the host, or a JAX array or tracer: the level rules run on both.
Array: TypeAlias = Any


def is_traced(*trees: Any) -> bool:
    """Whether any leaf is inside a JAX transformation."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def namespace(*arrays: Array) -> Any:
    """`jax.numpy` if any array is JAX's, else NumPy, which keeps float64 and starts no backend."""
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def working_dtype() -> np.dtype:
    """float32, or float64 where JAX has it enabled."""
    return np.dtype(jax.dtypes.canonicalize_dtype(np.float64))


def as_floats(values: Any, name: str) -> Array:
    """Tracers as JAX floats; anything else as a private NumPy float64 copy."""
    if not isinstance(values, np.ndarray) and is_traced(values):
        array = jnp.asarray(values)
        if jnp.iscomplexobj(array):
            raise ValueError(f"{name} must be real numbers, not {array.dtype}")
        return array.astype(working_dtype())
    try:
        concrete = np.asarray(values)
        if concrete.dtype.kind in "cSU":
            raise TypeError(f"found {concrete.dtype}")
        return concrete.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None


def whole_number(value: Any, name: str, least: int) -> int:
    """`value` as an int, or a ValueError that names it."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}")
    return int(value)


def checked_matrix(matrix: Any) -> np.ndarray:
    try:
        values = np.asarray(matrix, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"expected a matrix of distances: {error}") from None
    if values.ndim != 2 or not values.size:
        raise ValueError(f"expected a matrix of distances; got shape {values.shape}")
    if not (values.min() >= 0 and values.max() < np.inf):
        row, column = np.argwhere(~((values >= 0) & (values < np.inf)))[0]
        raise ValueError(
            f"entry ({row}, {column}) is {values[row, column]}; "
            "distances must be finite and not negative"
        )
    return values


def is_one_collection(values: np.ndarray) -> bool:
    """Whether rows and columns are the same graphs: symmetric with a zero diagonal, to rounding."""
    slack = 1e-5 * values.max()
    return bool(
        values.shape[0] == values.shape[1]
        and values.diagonal().max() <= slack
        and (values - values.T).max() <= slack
    )


def divide_or_zero(numerator: Array, denominator: Array) -> Array:
    """The quotient, and 0 with a zero derivative where the denominator is 0."""
    xp = namespace(numerator, denominator)
    nonzero = denominator != 0
    return xp.where(nonzero, numerator / xp.where(nonzero, denominator, 1.0), 0.0)


def round_up(size: int) -> int:
    """The next of 8, 16, 32, 48, 64, 96, 128, ...: few shapes mean few compilations."""
    power = max(8, 1 << (size - 1).bit_length())
    return 3 * power // 4 if 32 < 3 * power // 4 >= size else power


@contextlib.contextmanager
def usual_settings() -> Iterator[None]:
    """NumPy's broadcasting for our own code, whatever strictness the caller has set for theirs."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield
