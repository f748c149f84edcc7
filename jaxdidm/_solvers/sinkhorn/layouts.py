"""The arithmetic of problems side by side.

A group is some problems that share a cost matrix. Groups lie on the last axis, so that a step is a
few fused element-wise operations however small each matrix is. There are two layouts:

- blocks: each problem is a group of its own, on the costs between its own points;
- shared kernel: a group is many problems on the whole table, and a step is two matrix products.
"""

import functools
import warnings
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from jaxdidm._arrays import Array
from jaxdidm._solvers.sinkhorn import tuning

Matrices: TypeAlias = Float[Array, "p q groups"]
# A number for each row, or each column, of each problem.
Vectors: TypeAlias = Float[Array, "_points members groups"]


def total(array: Array, axis: int = 0) -> Array:
    return _reduce(lambda x, y: x - -y, 0.0, array, axis)


def least(array: Array, axis: int = 0) -> Array:
    return _reduce(lambda x, y: jax.lax.select(x < y, x, y), np.inf, array, axis)


def _reduce(combine: Callable[..., Array], empty: float, array: Array, axis: int) -> Array:
    """XLA's CPU backend sends a sum or minimum that it recognises to a library, and regroups a long
    one. On these shapes either is 5 to 50 times slower than the plain loop that this gets."""
    size, start = array.shape[axis], np.array(empty, array.dtype)
    pieces = (
        jax.lax.slice_in_dim(array, first, min(size, first + tuning.PLAIN_REDUCTION), axis=axis)
        for first in range(0, size, tuning.PLAIN_REDUCTION)
    )
    if size > tuning.PLAIN_REDUCTION * tuning.MOST_PIECES:
        return jax.lax.reduce(array, start, combine, (axis,))
    return functools.reduce(combine, (jax.lax.reduce(x, start, combine, (axis,)) for x in pieces))


def product(matrices: Matrices, vectors: Vectors, axis: int) -> Vectors:
    """Each matrix summed along `axis` against each of its group's vectors."""
    if vectors.shape[1] == 1:
        return total(matrices[:, :, None] * jnp.expand_dims(vectors, 1 - axis), axis)
    # The default is TF32 on recent GPUs and bfloat16 on TPUs, which would void the bounds.
    subscripts = "pqg,qwg->pwg" if axis else "pqg,pwg->qwg"
    return jnp.einsum(subscripts, matrices, vectors, precision="highest")


def c_transform(
    costs: Matrices, potentials: Vectors, used: Bool[Array, "_points members groups"], axis: int
) -> Vectors:
    """The largest potentials on the other side that are feasible with these, on the used points."""
    potentials = jnp.where(used, potentials, -jnp.inf)
    return least(costs[:, :, None] - jnp.expand_dims(potentials, 1 - axis), axis)


def update_scalings(kernels: Matrices, scalings: Vectors, masses: Vectors, axis: int) -> Vectors:
    """Half a Sinkhorn step: the other side's scalings that meet its `masses`."""
    if scalings.shape[1] == 1:
        # Not ott: as batched matrix products, small blocks are 10 times slower.
        sums = product(kernels, scalings, axis)
        return masses / jnp.where(sums > 0, sums, 1.0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # from jaxopt, which ott imports
        from ott.geometry.geometry import Geometry

    def one_group(kernel: Array, scalings: Array, masses: Array) -> Array:
        geometry = Geometry(kernel_matrix=kernel, epsilon=1.0)
        return geometry.update_scaling(scalings, masses, axis=axis)

    with jax.default_matmul_precision("highest"):
        return jax.vmap(one_group, -1, -1)(kernels, scalings, masses)
