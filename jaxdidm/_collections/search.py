"""Exact searches of a collection: the k nearest graphs, and all graphs within a radius."""

import contextlib
import dataclasses
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np

from jaxdidm import _memory
from jaxdidm._collections.executors import solve_tiles
from jaxdidm._collections.inputs import progress_bar
from jaxdidm._collections.ladder import Climb, Ladder, limit_of, tie_limit
from jaxdidm._collections.tiles import Block, Recipe, Tiling, require_budget, table_sizes
from jaxdidm._colours.colouring import Colouring
from jaxdidm._colours.histograms import Histograms
from jaxdidm._graph.collection import runs
from jaxdidm._metrics.base import Metric
from jaxdidm._solvers.exact.solver import Exact

# In a matrix the queries share their tables, so it is the quicker way once a query has to solve
# this share of the set. The first few queries show whether they do.
_MOST_EFFORT, _TRIAL_QUERIES = 0.25, 4
# So it is where a query's row of it has fewer pairs of colours than this, a millisecond or two.
# A pair whose colours are not shared counts several times.
_FEWEST_PAIRS, _UNSHARED_PAIR = 100_000, 8
# The share of the memory budget that holds rows of the matrix.
_ROWS_SHARE = 0.25


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Neighbours:
    """What `nearest` returns: a row for each query, nearest first.

    Attributes:
        indices: `[queries, k]` positions in the collection.
        distances: `[queries, k]` exact distances, in float64.
    """

    indices: np.ndarray
    distances: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Matches:
    """What `within` returns: an entry for each pair found, by query and then nearest first.

    Attributes:
        queries: each pair's position among the queries.
        indices: its position in the collection.
        distances: its exact distance, in float64.
    """

    queries: np.ndarray
    indices: np.ndarray
    distances: np.ndarray


_Found = Generator[tuple[int, np.ndarray, np.ndarray], None, None]


@dataclasses.dataclass(frozen=True)
class Search:
    graphs: Histograms
    queries: Colouring | None  # None: each graph, against the others
    metric: Metric
    solver: Exact
    budget: int
    progress: bool | None

    def __len__(self) -> int:
        return len(self.graphs) if self.queries is None else self.queries.graphs.size

    def nearest(self, k: int) -> Neighbours:
        _memory.require_host(16 * len(self) * k, f"a result of {len(self):,} x {k:,} neighbours")
        indices, distances = np.zeros((len(self), k), np.int64), np.zeros((len(self), k))
        with contextlib.closing(self._found(k, np.inf)) as found:
            for query, *own in found:
                indices[query], distances[query] = _ranked(own[0], own[1], k)
        return Neighbours(indices=indices, distances=distances)

    def within(self, radius: float) -> Matches:
        indices, distances = [np.zeros(0, np.int64)] * len(self), [np.zeros(0)] * len(self)
        pairs = 0
        with contextlib.closing(self._found(None, tie_limit(radius))) as found:
            for query, *own in found:
                indices[query], distances[query] = _ranked(own[0], own[1], None)
                pairs += len(indices[query])
                _memory.require_host(
                    _memory.MATCH_BYTES * pairs, f"the {pairs:,} pairs found so far"
                )
        return Matches(
            queries=np.repeat(np.arange(len(self)), [len(own) for own in indices]),
            indices=np.concatenate(indices),
            distances=np.concatenate(distances),
        )

    def _found(self, k: int | None, limit: float) -> _Found:
        """Each query's number with its graphs and their distances, as they finish."""
        graphs, alone, entry_bytes = self.graphs, self.queries is None, _memory.TABLE_BYTES["exact"]
        columns = graphs.widths + 1 if graphs.terms.has_blank else graphs.widths
        if graphs.terms.arrivals:
            columns = table_sizes(graphs.colouring(np.arange(len(graphs))))
        rows = columns if self.queries is None else table_sizes(self.queries)
        # A query meets itself too.
        largest = require_budget(rows, columns, entry_bytes, self.budget)
        outer, inner = self.solver._workers().shared_out(len(self), self.budget // largest)
        most_rows = self.budget // (outer.threads * entry_bytes * int(rows.max()))
        ladder = Ladder(self.metric, graphs, columns, most_rows)

        def climb(query: int) -> Climb:
            own = self._taken(np.array([query]))
            return Climb(ladder, own, inner, k, limit, query if alone else None).run()

        pairs = rows.mean() * len(graphs.entries) * (_UNSHARED_PAIR if ladder.lazy else 1)
        # Half of a square matrix gives the other half.
        most_effort, done = _MOST_EFFORT * len(graphs) / (1 + alone), 0
        effort = 2.0 * (k or 0) if pairs >= _FEWEST_PAIRS * (1 + alone) else np.inf
        with progress_bar(self.progress, len(self), "query") as bar:
            for stop in (min(_TRIAL_QUERIES, len(self)), len(self)):
                if effort > most_effort or done == stop:
                    break
                effort = 0.0
                with contextlib.closing(outer.each(climb, range(done, stop))) as climbs:
                    for query, found in climbs:
                        effort += found.effort / (stop - done)
                        bar.update()
                        yield query, found.indices, found.distances
                done = stop
            for query, row in self._matrix_rows(done, largest, bar):
                others = np.delete(np.arange(len(row)), [query] if alone else [])
                others = others[row[others] <= min(limit, limit_of(row[others], k))]
                yield query, others, row[others]

    def _taken(self, chosen: np.ndarray) -> Colouring:
        return self.graphs.colouring(chosen) if self.queries is None else self.queries.take(chosen)

    def _matrix_rows(
        self, start: int, least_budget: int, bar: Any
    ) -> Generator[tuple[int, np.ndarray], None, None]:
        """The rows of the queries from `start` on, by the tiles of `pairwise`."""
        if start == len(self):
            return
        count, room = len(self.graphs), int(_ROWS_SHARE * self.budget)
        budget, step = max(least_budget, self.budget - room), max(1, room // (8 * count))
        recipe = Recipe(self.metric, self.solver, budget, np.dtype(np.float64))
        everything = self.graphs.colouring(np.arange(count))
        if square := self.queries is None and step >= count:
            first, tilings = 0, iter([recipe.tiling(everything, None)])
        else:
            queries = self._taken(np.arange(start, len(self)))
            first, tilings = start, _in_bands(recipe.tiling(queries, everything), step)
        for tiling in tilings:
            chosen = np.sort(np.concatenate([block.indices for block in tiling.rows]))
            matrix, tiles = np.zeros((len(chosen), count)), tiling.tiles()
            wanted = chosen[chosen + first >= start] + first
            shares = np.diff(np.arange(len(tiles) + 1) * len(wanted) // max(1, len(tiles)))
            with contextlib.closing(solve_tiles(recipe, tiling, tiles, None)) as solved:
                for (tile, parts), share in zip(solved, shares.tolist(), strict=True):
                    rows = np.searchsorted(chosen, tile.rows.indices)
                    matrix[np.ix_(rows, tile.columns.indices)] = parts["value"]
                    if square:
                        matrix[np.ix_(tile.columns.indices, rows)] = parts["value"].T
                    bar.update(share)
            yield from zip(wanted.tolist(), matrix[len(chosen) - len(wanted) :], strict=True)


def _in_bands(tiling: Tiling, most_rows: int) -> Iterator[Tiling]:
    """Parts of it with all the columns, and at most that many rows."""
    blocks: list[Block] = []
    for block in tiling.rows:
        for at in range(0, len(block.indices), most_rows):
            own = np.arange(len(block.indices))[at : at + most_rows]
            blocks.append(Block(len(blocks), block.indices[own], block.colouring.take(own)))
    for start, stop in runs(np.array([len(block.indices) for block in blocks]), most_rows):
        yield Tiling(blocks[start:stop], tiling.columns)


def _ranked(indices: np.ndarray, distances: np.ndarray, k: int | None) -> tuple[np.ndarray, ...]:
    """Nearest first. The least distance left ties with all that are within rounding of it."""
    order = np.argsort(distances)
    indices, distances = indices[order], distances[order]
    openers, opener = [], -np.inf
    for distance in distances.tolist():
        opener = opener if distance <= tie_limit(opener) else distance
        openers.append(opener)
    order = np.lexsort((indices, np.array(openers)))[:k]
    return indices[order], distances[order]
