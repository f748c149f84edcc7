"""The recurrence that every metric and solver shares."""

from collections.abc import Callable

from jaxdidm._arrays import Array
from jaxdidm._distances.metrics.base import Metric
from jaxdidm._transport.problem import Ground

LevelRule = Callable[[Array, int, Array], Array]


class Transport:
    """Two sides' measures, with a way to solve the problems between them."""

    def repeat(self, next_level: LevelRule, cost: Array, weights: list[Array]) -> Array:
        """Apply the rule once for each weight."""
        for level, weight in enumerate(weights, start=1):
            cost = next_level(cost, level, weight)
        return cost

    def lift(self, cost: Array, source: int, level: int) -> Array:
        """Level `source`'s matrix on the rows and columns of `level`, which may be finer."""
        return cost

    def along_edges(self, level: int, cost: Array) -> Array:
        """With edge features, the costs between edges: their far ends' plus their features'."""
        raise NotImplementedError

    def neighbourhoods(self, level: int, ground: Ground, kept: Array, weight: Array) -> Array:
        """Transport between all pairs of neighbourhoods.

        An approximate solver reads the accuracy it needs from `kept + weight * transport`.
        """
        raise NotImplementedError

    def graphs(self, ground: Ground) -> Array:
        """Transport between all pairs of graphs, as measures on their nodes."""
        raise NotImplementedError


def cascade(metric: Metric, feature_cost: Array, transport: Transport) -> tuple[Array, Array]:
    """The distances between graphs, and the last matrix of distances between nodes."""
    first = metric._weight(0) * feature_cost

    def next_level(cost: Array, level: int, weight: Array) -> Array:
        kept = 0.0
        if metric._adds_to == "previous":
            kept = transport.lift(cost, level - 1, level)
        elif metric._adds_to == "first":
            kept = transport.lift(first, 0, level)
        ground = metric._ground(transport.along_edges(level, cost))
        return kept + weight * transport.neighbourhoods(level, ground, kept, weight)

    weights = [metric._weight(level) for level in range(1, metric.depth + 1)]
    cost = transport.repeat(next_level, first, weights)
    return transport.graphs(metric._last_ground(cost)), cost
