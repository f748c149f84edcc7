"""The loss: how surprising a batch's labels are to a Gaussian process on its distances."""

from typing import Any, NamedTuple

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


def judged(
    distances: Float[Array, "n n"],
    process: Process,
    present: Bool[Array, " n"],
    known: Bool[Array, "targets n"],
    products: Float[Array, "targets n n"],
) -> tuple[Array, Float[Array, "targets n"]]:
    """The negative log likelihood for each known label, less a constant; and each one's squared
    error when it is predicted from the others. Padding is not `present`.
    """
    pairs, eye = present[:, None] & present, jnp.eye(len(distances))
    unit = jnp.mean(distances, where=pairs)
    kernel = jnp.exp(-jnp.exp(process.gamma) * distances / jnp.where(unit > 0, unit, 1.0))
    kernel = jnp.where(pairs, kernel, eye)
    # Transport need not give a positive semidefinite kernel. What is missing counts as noise.
    lift = _LEAST_NOISE + jnp.maximum(-jnp.linalg.eigvalsh(kernel)[0], 0.0)

    def of_target(noise: Array, amplitude: Array, known: Array, products: Array) -> Any:
        # The 1 lets each batch have a mean of its own.
        covariance = jnp.exp(amplitude) * (kernel + (jnp.exp(noise + process.gamma) + lift) * eye)
        factor = jnp.linalg.cholesky(jnp.where(known[:, None] & known, covariance + 1, eye))
        inverse = jax.scipy.linalg.cho_solve((factor, True), eye)
        weighted = jnp.matmul(inverse, products, precision="highest")
        errors = (weighted * inverse).sum(axis=1) / inverse.diagonal() ** 2
        return jnp.trace(weighted) / 2 + jnp.log(factor.diagonal()).sum(), errors

    surprises, errors = jax.vmap(of_target)(process.noise, process.amplitude, known, products)
    return surprises.sum() / known.sum(), errors
