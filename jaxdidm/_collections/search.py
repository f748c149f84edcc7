"""Exact searches of a collection: the k nearest graphs, and all graphs within a radius."""

import contextlib
import dataclasses
from collections.abc import Generator, Iterable

import numpy as np

from jaxdidm import _memory
from jaxdidm._arrays import whole_number
from jaxdidm._cascade.solve import chosen_solver
from jaxdidm._collections.inputs import listed_sides, progress_bar
from jaxdidm._collections.ladder import Ladder, tie_limit
from jaxdidm._collections.tiles import require_budget, table_sizes
from jaxdidm._colours.colouring import colour, pack
from jaxdidm._graph.graph import Graph, GraphLike
from jaxdidm._metrics.base import Metric
from jaxdidm._metrics.didm import DEFAULT_METRIC
from jaxdidm._settings import checked_number
from jaxdidm._solvers.exact.solver import Exact

# A query's tables against this many nodes stay in the processor's cache.
_MOST_NODES = 32_768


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


def nearest(
    queries: Iterable[GraphLike] | GraphLike,
    graphs: Iterable[GraphLike] | GraphLike | None = None,
    *,
    k: int,
    metric: Metric = DEFAULT_METRIC,
    solver: Exact | None = None,
    memory_budget: int | str = "1GiB",
    progress: bool | None = None,
) -> Neighbours:
    """The k nearest of `graphs` to each query, as the full matrix would give them.

    Distances at smaller depths are lower bounds, which rule out most graphs cheaply. A distance
    within `1e-12 + 1e-10 * d` of a smaller one, d, ties with it, and the lower index goes first.

    Args:
        queries: a list or a stack of graphs.
        graphs: the collection to search. None means, for each query, the other queries.
        k: how many neighbours.
        metric: which distance.
        solver: `Exact(threads=...)`. None means `Exact()`, on a machine with a GPU too.
        memory_budget: working memory, in bytes or as text such as `"500MB"`. The graphs and their
            colours come on top of it.
        progress: whether to show a bar on standard error. None means on a terminal only.

    Example:
        >>> import jaxdidm as jd
        >>> points = [jd.Graph.from_edges([], features=[x]) for x in (0.0, 5.0, 1.0, 7.0)]
        >>> found = jd.nearest([jd.Graph.from_edges([], features=[4.0])], points, k=2)
        >>> found.indices, found.distances
        (array([[1, 2]]), array([[1., 3.]]))
    """
    k = whole_number(k, "k", 1)
    search = _Search.checked(queries, graphs, metric, solver, memory_budget, progress)
    count, choices = len(search.queries), search.choices
    if count and k > choices:
        among = "other graph" if graphs is None else "graph"
        raise ValueError(
            f"k is {k:,}, but each query has {choices:,} {among}{'s' * (choices != 1)} to search"
        )
    _memory.require_host(16 * count * k, f"a result of {count:,} x {k:,} neighbours")
    result = Neighbours(indices=np.zeros((count, k), np.int64), distances=np.zeros((count, k)))
    with contextlib.closing(search.found(k, np.inf)) as found:
        for query, (indices, distances) in found:
            result.indices[query], result.distances[query] = indices, distances
    return result


def within(
    queries: Iterable[GraphLike] | GraphLike,
    graphs: Iterable[GraphLike] | GraphLike | None = None,
    *,
    radius: float,
    metric: Metric = DEFAULT_METRIC,
    solver: Exact | None = None,
    memory_budget: int | str = "1GiB",
    progress: bool | None = None,
) -> Matches:
    """Every pair of a query and a graph at most `radius` apart, as the full matrix would give them.

    A distance that ties with the radius counts, so a radius of 0 finds the duplicates.

    Args:
        queries: a list or a stack of graphs.
        graphs: the collection to search. None means, for each query, the other queries; each pair
            is then listed in both orders.
        radius: the largest distance.
        metric, solver, memory_budget, progress: as for `nearest`.

    Example:
        >>> import jaxdidm as jd
        >>> points = [jd.Graph.from_edges([], features=[x]) for x in (0.0, 5.0, 1.0, 7.0)]
        >>> found = jd.within(points, radius=1.5)
        >>> found.queries, found.indices, found.distances
        (array([0, 2]), array([2, 0]), array([1., 1.]))
    """
    radius = checked_number(radius, "radius")
    search = _Search.checked(queries, graphs, metric, solver, memory_budget, progress)
    count = len(search.queries)
    indices, distances = [np.zeros(0, np.int64)] * (count + 1), [np.zeros(0)] * (count + 1)
    pairs = 0
    with contextlib.closing(search.found(None, radius)) as found:
        for query, (indices[query], distances[query]) in found:
            pairs += len(indices[query])
            _memory.require_host(_memory.MATCH_BYTES * pairs, f"the {pairs:,} pairs found so far")
    return Matches(
        queries=np.repeat(np.arange(count + 1), [len(own) for own in indices]),
        indices=np.concatenate(indices),
        distances=np.concatenate(distances),
    )


_Found = tuple[np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True)
class _Search:
    queries: list[Graph]
    graphs: list[Graph] | None
    metric: Metric
    solver: Exact
    budget: int
    progress: bool | None

    @classmethod
    def checked(
        cls,
        queries: Iterable[GraphLike] | GraphLike,
        graphs: Iterable[GraphLike] | GraphLike | None,
        metric: Metric,
        solver: Exact | None,
        memory_budget: int | str,
        progress: bool | None,
    ) -> "_Search":
        exact = chosen_solver(metric, Exact() if solver is None else solver)
        if not isinstance(exact, Exact):
            raise ValueError("searches use the exact solver: Sinkhorn's bounds cannot rank graphs")
        budget = _memory.parse_size(memory_budget, "memory_budget")
        sides = listed_sides(metric, exact, queries=queries, graphs=graphs)
        return cls(*sides, metric._validated(), exact._validated(), budget, progress)

    @property
    def choices(self) -> int:
        """How many graphs each query meets."""
        return len(self.queries) - 1 if self.graphs is None else len(self.graphs)

    def found(self, k: int | None, radius: float) -> Generator[tuple[int, _Found], None, None]:
        """Each query's number with its ranked graphs and distances, as they finish."""
        if not self.queries or not self.choices:
            return
        metric, alone = self.metric, self.graphs is None
        queries = graphs = colour(pack(self.queries, metric, "queries[{}]"), metric)
        if self.graphs is not None:
            graphs = colour(pack(self.graphs, metric, "graphs[{}]"), metric)
        rows = table_sizes(queries)
        columns = rows if alone else table_sizes(graphs)
        entry_bytes = _memory.TABLE_BYTES["exact"]
        # The first rung meets a query with itself too.
        largest = require_budget(rows, columns, entry_bytes, self.budget)
        outer, inner = self.solver._workers().shared_out(len(rows), self.budget // largest)
        most_rows = self.budget / (outer.threads * entry_bytes * int(rows.max()))
        shares = np.maximum(columns / most_rows, graphs.nodes.widths / _MOST_NODES)
        ladder = Ladder(metric, queries, graphs, shares)

        def search(query: int) -> _Found:
            return _ranked(*ladder.search(query, k, radius, alone, inner), k)

        with (
            progress_bar(self.progress, len(rows), "query") as bar,
            contextlib.closing(outer.each(search, range(len(rows)))) as results,
        ):
            for result in results:
                bar.update()
                yield result


def _ranked(indices: np.ndarray, distances: np.ndarray, k: int | None) -> _Found:
    """Nearest first. The least distance left ties with all that are within rounding of it."""
    order = np.argsort(distances)
    indices, distances = indices[order], distances[order]
    openers, opener = [], -np.inf
    for distance in distances.tolist():
        opener = opener if distance <= tie_limit(opener) else distance
        openers.append(opener)
    order = np.lexsort((indices, np.array(openers)))[:k]
    return indices[order], distances[order]
