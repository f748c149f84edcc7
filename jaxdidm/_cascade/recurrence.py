"""The recurrence that every metric and solver shares."""

from collections.abc import Callable

from jaxtyping import Float

from jaxdidm._arrays import Array
from jaxdidm._metrics.base import Metric, ground
from jaxdidm._solvers.problem import Ground

NextLevel = Callable[[Array, int, Array], Array]


class Transport:
    """Two sides' measures, with a way to solve the problems between them."""

    def repeat(self, next_level: NextLevel, cost: Array, weights: list[Array]) -> Array:
        """Go up one level for each weight."""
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


def cascade(
    metric: Metric, feature_cost: Float[Array, "*layers n m"], transport: Transport
) -> tuple[Array, Array]:
    """The distances between graphs, and the last matrix of distances between nodes."""
    cost = last_cost(metric, feature_cost, transport)
    return transport.graphs(ground(metric, cost, last=True)), cost


def last_cost(
    metric: Metric, feature_cost: Float[Array, "*layers n m"], transport: Transport
) -> Array:
    first, next_level, weights = levels(metric, feature_cost, transport)
    return metric.final_cost(transport.repeat(next_level, first, weights))


def levels(
    metric: Metric, feature_cost: Float[Array, "*layers n m"], transport: Transport
) -> tuple[Array, NextLevel, list[Array]]:
    """`C_0`, the rule from each matrix to the next, and each level's weight."""
    first, adds_to = metric.level_weight(0) * feature_cost, metric.rule().adds_to

    def next_level(cost: Array, level: int, weight: Array) -> Array:
        kept = 0.0
        if adds_to == "previous":
            kept = transport.lift(cost, level - 1, level)
        elif adds_to == "first":
            kept = transport.lift(first, 0, level)
        moves = ground(metric, transport.along_edges(level, cost))
        return kept + weight * transport.neighbourhoods(level, moves, kept, weight)

    return first, next_level, [metric.level_weight(level + 1) for level in range(metric.depth)]
