"""The Tree Mover's distance."""

import dataclasses
from collections.abc import Sequence

from jaxdidm._arrays import Array, as_floats, namespace
from jaxdidm._metrics.base import Metric, Rule
from jaxdidm._settings import checked_number, checked_numbers


@dataclasses.dataclass(frozen=True)
class TreeMover(Metric):
    """The Tree Mover's distance: `C_l = C_0 + weight * transport(neighbourhoods)`.

    Nothing is normalised. The lighter side is filled up with blank nodes, which are isolated and
    have zero features.

    Args:
        depth: rounds of neighbourhood transport. The authors' `L` is `depth + 1`.
        weight: the factor on the neighbourhoods' transport: one number, or `depth` numbers from
            the first round (next to the leaves) to the last (at the root).

    Example:
        >>> import jaxdidm as jd
        >>> edge, node = jd.Graph.from_edges([(0, 1)]), jd.Graph.from_edges([], num_nodes=1)
        >>> float(jd.distance(edge, node, metric=jd.TreeMover(1, 0.5), solver=jd.Exact()))
        2.0

    Reference:
        Chuang and Jegelka, *Tree Mover's Distance: Bridging Graph Metrics and Stability of Graph
        Neural Networks*.
    """

    depth: int = 2
    weight: float | Sequence[float] = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if as_floats(self.weight, "weight").ndim == 0:
            self._set("weight", checked_number(self.weight, "weight"))
            return
        weights = checked_numbers(self.weight, "weight")
        if len(weights) != self.depth:
            raise ValueError(
                f"weight must be one number, or {self.depth} at depth {self.depth}; "
                f"got {len(weights)}"
            )
        self._set("weight", weights)

    def rule(self) -> Rule:
        return Rule(adds_to="first", surplus="blank")

    def neighbourhoods(self, degrees: Array, size: Array) -> tuple[Array, None]:
        return namespace(degrees).ones_like(degrees), None

    def level_weight(self, level: int) -> Array:
        if level == 0:
            return 1.0
        return self.weight[level - 1] if isinstance(self.weight, tuple) else self.weight

    def shallower(self, depth: int) -> "TreeMover":
        # The skipped rounds start from C_0, which is below every later matrix.
        if isinstance(self.weight, tuple):
            return TreeMover(depth, self.weight[self.depth - depth :])
        return TreeMover(depth, self.weight)
