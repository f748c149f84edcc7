"""The metric that `MetricLearner` fits."""

import dataclasses
from typing import ClassVar

from jaxdidm._arrays import Array, namespace
from jaxdidm._metrics.base import Rule
from jaxdidm._metrics.didm import DIDM
from jaxdidm._settings import checked_number


@dataclasses.dataclass(frozen=True, kw_only=True)
class LearnedDIDM(DIDM):
    """DIDM with two more choices, both of which keep the triangle inequality.

    Attributes:
        knee: the last step's cost is `knee * log(1 + C / knee)`. Below the knee it is DIDM's. Far
            above it, what counts is mostly whether two nodes differ, as in a fingerprint.
        counts: whether nodes are counted and blanks fill up the lighter side, as in `TreeMover`,
            so that a graph's size matters. Otherwise each graph has mass 1.
    """

    knee: float = 1.0
    counts: bool = False

    _static: ClassVar = (*DIDM._static, "counts")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("knee", checked_number(self.knee, "knee", positive=True))
        if self.counts not in (True, False):
            raise ValueError(f"counts must be True or False; got {self.counts!r}")
        if self.counts and self.edge_features:
            raise ValueError("counts cannot go with edge_features, since a blank has no edge")

    def rule(self) -> Rule:
        return dataclasses.replace(super().rule(), surplus="blank" if self.counts else 1.0)

    def final_cost(self, cost: Array) -> Array:
        return self.knee * namespace(cost).log1p(cost / self.knee)

    def is_valid(self) -> Array:
        return super().is_valid() & (self.knee > 0)
