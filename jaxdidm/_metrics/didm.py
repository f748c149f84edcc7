"""The DIDM mover's distance."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import ClassVar

from jaxdidm._arrays import Array, divide_or_zero, namespace
from jaxdidm._metrics.base import Metric, Rule
from jaxdidm._settings import checked_number, checked_numbers


@dataclasses.dataclass(frozen=True)
class DIDM(Metric):
    """The DIDM mover's distance: `C_l = C_(l-1) + OT(neighbourhoods)`, then OT between the nodes.

    Args:
        depth: rounds of neighbourhood transport; the distance never falls as it grows.
        normalize: what a neighbourhood's mass is divided by. `"nodes"`: the graph's size, as in the
            paper. `"degree"`: its own total (mean aggregation). A number above 0: that number
            (1 is sum aggregation).
        truncate: cap the ground cost of the neighbourhood problems at 2, which restores the
            triangle inequality.
        cost: a JAX function of two feature vectors that returns a number, not negative. It may
            close over traced parameters or be a pytree of them. None is the Euclidean distance.
        level_weights: a factor on each level's term: `depth + 1` numbers, of which the first
            weighs the feature cost, or `depth` numbers to leave that one at 1.
        edge_features: add the Euclidean distance between two edges' features to the ground cost
            inside each neighbourhood problem. The paper has none.

    Example:
        >>> import jaxdidm as jd
        >>> g = jd.Graph.from_edges([(0, 1)], features=[0, 0])
        >>> h = jd.Graph.from_edges([(0, 1)], features=[10, 10])
        >>> float(jd.distance(g, h, metric=jd.DIDM(depth=1), solver=jd.Exact()))
        15.0
        >>> float(jd.distance(g, h, metric=jd.DIDM(depth=1, truncate=True), solver=jd.Exact()))
        11.0

    Reference:
        Rauchwerger, Jegelka and Levie, *Generalization, Expressivity, and Universality of Graph
        Neural Networks on Attributed Graphs*, Definitions 1 and 5 and Appendix E.
    """

    depth: int = 2
    normalize: str | float = "nodes"
    truncate: bool = False
    _: dataclasses.KW_ONLY
    cost: Callable[[Array, Array], Array] | None = None
    level_weights: Sequence[float] | None = None
    edge_features: bool = False

    _static: ClassVar[tuple[str, ...]] = ("depth", "truncate", "edge_features")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.normalize, str):
            self._set("normalize", checked_number(self.normalize, "normalize", positive=True))
        elif self.normalize not in ("nodes", "degree"):
            raise ValueError(
                f'normalize must be "nodes", "degree" or a number above 0; got {self.normalize!r}'
            )
        for name in ("truncate", "edge_features"):
            if getattr(self, name) not in (True, False):
                raise ValueError(f"{name} must be True or False; got {getattr(self, name)!r}")
        if self.cost is not None and not callable(self.cost):
            raise ValueError(f"cost must be a function of two feature vectors; got {self.cost!r}")
        if self.level_weights is not None:
            weights = checked_numbers(self.level_weights, "level_weights")
            if len(weights) not in (self.depth, self.depth + 1):
                raise ValueError(
                    f"level_weights needs {self.depth + 1} numbers at depth {self.depth}, or "
                    f"{self.depth} without the features' weight; got {len(weights)}"
                )
            self._set("level_weights", weights)

    def rule(self) -> Rule:
        by_degree = isinstance(self.normalize, str) and self.normalize == "degree"
        return Rule(cost=self.cost, edge_features=self.edge_features, unit_masses=by_degree)

    def neighbourhoods(self, degrees: Array, size: Array) -> tuple[Array, None]:
        if not isinstance(self.normalize, str):
            return namespace(degrees).ones_like(degrees) / self.normalize, None
        return divide_or_zero(1.0, degrees if self.normalize == "degree" else size), None

    def ground_cost(self, cost: Array) -> Array:
        # Dropping a unit of mass and making it again costs 2.
        return namespace(cost).minimum(cost, 2.0) if self.truncate else cost

    def level_weight(self, level: int) -> Array:
        if self.level_weights is None:
            return 1.0
        return (1.0, *self.level_weights)[level - self.depth - 1]

    def shallower(self, depth: int) -> "DIDM":
        weights = [self.level_weight(level) for level in range(depth + 1)]
        return dataclasses.replace(self, depth=depth, level_weights=weights)

    def is_valid(self) -> Array:
        return super().is_valid() & (isinstance(self.normalize, str) or self.normalize > 0)


DEFAULT_METRIC = DIDM()
