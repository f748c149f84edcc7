"""The feature cost that `MetricLearner` fits."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar

import jax.numpy as jnp

from jaxdidm._arrays import Array, is_traced, namespace
from jaxdidm._metrics.base import Metric
from jaxdidm._settings import Settings, checked_numbers

_REMEDY = "read them with the training graphs' features and encoding (features=, or --features)"


@dataclasses.dataclass(frozen=True)
class LearnedCost(Settings):
    """The Euclidean distance after each feature column is multiplied by its weight.

    Attributes:
        weights: one for each column.
        names: the columns' names, where they were known.
    """

    weights: Sequence[float]
    names: Sequence[str] | None = None

    _static: ClassVar = ("names",)

    def __post_init__(self) -> None:
        if not is_traced(self.weights):
            self._set("weights", checked_numbers(self.weights, "weights"))
        if self.names is not None:
            self._set("names", tuple(self.names))
            if len(self.names) != len(self.weights) or {*map(type, self.names)} != {str}:
                raise ValueError(f"names must be {len(self.weights)} strings, one for each weight")

    def __call__(self, first: Array, second: Array) -> Array:
        return length(self.weighted(first - second))

    def __str__(self) -> str:
        return f"learned on {len(self.weights):,} columns"

    def require_width(self, width: int) -> None:
        if width != len(self.weights):
            raise ValueError(
                f"the metric was learned on {len(self.weights):,} feature columns, and these "
                f"graphs have {width:,}; {_REMEDY}"
            )

    def weighted(self, features: Array) -> Array:
        self.require_width(features.shape[-1])
        xp = namespace(features)
        return features * xp.broadcast_to(xp.asarray(self.weights, features.dtype), features.shape)


def require_columns(metric: Metric, names: Sequence[str], source: str) -> None:
    """One-hot columns of two files can be equally many and still stand for other labels."""
    cost = metric.rule().cost
    if not isinstance(cost, LearnedCost) or not names:
        return
    cost.require_width(len(names))
    for at, (own, other) in enumerate(zip(cost.names or names, names, strict=True)):
        if own != other:
            raise ValueError(
                f"the metric was learned with {own!r} in feature column {at}, where {source} "
                f"has {other!r}; {_REMEDY}"
            )


def length(vector: Array) -> Array:
    """The Euclidean one. Its slope at 0 is 0."""
    squared = jnp.sum(vector**2)
    return jnp.where(squared == 0, 0.0, jnp.sqrt(jnp.where(squared == 0, 1.0, squared)))
