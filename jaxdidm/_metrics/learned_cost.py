"""The feature cost that `MetricLearner` fits."""

import dataclasses
from collections.abc import Sequence

import jax.numpy as jnp

from jaxdidm._arrays import Array
from jaxdidm._settings import Settings, checked_numbers


@dataclasses.dataclass(frozen=True)
class LearnedCost(Settings):
    """The sum of the columns' differences, each times its weight."""

    weights: Sequence[float]

    def __post_init__(self) -> None:
        self._set("weights", checked_numbers(self.weights, "weights"))

    def __call__(self, first: Array, second: Array) -> Array:
        return jnp.sum(jnp.asarray(self.weights, first.dtype) * abs(first - second))
