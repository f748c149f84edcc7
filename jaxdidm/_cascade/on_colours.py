"""The cascade of concrete graphs: on the host, in float64, over colours in place of nodes."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from jaxdidm._arrays import Array, working_dtype
from jaxdidm._cascade import feature_cost
from jaxdidm._cascade.recurrence import Transport, cascade, last_cost
from jaxdidm._colours.colouring import Arrivals, Colouring, merged, split
from jaxdidm._metrics.base import Metric, coupling_ground, ground
from jaxdidm._solvers.exact import solver as exact
from jaxdidm._solvers.problem import LOWER, UPPER, Ground, Pending, Ragged, tie_tolerance
from jaxdidm._solvers.sinkhorn import pool, tuning
from jaxdidm._solvers.sinkhorn.solver import Bracket, Sinkhorn
from jaxdidm._threads import Workers

# The last level is lazy where at least this share of the pairs of nodes have features of their own,
# and the graphs have this many colours on average. Below either, a plan uses too much of the table.
_LEAST_UNSHARED, _LEAST_LAZY_WIDTH = 0.25, 6


@dataclasses.dataclass
class _OnColours(Transport):
    """What the solvers share. The same object on both sides means a square, symmetric job."""

    metric: Metric
    rows: Colouring
    columns: Colouring
    workers: Workers

    @property
    def symmetric(self) -> bool:
        return self.rows is self.columns

    def feature_cost(self) -> np.ndarray:
        cost = self.metric.rule().cost
        return feature_cost.on_host(cost, self.rows.features, self.columns.features)

    def between_nodes(self, matrix: np.ndarray) -> np.ndarray:
        return matrix[np.ix_(self.rows.nodes.points, self.columns.nodes.points)]

    def shared_out(self, plan: np.ndarray) -> np.ndarray:
        """One pair's plan between nodes; those of one colour share by their masses."""
        rows, columns = (_share_of_colour(side.nodes) for side in (self.rows, self.columns))
        return self.between_nodes(plan) * rows[:, None] * columns

    def lift(self, cost: Array, source: int, level: int) -> Array:
        rows, columns = self.rows.ancestors(source, level), self.columns.ancestors(source, level)
        for axis, colours in ((-1, columns), (-2, rows)):
            if not np.array_equal(colours, np.arange(cost.shape[axis])):
                cost = cost.take(colours, axis)
        return cost

    def along_edges(self, level: int, cost: Array) -> Array:
        if not self.rows.arrivals:
            return cost
        rows, columns = self.rows.arrivals[level - 1], self.columns.arrivals[level - 1]
        between_edges = feature_cost.on_host(None, *_same_width(rows, columns))
        between_ends = cost.take(columns.colours, axis=-1).take(rows.colours, axis=-2)
        return between_ends + between_edges


@dataclasses.dataclass
class ExactColours(_OnColours):
    postpones: bool = False  # whether the last level is only bounded, until a plan uses an entry
    pending: Pending | None = None

    def distances(self) -> np.ndarray:
        """Those between graphs."""
        sides = [(len(x.features), x.graphs.offsets) for x in (self.rows, self.columns)]
        self.postpones = gains_by_laziness(self.metric, *sides)
        return self.between_graphs(self.node_costs())

    def node_costs(self) -> np.ndarray:
        """The distances between the last colours."""
        with np.errstate(over="ignore"):
            return in_range(last_cost(self.metric, self.feature_cost(), self))

    def between_graphs(self, cost: np.ndarray) -> np.ndarray:
        moves = ground(self.metric, cost, last=True)
        return self.solve(moves, self.rows.graphs, self.columns.graphs, pending=self.pending)

    def neighbourhoods(self, level: int, ground: Ground, kept: Array, weight: Array) -> Array:
        sides = self.rows.neighbourhoods[level - 1], self.columns.neighbourhoods[level - 1]
        in_range(ground.cost)
        if not self.postpones or level < self.metric.depth:
            return self.solve(ground, *sides)
        self.pending = exact.postponed(ground, *sides, kept, weight, self.rows.has_blank)
        return exact.lower_bounds(self.pending, self.workers)

    def coupling(self, cost: np.ndarray, value: float) -> np.ndarray:
        """An optimal plan between the nodes of one pair."""
        sides, tolerance = (self.rows.graphs, self.columns.graphs), tie_tolerance(cost.dtype)
        ground = coupling_ground(self.metric, cost, value)
        slopes = exact.pull_back(ground, *sides, np.ones((1, 1)), tolerance, self.workers)
        return self.shared_out(slopes.ground.cost)

    def solve(self, ground: Ground, rows: Ragged, columns: Ragged, **lazy: Any) -> np.ndarray:
        prokhorov = self.metric.rule().prokhorov
        values = exact.solve_all(
            ground,
            rows,
            columns,
            self.workers,
            symmetric=self.symmetric,
            prokhorov=prokhorov,
            **lazy,
        )
        if np.isnan(values.max()):
            raise RuntimeError("the exact solver reached its limit of pivots; please report this")
        return values


@dataclasses.dataclass
class SinkhornColours(_OnColours):
    solver: Sinkhorn
    budget: int
    wants_plan: bool = False
    plan: np.ndarray | None = None
    extent: Array = None  # of the latest problems
    missed: list[np.ndarray] = dataclasses.field(default_factory=list)  # for each level

    def run(self) -> tuple[Bracket, np.ndarray]:
        """The brackets between graphs, and the estimates between the last colours."""
        sides, depth, first = (self.rows, self.columns), self.metric.depth, self.feature_cost()
        points = np.add.outer(self.rows.graphs.widths, self.columns.graphs.widths)
        # The device's programs run now, even if a caller is tracing.
        with np.errstate(over="ignore", invalid="ignore"), jax.core.eval_context():
            values, cost = cascade(self.metric, self.solver._layers(first, first, first), self)
            scale = self.extent + depth * np.maximum.outer(*map(_heaviest, sides))
            missed = self._missed_by_pair()
            bracket = self.solver._bracket(values, missed, scale, depth, points, working_dtype())
        require_finite(bracket.upper)
        if self.symmetric:
            for matrix, entry in zip(bracket, (0, 0, 0, True), strict=True):
                np.fill_diagonal(matrix, entry)
        return bracket, self.solver._estimate(cost)

    def neighbourhoods(self, level: int, ground: Ground, kept: Array, weight: Array) -> Array:
        sides = self.rows.neighbourhoods[level - 1], self.columns.neighbourhoods[level - 1]
        kept = kept[LOWER] if np.ndim(kept) else kept
        share = tuning.COLOURS_LEVELS_SHARE / self.metric.depth
        return self._solve(ground, *sides, self.solver._target(share, kept, weight), plans=False)

    def graphs(self, ground: Ground) -> Array:
        share = tuning.LAST_SHARE if self.wants_plan else tuning.COLOURS_LAST_SHARE
        target = self.solver._target(share, 0.0, 1.0)
        return self._solve(ground, self.rows.graphs, self.columns.graphs, target, self.wants_plan)

    def _solve(
        self, ground: Ground, rows: Ragged, columns: Ragged, target: Array, plans: bool
    ) -> Array:
        require_finite(ground.cost)
        todo = np.ones((rows.size, columns.size), bool)
        if self.solver.epsilon is None:
            todo = ~_equal_measures(ground.cost[UPPER], rows, columns)
        sides = (self.rows, self.columns)
        solved, self.plan = pool.solve_concrete(
            *(ground, rows, columns, np.triu(todo) if self.symmetric else todo | plans),
            *(target, self.workers),
            max_steps=self.solver.max_steps,
            budget=self.budget,
            cells=np.prod([side.table_size + 1 for side in sides]).item(),
            plans=plans,
        )
        if self.symmetric:
            solved = jax.tree.map(lambda matrix: np.maximum(matrix, matrix.T), solved)
        self.extent = solved.extent
        self.missed.append((solved.shortfall > 1) & (self.solver.epsilon is not None))
        return np.where(todo, self.solver._values(solved), np.float64(0))

    def _missed_by_pair(self) -> np.ndarray:
        """For each pair of graphs, whether a problem between their colours missed its epsilon."""
        (*levels, missed), depth = self.missed, self.metric.depth
        for level, own in enumerate(levels, start=1):
            if own.any():
                own = own if level == depth else self.lift(own, level, depth)
                for nodes in (self.rows.nodes, self.columns.nodes):
                    own = np.logical_or.reduceat(own[nodes.points], nodes.offsets[:-1]).T
                missed |= own
        return missed


def gains_by_laziness(metric: Metric, *sides: tuple[int, np.ndarray]) -> bool:
    """From each side's number of distinct features, and the offsets of its graphs' measures."""
    unshared = math.prod(features / offsets[-1] for features, offsets in sides)
    width = min(offsets[-1] / (len(offsets) - 1) for _, offsets in sides)
    gains = unshared >= _LEAST_UNSHARED and width >= _LEAST_LAZY_WIDTH
    # The kernel that fills in entries cannot call a metric's methods.
    plain = type(metric).final_cost is Metric.final_cost
    return bool(gains) and plain and not metric.rule().prokhorov


def in_range(costs: np.ndarray) -> np.ndarray:
    if not costs.max() < 1e300:
        raise ValueError("the costs overflow float64; scale the features or the weights down")
    return costs


def require_finite(costs: np.ndarray) -> None:
    if not float(costs.max()) <= tuning.largest_number(working_dtype()):
        raise ValueError(
            f"the costs overflow {working_dtype()}; scale the features down, or use Exact()"
        )


def _equal_measures(cost: np.ndarray, rows: Ragged, columns: Ragged) -> np.ndarray:
    """The problems in which each mass has an equal one at cost 0.

    Their value is exactly 0, where heavy neighbourhoods would multiply Sinkhorn's rounding.
    """
    (n, m), nearest = cost.shape, cost.argmin(axis=1)
    partners = np.where(cost[np.arange(n), nearest] == 0, nearest, m + np.arange(n))
    both = Ragged.from_widths(
        np.append(rows.widths, columns.widths),
        np.append(rows.points + m, columns.points),
        np.append(rows.masses, columns.masses),
    )
    kinds, _ = split(merged(both, np.append(np.arange(m), partners)))
    return kinds[: rows.size, None] == kinds[rows.size :]


def _heaviest(colouring: Colouring) -> np.ndarray:
    """The largest neighbourhood mass in each graph."""
    nodes = colouring.nodes
    if not colouring.neighbourhoods:
        return np.zeros(nodes.size)
    masses = colouring.neighbourhoods[-1].totals()
    return np.maximum.reduceat(masses[nodes.points], nodes.offsets[:-1])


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
