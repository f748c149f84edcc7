"""The Weisfeiler-Lehman distance."""

import dataclasses
from typing import ClassVar

from jaxdidm._arrays import Array, divide_or_zero, is_traced, namespace
from jaxdidm._distances.metrics.base import Metric, Weighting, at_surplus_price
from jaxdidm._settings import checked_number
from jaxdidm._transport.problem import Ground


@dataclasses.dataclass(frozen=True)
class WL(Metric):
    """The WL distance between lazy random walks: `C_l = OT(steps of the walk)`.

    The last step weighs nodes by their degree, so isolated nodes do not count. A graph with no edge
    at all has its node weights instead. Graphs must be undirected.

    Args:
        depth: steps of the walk.
        laziness: the probability of staying at a node, from 0 to 1. An isolated node always stays.

    Example:
        >>> import jaxdidm as jd
        >>> g = jd.Graph.from_edges([(0, 1)], features=[0, 1])
        >>> h = jd.Graph.from_edges([(0, 1), (2, 3)], features=[0, 0, 1, 1])
        >>> float(jd.distance(g, h, metric=jd.WL(1, laziness=0.5), solver=jd.Exact()))
        0.5

    Reference:
        Chen, Lim, Mémoli, Wan and Wang, *Weisfeiler-Lehman meets Gromov-Wasserstein*.
    """

    depth: int = 2
    laziness: float = 0.6

    _adds_to: ClassVar = None
    _needs_undirected: ClassVar = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("laziness", checked_number(self.laziness, "laziness"))
        if not is_traced(self.laziness) and self.laziness > 1:
            raise ValueError(f"laziness must be between 0 and 1; got {self.laziness}")

    def _weigh(self, node_weights: Array, degrees: Array) -> Weighting:
        xp = namespace(node_weights, degrees, self.laziness)
        volumes = node_weights * degrees
        nodes = xp.where(volumes.sum() > 0, volumes, node_weights)
        return Weighting(
            scale=divide_or_zero(1 - self.laziness, degrees),
            nodes=nodes / nodes.sum(),
            stay=xp.where(degrees > 0, self.laziness, 1.0),
        )

    def _has_unit_masses(self) -> bool:
        return True

    def _ground(self, cost: Array) -> Ground:
        return at_surplus_price(cost, 0.0)

    def _is_valid(self) -> Array:
        return super()._is_valid() & (self.laziness <= 1)
