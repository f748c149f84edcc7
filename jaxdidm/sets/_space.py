"""Graphs under one metric and memory budget: their matrices and their searches."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxdidm import _memory
from jaxdidm._cascade.feature_cost import require_symmetric
from jaxdidm._cascade.solve import chosen_solver
from jaxdidm._collections.index import nearest, within
from jaxdidm._collections.inputs import listed_sides
from jaxdidm._collections.pairwise import pairwise
from jaxdidm._collections.search import Matches, Neighbours
from jaxdidm._collections.tiles import require_budget, table_sizes
from jaxdidm._colours.colouring import colour, pack, split
from jaxdidm._graph.graph import Graph
from jaxdidm._metrics.base import Metric
from jaxdidm._solvers.exact.solver import Exact


class Space:
    """One or two named sets, end to end. Half of the budget solves, and half holds distances.

    Attributes:
        sizes: of each set.
        kinds: for each graph, a number that it shares with those of the same colours. These are at
            distance 0, so a search needs just one; graphs of two kinds may be at 0 too.
        examples: the first graph of each kind.
    """

    def __init__(
        self,
        metric: Metric,
        solver: Exact | None,
        memory_budget: int | str,
        *,
        least: int,
        **sets: Any,
    ) -> None:
        exact = chosen_solver(metric, Exact() if solver is None else solver)
        if not isinstance(exact, Exact):
            raise ValueError("sets use the exact solver: Sinkhorn's bounds cannot rank graphs")
        budget = _memory.parse_size(memory_budget, "memory_budget")
        sides = listed_sides(metric, exact, **(sets if len(sets) == 2 else {**sets, "_": None}))
        named = {name: graphs or [] for name, graphs in zip(sets, sides, strict=False)}
        for name, graphs in named.items():
            if len(graphs) < least:
                needed = f"{least} graph{'s' * (least != 1)}"
                raise ValueError(f"{name} must hold at least {needed}; got {len(graphs)}")
        self.metric, self.solver, self.room = metric._validated(), exact, budget // 2
        self.sizes = [len(graphs) for graphs in named.values()]
        self.graphs = [graph for graphs in named.values() for graph in graphs]
        try:
            packed = pack(self.graphs, self.metric, "graphs[{}]")
        except ValueError:
            for name, graphs in named.items():  # one set at a time, the error names its graph
                pack(graphs, self.metric, name + "[{}]")
            raise
        require_symmetric(self.metric.rule().cost, packed.used_features())
        colouring = colour(packed, self.metric, self.room)
        tables = table_sizes(colouring)
        require_budget(tables, tables, 2 * _memory.TABLE_BYTES["exact"], budget)
        self.kinds, self.examples = split(colouring.graphs)

    @property
    def largest_matrix(self) -> int:
        """The most graphs whose matrix fits."""
        return math.isqrt(self.room // 8)

    def matrix(self, chosen: np.ndarray, progress: bool | None) -> np.ndarray:
        return pairwise(self._take(chosen), progress=progress, **self._options()).value

    def nearest(
        self, among: np.ndarray, k: int, progress: bool | None
    ) -> Callable[[np.ndarray], Neighbours]:
        graphs = self._take(among)
        return lambda queries: nearest(
            self._take(queries), graphs, k=k, progress=progress, **self._options()
        )

    def within(
        self, among: np.ndarray, progress: bool | None
    ) -> Callable[[np.ndarray, float], Matches]:
        graphs = self._take(among)
        return lambda queries, radius: within(
            self._take(queries), graphs, radius=radius, progress=progress, **self._options()
        )

    def _take(self, chosen: np.ndarray) -> list[Graph]:
        return [self.graphs[index] for index in chosen.tolist()]

    def _options(self) -> dict[str, Any]:
        return {"metric": self.metric, "solver": self.solver, "memory_budget": self.room}
