"""The arithmetic of problems side by side.

A group is some problems that share a cost matrix. Groups lie on the last axis, so that a step is a
few fused element-wise operations however small each matrix is. There are two layouts:

- blocks: each problem is a group of its own, on the costs between its own points;
- shared kernel: a group is many problems on the whole table, and a step is two matrix products.
"""

import functools
import math
import operator
import warnings
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float

from jaxdidm._arrays import Array
from jaxdidm._solvers.sinkhorn import tuning

Binary: TypeAlias = Callable[[Array, Array], Array]
Matrices: TypeAlias = Float[Array, "p q groups"]
# A number for each row, or each column, of each problem.
Vectors: TypeAlias = Float[Array, "_points members groups"]


def stored(array: Array) -> Array:
    """The same numbers, computed once. XLA would compute them again in each loop that reads them,
    for each entry of a matrix, unless they end in something as dear as a division."""
    if jnp.issubdtype(array.dtype, jnp.integer):  # not negative
        return lax.div(array, lax.ge(array, np.int32(0)).astype(array.dtype))
    return lax.div(array, lax.eq(array, array).astype(array.dtype))


def total(array: Array, axis: int = 0, times: Array = None) -> Array:
    """The sum of `array`, or of `array * times`."""
    if not _on_one_cpu():
        return jnp.sum(array if times is None else array * times, axis)
    operands = [(array, 0.0)] if times is None else [(array, 0.0), (times, 0.0)]
    return _reduce(lambda x, y: lax.sub(x, lax.neg(y)), operator.mul, axis, operands)


def least(array: Array, axis: int = 0, less: Array = None) -> Array:
    """The minimum of `array`, or of `array - less`."""
    if not _on_one_cpu():
        return jnp.min(array if less is None else array - less, axis)
    operands = [(array, np.inf)] if less is None else [(array, np.inf), (less, 0.0)]
    return _reduce(lambda x, y: lax.select(lax.lt(x, y), x, y), operator.sub, axis, operands)


def _on_one_cpu() -> bool:
    """Elsewhere XLA's own reductions are fast, and only they can run across devices."""
    return jax.default_backend() == "cpu" and jax.device_count() == 1


def _reduce(combine: Binary, pair: Binary, axis: int, operands: list[tuple[Array, float]]) -> Array:
    """Reduce the paired operands, each of which comes with a value to pad it with.

    XLA's CPU backend sends a sum or minimum that it recognises to a library, and regroups a long
    one. On these shapes either is 10 to 50 times slower than short, plain loops.
    """
    size, dtype = operands[0][0].shape[axis], operands[0][0].dtype
    pieces, length = _pieces(size)

    def cut(array: Array, filler: float) -> Array:
        padding = [(0, (pieces * length - size) * (k == axis), 0) for k in range(array.ndim)]
        if pieces * length > size:
            array = lax.pad(array, np.array(filler, dtype), padding)
        return lax.reshape(array, (*array.shape[:axis], pieces, length, *array.shape[axis + 1 :]))

    arrays = [cut(*operand) if pieces > 1 else operand[0] for operand in operands]
    empty = np.array(operands[0][1], dtype)
    parts = lax.reduce(functools.reduce(pair, arrays), empty, combine, (axis + (pieces > 1),))
    if pieces == 1:
        return parts
    if pieces > tuning.PLAIN_REDUCTION:
        return _reduce(combine, pair, axis, [(parts, operands[0][1])])
    return stored(functools.reduce(combine, lax.split(parts, [1] * pieces, axis))).squeeze(axis)


def _pieces(size: int) -> tuple[int, int]:
    """How many plain reductions make one of this size, and their length."""
    fewest = -(-size // tuning.PLAIN_REDUCTION)
    pieces = next((k for k in range(fewest, 2 * fewest + 1) if size % k == 0), fewest)
    return pieces, -(-size // pieces)


def convenient(width: int) -> int:
    """The least width from this one that, with a reservoir, is reduced without padding."""
    return math.prod(_pieces(width + 1)) - 1


def product(matrices: Matrices, vectors: Vectors, axis: int) -> Vectors:
    """Each matrix summed along `axis` against each of its group's vectors."""
    if vectors.shape[1] == 1 and vectors.shape[2] > 1:  # a lone matrix has no lanes to vectorise
        return total(lax.expand_dims(matrices, [2]), axis, lax.expand_dims(vectors, [1 - axis]))
    # The default is TF32 on recent GPUs and bfloat16 on TPUs, which would void the bounds.
    subscripts = "pqg,qwg->pwg" if axis else "pqg,pwg->qwg"
    return jnp.einsum(subscripts, matrices, vectors, precision="highest")


def c_transform(
    costs: Matrices, potentials: Vectors, used: Bool[Array, "_points members groups"], axis: int
) -> Vectors:
    """The largest potentials on the other side that are feasible with these, on the used points."""
    potentials = stored(jnp.where(used, potentials, -jnp.inf))
    return least(lax.expand_dims(costs, [2]), axis, lax.expand_dims(potentials, [1 - axis]))


def update_scalings(kernels: Matrices, scalings: Vectors, masses: Vectors, axis: int) -> Vectors:
    """Half a Sinkhorn step: the other side's scalings that meet its `masses`."""
    if scalings.shape[1] == 1:
        # Not ott: as batched matrix products, small blocks are 10 times slower.
        return masses / jnp.maximum(product(kernels, scalings, axis), jnp.finfo(masses.dtype).tiny)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # from jaxopt, which ott imports
        from ott.geometry.geometry import Geometry

    def one_group(kernel: Array, scalings: Array, masses: Array) -> Array:
        geometry = Geometry(kernel_matrix=kernel, epsilon=1.0)
        return geometry.update_scaling(scalings, masses, axis=axis)

    with jax.default_matmul_precision("highest"):
        return jax.vmap(one_group, -1, -1)(kernels, scalings, masses)
