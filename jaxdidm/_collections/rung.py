"""One query against some graphs at one depth: two lower bounds, and then the distances."""

from collections.abc import Callable

import numpy as np

from jaxdidm._cascade import feature_cost
from jaxdidm._cascade.on_colours import ExactColours
from jaxdidm._colours.colouring import Colouring, merged
from jaxdidm._colours.histograms import Histograms
from jaxdidm._metrics.base import Metric, ground
from jaxdidm._threads import Workers

# Entries for each kernel call: a millisecond or so, which is worth a thread.
_ENTRIES_PER_CALL = 2**20
# A colour's exact costs repay themselves in the scan if about this many graphs have it.
_COMMON = 256
# Potentials from a sample of this many graphs leave a third as many after the scan. On a smaller
# set than the second number, the sample costs more than it saves.
_SAMPLE, _SHIFTED_FROM = 32, 2048
# Terms are rounded down to this many steps, which fill 32 bits.
_STEPS = 2**32 - 2**10


class _QueryLast(ExactColours):
    """The query's colours are the columns, so that the costs of a set's colour lie together."""

    def feature_cost(self) -> np.ndarray:
        sides = self.columns.features, self.rows.features
        return np.ascontiguousarray(feature_cost.on_host(self.metric.rule().cost, *sides).T)


class Rung:
    """Its table of costs between the last colours starts as lower bounds.

    If `lazy`, each graph solves the entries that its plan uses. Otherwise the graphs share colours,
    and a colour's whole row is solved when the first of them needs it.
    """

    def __init__(
        self, metric: Metric, query: Colouring, graphs: Histograms, lazy: bool, workers: Workers
    ) -> None:
        from jaxdidm._collections import kernels

        self._kernels, self._graphs, self._query, self._lazy = kernels, graphs, query.graphs, lazy
        # Prokhorov's distance is no linear program, and has no dual.
        self._has_dual, self._workers = not metric.rule().prokhorov, workers
        self._colours = _QueryLast(metric, graphs.terms, query, workers, postpones=self._has_dual)
        self._table = self._colours.node_costs()
        self._ground = ground(metric, self._table, last=True)
        self._shifts = np.zeros(self._table.shape[1])
        self._potentials = kernels.row_minima(self._table, self._shifts)
        self._solved = np.full(len(self._table), lazy or self._colours.pending is None)
        self._solve_rows(np.arange(int(query.has_blank)))
        self._solve_rows(graphs.common_colours(_COMMON))
        # A bound and its distance are rounded apart, in proportion to the costs.
        self.slack = 1e-13 * self._table.max() * max(1.0, self._query.masses.sum())
        if self._has_dual and not query.has_blank and len(graphs) >= _SHIFTED_FROM:
            self._shifts = self._usual_potentials()
            self._potentials = kernels.row_minima(self._table, self._shifts)

    def scan(self) -> np.ndarray:
        """For every graph, the cost of moving each of its colours to the query's cheapest."""
        graphs, terms = self._graphs, self._graphs.terms.graphs
        costs = self._potentials[terms.points] * terms.masses * self._has_dual
        unit = max(costs.max() / _STEPS, np.finfo(float).tiny)
        steps, bounds = (costs / unit).astype(np.uint32), np.empty(len(graphs))
        base = float(self._query.masses @ self._shifts[self._query.points])

        def add_up(part: slice) -> None:
            offsets = graphs.offsets[part.start : part.stop + 1]
            self._kernels.sum_terms(offsets, graphs.entries, steps, unit, base, bounds[part])

        self._in_parts(add_up, len(graphs), 1)
        return bounds

    def tighten(self, chosen: np.ndarray, limit: float) -> np.ndarray:
        """Closer bounds, in which the query's colours pay as well."""
        graphs, table, bounds = self._graphs, self._table, np.zeros(len(chosen))
        prices = table[0] if graphs.terms.has_blank else np.full(table.shape[1], np.inf)
        fixed = graphs.offsets, graphs.entries, graphs.terms.graphs, table, self._potentials
        query = self._shifts, self._query, prices, self.slack

        def transform(part: slice) -> None:
            self._kernels.transformed(*fixed, *query, chosen[part], limit, bounds[part])

        self._in_parts(transform, len(chosen) * self._has_dual, table.shape[1])
        return bounds

    def solve(self, chosen: np.ndarray, limit: float, repeats: bool) -> np.ndarray:
        """The distances, or lower bounds over `limit`. `repeats` of a colour are merged first."""
        measures, values = self._graphs.measures(chosen), np.zeros(len(chosen))
        if self._solve_rows(measures.points) and limit < np.inf:
            values = self.tighten(chosen, limit)
            measures = measures.take(np.flatnonzero(values <= limit))
        if measures.size:
            measures = merged(measures, np.arange(len(self._table))) if repeats else measures
            pending = self._colours.pending if self._lazy else None
            sides = measures, self._query
            solved = self._colours.solve(self._ground, *sides, pending=pending, limit=limit)
            values[values <= limit] = solved[:, 0]
        return values

    def _usual_potentials(self) -> np.ndarray:
        """What the query's colours pay on average, so that the scan charges for its rare ones.

        Any would give a bound. The largest is 0, which keeps the set's potentials from below 0.
        """
        sample = self._graphs.measures(np.arange(_SAMPLE) * (len(self._graphs) // _SAMPLE))
        reduced = self._table[sample.points] - self._potentials[sample.points, None]
        usual = np.minimum.reduceat(reduced, sample.offsets[:-1]).mean(axis=0)
        return usual - usual.max()

    def _solve_rows(self, colours: np.ndarray) -> bool:
        """Whether any of them was still to solve."""
        new, pending = colours[~self._solved[colours]], self._colours.pending
        if pending is None or not len(new):
            return False
        new = np.flatnonzero(np.bincount(new))
        moved = self._colours.solve(pending.ground, pending.rows.take(new), pending.columns)
        rows = self._colours.metric.final_cost(pending.kept[new] + pending.weight * moved)
        self._table[new] = rows
        self._potentials[new] = self._kernels.row_minima(rows, self._shifts)
        self._solved[new] = True
        return True

    def _in_parts(self, work: Callable[[slice], None], count: int, passes: int) -> None:
        step = 1 + _ENTRIES_PER_CALL * len(self._graphs) // (passes * len(self._graphs.entries))
        self._workers.run(work, [slice(at, at + step) for at in range(0, count, step)])
