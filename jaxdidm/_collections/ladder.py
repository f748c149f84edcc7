"""A metric at growing depths: each rung is dearer than the last, and a closer lower bound."""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np

from jaxdidm._cascade.on_colours import ExactColours
from jaxdidm._colours.colouring import Colouring, split
from jaxdidm._metrics.base import Metric
from jaxdidm._threads import Workers

# Each rung takes this many times more candidates in one batch than the next, and than last time.
_GROWTH = 4


def tie_limit(distance: float) -> float:
    """The largest distance that differs from this one by rounding alone."""
    return distance * (1 + 1e-10) + 1e-12


class Rung:
    """One depth. Graphs that it cannot tell apart are of one kind, and are solved once."""

    def __init__(
        self, metric: Metric, queries: Colouring, graphs: Colouring, shares: np.ndarray
    ) -> None:
        self.metric, self.shares = metric, shares
        self.graphs = graphs.at_depth(metric.depth)
        self.queries = self.graphs if queries is graphs else queries.at_depth(metric.depth)
        self.kinds, self.examples = split(self.graphs.graphs)

    def blocks(self, chosen: np.ndarray) -> Iterator[Colouring]:
        """The chosen graphs in order, as many at a time as fill one block."""
        ends, start = np.cumsum(np.append(0, self.shares[chosen])), 0
        while start < len(chosen):
            fitting = int(np.searchsorted(ends, ends[start] + 1, "right")) - 1
            stop = max(start + 1, fitting)
            yield self.graphs.take(chosen[start:stop])
            start = stop

    def solve(self, query: Colouring, blocks: Iterable[Colouring], workers: Workers) -> np.ndarray:
        rows = (ExactColours(self.metric, query, block, workers).run()[0][0] for block in blocks)
        return np.concatenate(list(rows))


class Ladder:
    """The rungs for one search. Only the first meets every graph, so it keeps its blocks."""

    def __init__(
        self, metric: Metric, queries: Colouring, graphs: Colouring, shares: np.ndarray
    ) -> None:
        """`shares` holds the part of a block's room that each graph takes."""
        # Depths 0, 1, 2, 4, 8, ...: all the bounds together cost less than twice the metric.
        depths = [depth for depth in range(metric.depth) if depth & (depth - 1) == 0]
        bounds = [metric.shallower(depth) for depth in depths]
        self.rungs = [Rung(m, queries, graphs, shares) for m in (*bounds, metric) if m]
        # Without features depth 0 sees one kind of graph, and would only scatter the batches.
        while len(self.rungs) > 1 and len(self.rungs[0].examples) == 1:
            del self.rungs[0]
        self.first_blocks = list(self.rungs[0].blocks(self.rungs[0].examples))

    def search(
        self, query: int, k: int | None, radius: float, skip_self: bool, workers: Workers
    ) -> tuple[np.ndarray, np.ndarray]:
        """The graphs within `radius`, or within the k-th distance, ties included, in no order."""
        own = [rung.queries.take(np.array([query])) for rung in self.rungs]
        first = self.rungs[0]
        values = first.solve(own[0], self.first_blocks, workers)[first.kinds]
        candidates = np.arange(len(values))
        if skip_self:
            candidates, values = np.delete(candidates, query), np.delete(values, query)
        # A bound and its distance are rounded apart, in proportion to the costs.
        slack = 1e-12 * values.max(initial=0)
        climb = _Climb(self.rungs, own, workers, k, tie_limit(radius), slack)
        climb.visit(0, candidates, values)
        return climb.indices, climb.distances


@dataclasses.dataclass
class _Climb:
    """One query's way up the rungs. The best candidates go first, since they lower the limit."""

    rungs: list[Rung]
    query: list[Colouring]
    workers: Workers
    k: int | None
    limit: float
    slack: float
    indices: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.int64))
    distances: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))

    def visit(self, step: int, candidates: np.ndarray, values: np.ndarray) -> None:
        """Go on with candidates whose `values` on rung `step` are known."""
        rungs_above = len(self.rungs) - 1 - step
        if rungs_above == 0:
            return self._record(candidates, values)
        rung = self.rungs[step + 1]
        size = len(candidates) if self.k is None else self.k * _GROWTH ** (rungs_above - 1)
        while (possible := values <= tie_limit(self.limit) + self.slack).any():
            candidates, values = candidates[possible], values[possible]
            order = np.argpartition(values, min(size, len(values)) - 1)
            batch, candidates = candidates[order[:size]], candidates[order[size:]]
            values, size = values[order[size:]], size * _GROWTH
            kinds, kind_of = np.unique(rung.kinds[batch], return_inverse=True)
            blocks = rung.blocks(rung.examples[kinds])
            solved = rung.solve(self.query[step + 1], blocks, self.workers)
            self.visit(step + 1, batch, solved[kind_of])

    def _record(self, indices: np.ndarray, distances: np.ndarray) -> None:
        indices, distances = np.append(self.indices, indices), np.append(self.distances, distances)
        if self.k is not None and len(distances) >= self.k:
            self.limit = tie_limit(np.partition(distances, self.k - 1)[self.k - 1])
        kept = distances <= self.limit
        self.indices, self.distances = indices[kept], distances[kept]
