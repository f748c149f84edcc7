"""The distance of Böker et al. between unattributed graphs."""

import dataclasses

from jaxdidm._metrics.base import Metric, Rule


@dataclasses.dataclass(frozen=True)
class Boker(Metric):
    """DIDM's forerunner, which ignores features: `C_0 = 0` and `C_l = OT(neighbourhoods)`.

    Args:
        depth: rounds of neighbourhood transport.

    Example:
        >>> import jaxdidm as jd
        >>> edge, no_edge = jd.Graph.from_edges([(0, 1)]), jd.Graph.from_edges([], num_nodes=2)
        >>> float(jd.distance(edge, no_edge, metric=jd.Boker(3), solver=jd.Exact()))
        0.5

    Reference:
        Böker, Levie, Huang, Villar and Morris, *Fine-grained Expressivity of Graph Neural
        Networks*.
    """

    depth: int = 2

    def rule(self) -> Rule:
        return Rule(adds_to=None, features=False)

    def shallower(self, depth: int) -> "Boker":
        return dataclasses.replace(self, depth=depth)
