"""The recurrence that every metric and solver shares."""

from typing import Protocol

from jaxdidm._arrays import Array
from jaxdidm._distances.metrics.base import Metric
from jaxdidm._transport.problem import Ground


class Transport(Protocol):
    """Two sides' measures, with a way to solve the problems between them."""

    def lift(self, cost: Array, source: int, level: int) -> Array:
        """Level `source`'s matrix on the rows and columns of `level`, which may be finer."""

    def along_edges(self, level: int, cost: Array) -> Array:
        """With edge features, the costs between edges: their far ends' plus their features'."""

    def neighbourhoods(self, level: int, ground: Ground, kept: Array, weight: Array) -> Array:
        """Transport between all pairs of neighbourhoods.

        An approximate solver reads the accuracy it needs from `kept + weight * transport`.
        """

    def graphs(self, ground: Ground) -> Array:
        """Transport between all pairs of graphs, as measures on their nodes."""


def cascade(metric: Metric, feature_cost: Array, transport: Transport) -> tuple[Array, Array]:
    """The distances between graphs, and the last matrix of distances between nodes."""
    cost = first = metric._weight(0) * feature_cost
    for level in range(1, metric.depth + 1):
        source, weight = metric._kept_level(level), metric._weight(level)
        kept = 0.0 if source is None else transport.lift(cost if source else first, source, level)
        ground = metric._ground(transport.along_edges(level, cost))
        cost = kept + weight * transport.neighbourhoods(level, ground, kept, weight)
    return transport.graphs(metric._last_ground(cost)), cost
