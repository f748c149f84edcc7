"""The cascade on the host, over colours in place of nodes."""

import dataclasses

import numpy as np

from jaxdidm._arrays import Array
from jaxdidm._distances import feature_cost
from jaxdidm._distances.cascade import Transport, cascade
from jaxdidm._distances.colours import Arrivals, Colouring
from jaxdidm._distances.metrics.base import Metric
from jaxdidm._transport import exact
from jaxdidm._transport.problem import Ground, Ragged, tie_tolerance
from jaxdidm._workers import Workers


@dataclasses.dataclass(frozen=True)
class ColourTransport(Transport):
    """What the solvers share on the host. The same object on both sides means a square job."""

    metric: Metric
    rows: Colouring
    columns: Colouring

    @property
    def symmetric(self) -> bool:
        return self.rows is self.columns

    def feature_cost(self) -> np.ndarray:
        function = self.metric._feature_cost()
        cost = feature_cost.on_host(function, self.rows.features, self.columns.features)
        if function is None or not self.symmetric:
            return cost
        if max(abs(cost - cost.T).max(), cost.diagonal().max()) > 1e-5 * cost.max():
            raise ValueError(
                "a square matrix needs a cost that is symmetric and 0 between equal features; "
                "for any other, call pairwise(graphs, graphs)"
            )
        return cost

    def lift(self, cost: Array, source: int, level: int) -> Array:
        rows, columns = self.rows.ancestors(source, level), self.columns.ancestors(source, level)
        return cost.take(columns, axis=-1).take(rows, axis=-2)

    def along_edges(self, level: int, cost: Array) -> Array:
        if not self.rows.arrivals:
            return cost
        rows, columns = self.rows.arrivals[level - 1], self.columns.arrivals[level - 1]
        between_edges = feature_cost.on_host(None, *_same_width(rows, columns))
        between_ends = cost.take(columns.colours, axis=-1).take(rows.colours, axis=-2)
        return between_ends + between_edges.astype(cost.dtype)


@dataclasses.dataclass(frozen=True)
class ExactColours(ColourTransport):
    workers: Workers

    def run(self) -> tuple[np.ndarray, np.ndarray]:
        """The distances between graphs, and those between the last colours."""
        with np.errstate(over="ignore"):
            return cascade(self.metric, self.feature_cost(), self)

    def neighbourhoods(self, level: int, ground: Ground, kept: Array, weight: Array) -> Array:
        sides = self.rows.neighbourhoods[level - 1], self.columns.neighbourhoods[level - 1]
        return self._solve(ground, *sides)

    def graphs(self, ground: Ground) -> Array:
        return self._solve(ground, self.rows.graphs, self.columns.graphs)

    def coupling(self, cost: np.ndarray, value: float) -> np.ndarray:
        """An optimal plan between the nodes of one pair; nodes of one colour share alike."""
        rows, columns = self.rows, self.columns
        slopes, _, _ = exact.pull_back(
            self.metric._coupling_ground(cost, value),
            rows.graphs,
            columns.graphs,
            np.ones((1, 1)),
            tie_tolerance(cost.dtype),
            self.workers,
        )
        plan = slopes.cost[np.ix_(rows.nodes.points, columns.nodes.points)]
        return plan * _share_of_colour(rows.nodes)[:, None] * _share_of_colour(columns.nodes)

    def _solve(self, ground: Ground, rows: Ragged, columns: Ragged) -> np.ndarray:
        if not ground.cost.max() < 1e300:
            raise ValueError("the costs overflow float64; scale the features or the weights down")
        values = exact.solve_all(
            ground,
            rows,
            columns,
            self.workers,
            symmetric=self.symmetric,
            prokhorov=self.metric._prokhorov,
        )
        if np.isnan(values.max()):
            raise RuntimeError("the exact solver reached its limit of pivots; please report this")
        return values


def _same_width(rows: Arrivals, columns: Arrivals) -> list[np.ndarray]:
    """Both sides' edge features. A side without edges has none that count, so any width fits it."""
    widths = rows.features.shape[1], columns.features.shape[1]
    if widths[0] == widths[1]:
        return [rows.features, columns.features]
    if rows.real and columns.real:
        raise ValueError(f"edge feature widths differ between the two sides: {widths}")
    return [np.zeros((len(side.colours), 1)) for side in (rows, columns)]


def _share_of_colour(nodes: Ragged) -> np.ndarray:
    totals = np.bincount(nodes.points, nodes.masses)[nodes.points]
    return nodes.masses / np.where(totals > 0, totals, 1.0)
