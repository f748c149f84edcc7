"""`Index`, and the searches that make one for a single call."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jaxdidm import _memory
from jaxdidm._arrays import whole_number
from jaxdidm._cascade.solve import chosen_solver
from jaxdidm._collections import index_files
from jaxdidm._collections.index_files import Contents, Stamp
from jaxdidm._collections.inputs import listed_sides
from jaxdidm._collections.origin import Origin, aligned
from jaxdidm._collections.search import Matches, Neighbours, Search
from jaxdidm._colours.colouring import Colouring, colour, pack
from jaxdidm._colours.histograms import Histograms
from jaxdidm._graph.graph import Graph, GraphLike
from jaxdidm._metrics.base import Metric
from jaxdidm._metrics.didm import DEFAULT_METRIC
from jaxdidm._settings import checked_number
from jaxdidm._solvers.exact.solver import Exact

Graphs = Iterable[GraphLike] | GraphLike


class Index:
    """A set of graphs, coloured once, for exact searches. It keeps their colours, not the graphs.

    Give it a `Dataset`, and it remembers how the features were made. Later `Dataset`s are then
    matched to it label by label, and may hold labels that it lacks.

    Args:
        graphs: a list, a stack or a `Dataset`.
        metric: which distance.
        names: one for each graph. None means a `Dataset`'s names, or else the positions as text.

    Example:
        >>> import jaxdidm as jd
        >>> points = [jd.Graph.from_edges([], features=[x]) for x in (0.0, 5.0, 1.0)]
        >>> index = jd.Index(points, names=["a", "b", "c"])
        >>> found = index.nearest([jd.Graph.from_edges([], features=[4.0])], k=2)
        >>> [index.names[at] for at in found.indices[0]], found.distances
        (['b', 'c'], array([[1., 3.]]))
    """

    def __init__(
        self,
        graphs: Graphs = (),
        *,
        metric: Metric = DEFAULT_METRIC,
        names: Iterable[str] | None = None,
    ) -> None:
        listed_sides(metric, chosen_solver(metric, Exact()), graphs=[], others=None)
        self._contents = Contents(metric._validated())
        self._stamp: Stamp | None = None
        self.add(graphs, names=names)

    def __len__(self) -> int:
        return len(self._contents.graphs or ())

    def __repr__(self) -> str:
        return f"Index({len(self):,} graph{'s' * (len(self) != 1)}, {self.metric!r})"

    @property
    def metric(self) -> Metric:
        """The distance that it searches by."""
        return self._contents.metric

    @property
    def names(self) -> list[str]:
        """Each graph's name, in the order of their positions."""
        return self._contents.names

    @property
    def features(self) -> str | None:
        """The `features` to read queries with, or None if it was not made from a `Dataset`."""
        return self._contents.origin.features if self._contents.origin else None

    def add(self, graphs: Graphs, *, names: Iterable[str] | None = None) -> None:
        """Put more graphs at the end. It copies the index, so add many at a time.

        Args:
            graphs, names: as for a new index.
        """
        self._add(graphs, names, "graphs")

    def nearest(
        self,
        queries: Graphs | None = None,
        *,
        k: int,
        solver: Exact | None = None,
        memory_budget: int | str = "1GiB",
        progress: bool | None = None,
    ) -> Neighbours:
        """The k nearest graphs to each query.

        Args:
            queries: a list, a stack or a `Dataset`. None means each graph, against the others.
            k, solver, memory_budget, progress: as for `jaxdidm.nearest`.
        """
        k = whole_number(k, "k", 1)
        count, search = self._search(queries, solver, memory_budget, progress)
        choices = len(self) - (queries is None)
        if count and k > choices:
            among = "other " * (queries is None) + "graph" + "s" * (choices != 1)
            raise ValueError(f"k is {k:,}, but each query has {choices:,} {among} to search")
        if search is None:
            return Neighbours(indices=np.zeros((0, k), np.int64), distances=np.zeros((0, k)))
        return search.nearest(k)

    def within(
        self,
        queries: Graphs | None = None,
        *,
        radius: float,
        solver: Exact | None = None,
        memory_budget: int | str = "1GiB",
        progress: bool | None = None,
    ) -> Matches:
        """Every pair of a query and a graph at most `radius` apart.

        Args:
            queries: as for `nearest`.
            radius, solver, memory_budget, progress: as for `jaxdidm.within`.
        """
        radius = checked_number(radius, "radius")
        _, search = self._search(queries, solver, memory_budget, progress)
        if search is None:
            none = np.zeros(0, np.int64)
            return Matches(queries=none, indices=none, distances=np.zeros(0))
        return search.within(radius)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write it to a new or empty folder, or in place of the index there, in one step.

        If this index came from that folder, and another has been saved there since, it refuses.
        """
        self._stamp = index_files.save(self._contents, folder, self._stamp)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *, metric: Metric | None = None) -> "Index":
        """Open a saved index. Its arrays are checked, and mapped into memory.

        Args:
            folder: where it was saved.
            metric: needed only if it holds a function or a class of your own, which is not saved.
                It must be the same metric.
        """
        index = cls(metric=DEFAULT_METRIC if metric is None else metric)
        index._contents, index._stamp = index_files.load(folder, metric and index.metric)
        return index

    def _add(self, graphs: Graphs, names: Iterable[str] | None, argument: str) -> None:
        colouring, origin = self._coloured(graphs, argument), Origin.of(graphs)
        count = colouring.graphs.size if colouring else 0
        if names is None:
            names = map(str, vars(graphs)["names"] if origin else len(self) + np.arange(count))
        if isinstance(names, str):
            raise ValueError(
                f"names must be a list with one name for each graph; got {names!r:.40}"
            )
        if len(names := list(map(str, names))) != count:
            raise ValueError(f"there are {len(names):,} names for {count:,} graphs")
        if colouring is not None:
            self._extend([Histograms.of(colouring)], names, origin)

    def _extend(self, parts: Sequence[Histograms], names: list[str], origin: Origin | None) -> None:
        """The parts have the same feature columns, those of `origin`."""
        old, new = self._contents, Histograms.joined(parts) if len(parts) > 1 else parts[0]
        if old.graphs is not None:
            origin, graphs, terms = self._beside(new.terms, origin, "the new graphs")
            new = Histograms.joined([graphs, dataclasses.replace(new, terms=terms)])
        self._contents = Contents(old.metric, new, origin, old.names + names)

    def _beside(
        self, colouring: Colouring, origin: Origin | None, what: str
    ) -> tuple[Origin | None, Histograms, Colouring]:
        """Its own graphs and others, with the same feature columns."""
        graphs = self._contents.graphs
        assert graphs is not None
        sides = (graphs.terms, self._contents.origin), (colouring, origin)
        origin, terms, colouring = aligned(self.metric, *sides, what)
        graphs = graphs if terms is graphs.terms else dataclasses.replace(graphs, terms=terms)
        return origin, graphs, colouring

    def _coloured(self, graphs: Graphs, argument: str) -> Colouring | None:
        listed, _ = listed_sides(self.metric, None, **{argument: graphs, "": None})
        return colour(pack(listed, self.metric, argument + "[{}]"), self.metric) if listed else None

    def _exact(self, solver: Exact | None) -> Exact:
        exact = chosen_solver(self.metric, Exact() if solver is None else solver)
        if not isinstance(exact, Exact):
            raise ValueError("searches use the exact solver: Sinkhorn's bounds cannot rank graphs")
        return exact

    def _search(
        self, queries: Graphs | None, solver: Exact | None, budget: int | str, progress: bool | None
    ) -> tuple[int, Search | None]:
        """The number of queries, and the search unless it would meet no pair."""
        settings = self._exact(solver)._validated(), _memory.parse_size(budget, "memory_budget")
        own, graphs = None, self._contents.graphs
        if queries is not None:
            if (own := self._coloured(queries, "queries")) is None:
                return 0, None
            if graphs is None:
                return own.graphs.size, None
            _, graphs, own = self._beside(own, Origin.of(queries), "the queries")
        elif graphs is None or len(graphs) == 1:
            return len(self), None
        search = Search(graphs, own, self.metric, *settings, progress)
        return len(search), search


def nearest(
    queries: Graphs,
    graphs: Graphs | None = None,
    *,
    k: int,
    metric: Metric = DEFAULT_METRIC,
    solver: Exact | None = None,
    memory_budget: int | str = "1GiB",
    progress: bool | None = None,
) -> Neighbours:
    """The k nearest of `graphs` to each query, as the full matrix would give them.

    Lower bounds rule out most graphs cheaply. A distance within `1e-12 + 1e-10 * d` of a smaller
    one, d, ties with it, and the lower index goes first. To search a set again, keep an `Index`.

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
    index, own = _indexed(queries, graphs, metric, solver)
    return index.nearest(own, k=k, solver=solver, memory_budget=memory_budget, progress=progress)


def within(
    queries: Graphs,
    graphs: Graphs | None = None,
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
    index, own = _indexed(queries, graphs, metric, solver)
    return index.within(
        own, radius=radius, solver=solver, memory_budget=memory_budget, progress=progress
    )


def _indexed(
    queries: Any, graphs: Any, metric: Metric, solver: Exact | None
) -> tuple[Index, list[Graph] | None]:
    index = Index(metric=metric)
    queries, graphs = listed_sides(metric, index._exact(solver), queries=queries, graphs=graphs)
    if graphs is None:
        index._add(queries, None, "queries")
        return index, None
    index._add(graphs, None, "graphs")
    return index, queries
