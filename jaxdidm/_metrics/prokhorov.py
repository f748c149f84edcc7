"""The DIDM Prokhorov distance."""

import dataclasses

from jaxdidm._metrics.base import Metric, Rule


@dataclasses.dataclass(frozen=True)
class Prokhorov(Metric):
    """DIDM with the Prokhorov distance in place of transport. It has no Sinkhorn form or gradient.

    That distance is the least t such that at most t of the heavier measure cannot be matched along
    costs up to t, so the result never passes 1.

    Args:
        depth: rounds of neighbourhood matching.

    Example:
        >>> import jaxdidm as jd
        >>> g = jd.Graph.from_edges([], features=[0, 0, 0, 0])
        >>> h = jd.Graph.from_edges([], features=[0, 0, 0, 100])
        >>> float(jd.distance(g, h, metric=jd.Prokhorov()))
        0.25

    Reference:
        Rauchwerger, Jegelka and Levie, *Generalization, Expressivity, and Universality of Graph
        Neural Networks on Attributed Graphs*, Appendix L.
    """

    depth: int = 2

    def rule(self) -> Rule:
        return Rule(prokhorov=True)

    def shallower(self, depth: int) -> "Prokhorov":
        return dataclasses.replace(self, depth=depth)
