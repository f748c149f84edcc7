"""The Weisfeiler-Lehman distance."""

import dataclasses

from jaxdidm._arrays import Array, divide_or_zero, is_traced, namespace
from jaxdidm._metrics.base import Metric, Rule
from jaxdidm._settings import checked_number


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

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("laziness", checked_number(self.laziness, "laziness"))
        if not is_traced(self.laziness) and self.laziness > 1:
            raise ValueError(f"laziness must be between 0 and 1; got {self.laziness}")

    def rule(self) -> Rule:
        return Rule(adds_to=None, surplus=0.0, undirected=True, unit_masses=True)

    def neighbourhoods(self, degrees: Array, size: Array) -> tuple[Array, Array]:
        stay = namespace(degrees).where(degrees > 0, self.laziness, 1.0)
        return divide_or_zero(1 - self.laziness, degrees), stay

    def node_masses(self, weights: Array, degrees: Array) -> Array:
        return weights * degrees

    def shallower(self, depth: int) -> "WL":
        return dataclasses.replace(self, depth=depth)

    def is_valid(self) -> Array:
        return super().is_valid() & (self.laziness <= 1)
