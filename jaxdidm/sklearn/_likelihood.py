"""The loss: how surprising a batch's labels are to a Gaussian process on its distances."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from jaxdidm._arrays import Array

# Equal graphs with other labels must not make the covariance singular in float32.
_LEAST_NOISE = 1e-3


class Process(NamedTuple):
    """Logarithms, which are learned beside the metric and then dropped."""

    gamma: Array  # in units of one over the batch's mean distance
    noise: Array  # for each target, in units of gamma, which is the kernel's slope at 0
    amplitude: Array  # for each target

    @classmethod
    def start(cls, targets: int) -> "Process":
        return cls(np.log(0.7), np.full(targets, np.log(0.1)), np.zeros(targets))


def surprise(
    distances: Float[Array, "n n"],
    process: Process,
    present: Bool[Array, " n"],
    known: Bool[Array, "targets n"],
    products: Float[Array, "targets n n"],
) -> Array:
    """The negative log likelihood of the known labels, less a constant. Padding is not `present`."""
    pairs, eye = present[:, None] & present, jnp.eye(len(distances))
    unit = jnp.mean(distances, where=pairs)
    kernel = jnp.exp(-jnp.exp(process.gamma) * distances / jnp.where(unit > 0, unit, 1.0))
    kernel = jnp.where(pairs, kernel, eye)
    # Transport need not give a positive semidefinite kernel. What is missing counts as noise.
    lift = _LEAST_NOISE + jnp.maximum(-jnp.linalg.eigvalsh(kernel)[0], 0.0)

    def of_target(noise: Array, amplitude: Array, known: Array, products: Array) -> Array:
        # The 1 lets each batch have a mean of its own.
        covariance = jnp.exp(amplitude) * (kernel + (jnp.exp(noise + process.gamma) + lift) * eye)
        both = known[:, None] & known
        factor = jnp.linalg.cholesky(jnp.where(both, covariance + 1, eye))
        misfit = jnp.trace(jax.scipy.linalg.cho_solve((factor, True), both * products))
        return misfit / 2 + jnp.log(factor.diagonal()).sum()

    return jax.vmap(of_target)(process.noise, process.amplitude, known, products).sum()
