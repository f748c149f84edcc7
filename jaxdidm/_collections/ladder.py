"""A metric at growing depths: each rung is dearer than the last, and a closer lower bound."""

import collections
import dataclasses
from collections.abc import Iterator

import numpy as np

from jaxdidm._cascade.on_colours import gains_by_laziness
from jaxdidm._collections.rung import Rung
from jaxdidm._colours.colouring import Colouring
from jaxdidm._colours.histograms import Histograms
from jaxdidm._graph.collection import runs
from jaxdidm._metrics.base import Metric
from jaxdidm._threads import Workers

# One table serves the whole set at the deepest level whose colours have this many uses each.
_LEAST_USES = 16
# Otherwise a table has at most this many rows, which stay in the processor's cache.
_MOST_ROWS = 32_768
# For each stage, its first batch in multiples of k, and how much larger each next one is. The
# cheaper the work that follows, the less a large batch wastes.
_BATCHES = {"scanned": (64, 8), "tightened": (2, 4), "solved": (3, 16)}
# A rung that is not the last takes this many times more, to choose from. Fewer where the last is
# lazy, which makes it hardly dearer than the others.
_SHALLOW, _SHALLOW_UNDER_LAZY = 32, 8
# A batch is picked from a sample of the bounds where they outnumber it by this much.
_SAMPLED_FROM = 64


def tie_limit(distance: float) -> float:
    """The largest distance that differs from this one by rounding alone."""
    return distance * (1 + 1e-10) + 1e-12


class Ladder:
    """The rungs for one search. Only the first meets every graph, so it keeps its blocks."""

    def __init__(
        self, metric: Metric, graphs: Histograms, sizes: np.ndarray, most_rows: int
    ) -> None:
        """`sizes` holds each graph's rows in a table, and `most_rows` is what the budget allows."""
        self.sizes, self.most_rows = sizes, min(most_rows, _MOST_ROWS)
        counts = [len(graphs.terms.features), *map(len, graphs.terms.parents)]
        own = [*map(metric.shallower, range(metric.depth)), metric]
        # Without features, the first levels have one colour and bound nothing.
        metrics = [x for x in own if x is metric or (x and counts[x.depth] > 1)]
        shared = [x for x in metrics if _LEAST_USES * counts[x.depth] <= len(graphs.entries)]
        self.metrics = [(shared or metrics[:1])[-1]]
        # Depths that double: all the bounds together cost less than the metric.
        for later in metrics:
            if max(2, 2 * self.metrics[-1].depth) <= later.depth <= metric.depth / 2:
                self.metrics.append(later)
        self.metrics += [metric] * (self.metrics[-1] is not metric)
        self.graphs = [graphs.at_depth(rung.depth) for rung in self.metrics]
        self.lazy = gains_by_laziness(metric, *[(counts[0], graphs.offsets)] * 2)
        first = self.graphs[0]
        self.blocks = [(0, first)]
        if first.terms.table_size > (most_rows if shared else self.most_rows):
            spans = runs(sizes, self.most_rows)
            self.blocks = [(start, first.take(np.arange(start, stop))) for start, stop in spans]


@dataclasses.dataclass
class Climb:
    """One query's way up the rungs. The best candidates go first, since they lower the limit.

    It ends with the graphs within the limit, or within the k-th distance, ties included.
    """

    ladder: Ladder
    query: Colouring
    workers: Workers
    k: int | None
    limit: float
    skipped: int | None  # the query's own place in the set
    indices: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.int64))
    distances: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    effort: int = 0  # how many graphs had their own costs solved at the full depth
    _slack: float = 0.0
    _rounds: collections.Counter[tuple[int, str]] = dataclasses.field(
        default_factory=collections.Counter
    )

    def run(self) -> "Climb":
        for start, block in self.ladder.blocks:
            self._visit(0, block, start)
        return self

    @property
    def _reach(self) -> float:
        return tie_limit(self.limit) + self._slack

    def _visit(self, step: int, graphs: Histograms, places: np.ndarray | int) -> None:
        """`places` holds the graphs' positions in the set, or the first of consecutive ones."""
        ladder, metric = self.ladder, self.ladder.metrics[step]
        last = metric is ladder.metrics[-1]
        rung = Rung(metric, self.query.at_depth(metric.depth), graphs, ladder.lazy, self.workers)
        self._slack = max(self._slack, rung.slack)
        self.effort += len(graphs) * (last and step > 0)
        for scanned in self._batches(rung.scan(), step, "scanned"):
            for batch in self._batches(rung.tighten(scanned, self._reach), step, "tightened"):
                chosen = scanned[batch]
                values = rung.solve(chosen, self._reach, repeats=not last)
                found = chosen + places if isinstance(places, int) else places[chosen]
                if last:
                    self.effort += len(chosen) * (step == 0)
                    self._record(found, values)
                    continue
                for deeper in self._batches(values, step, "solved"):
                    for start, stop in runs(ladder.sizes[found[deeper]], ladder.most_rows):
                        own = found[deeper[start:stop]]
                        self._visit(step + 1, ladder.graphs[step + 1].take(own), own)

    def _batches(self, bounds: np.ndarray, step: int, stage: str) -> Iterator[np.ndarray]:
        """The positions of the bounds within reach, the least first, in batches that grow."""
        first, growth = _BATCHES[stage]
        if stage != "solved" and step + 1 < len(self.ladder.metrics):
            first *= _SHALLOW_UNDER_LAZY if self.ladder.lazy else _SHALLOW
        places = None  # of the bounds that are left, once some have gone
        while len(bounds):
            size, cut = len(bounds), np.inf
            if self.k is not None:
                size = first * self.k * growth ** self._rounds[step, stage]
            if size < len(bounds):
                stride = 1 if len(bounds) < _SAMPLED_FROM * size else 1 + size // _SAMPLED_FROM
                cut = np.partition(bounds[::stride], size // stride)[size // stride]
            self._rounds[step, stage] += bool(cut < self._reach)
            batch = np.flatnonzero(bounds <= min(cut, self._reach))
            # Equal bounds all pass one cut, and most may be out of reach after the first few.
            for part in (batch[: 2 * size], batch[2 * size :]):
                if len(part := part[bounds[part] <= self._reach]):
                    yield part if places is None else places[part]
            if cut >= self._reach:
                return
            is_left = bounds <= self._reach
            is_left[batch] = False
            left = np.flatnonzero(is_left)
            bounds, places = bounds[left], left if places is None else places[left]

    def _record(self, indices: np.ndarray, distances: np.ndarray) -> None:
        others = indices != self.skipped if self.skipped is not None else slice(None)
        indices = np.append(self.indices, indices[others])
        distances = np.append(self.distances, distances[others])
        self.limit = min(self.limit, limit_of(distances, self.k))
        kept = distances <= self.limit
        self.indices, self.distances = indices[kept], distances[kept]


def limit_of(distances: np.ndarray, k: int | None) -> float:
    """The largest distance that could still be among the k least."""
    if k is None or len(distances) < k:
        return np.inf
    return tie_limit(float(np.partition(distances, k - 1)[k - 1]))
