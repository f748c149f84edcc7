"""`node_distances`: chosen rows and columns of the last cost matrix."""

from typing import Any, NamedTuple

import numpy as np

from jaxdidm import _memory
from jaxdidm._arrays import is_traced
from jaxdidm._cascade.on_colours import ExactColours
from jaxdidm._cascade.solve import NAMES, checked_pair, chosen_solver
from jaxdidm._colours.colouring import Colouring, colour, pack
from jaxdidm._graph.graph import GraphLike
from jaxdidm._metrics.base import Metric
from jaxdidm._metrics.didm import DEFAULT_METRIC
from jaxdidm._solvers.exact.solver import Exact
from jaxdidm._solvers.problem import Ragged


def node_distances(
    g: GraphLike,
    h: GraphLike | None = None,
    *,
    rows: Any = None,
    columns: Any = None,
    metric: Metric = DEFAULT_METRIC,
    memory_budget: int | str = "1GiB",
) -> np.ndarray:
    """`solve(g, h).node_distances[rows][:, columns]`, exactly, without the rest of the matrix.

    It reads only the nodes within `metric.depth` steps of the chosen ones.

    Args:
        g, h: the graphs. None for `h` compares the nodes of `g` with one another.
        rows, columns: positions of nodes in `g` and in `h`, as a list, a slice or a mask. None
            means all. A networkx graph's nodes are in the order of `list(g)`.
        metric: which distance. In a large network, `DIDM(normalize=1)` or `"degree"` lets the
            neighbours count, whose masses the default divides by the number of nodes.
        memory_budget: working memory, beside the graphs and the result.

    Example:
        >>> import jaxdidm as jd
        >>> path = jd.Graph.from_edges([(0, 1), (1, 2), (2, 3)])
        >>> jd.node_distances(path, rows=[0], metric=jd.DIDM(depth=1, normalize=1))
        array([[0., 1., 1., 0.]])
    """
    workers = Exact()._workers()
    chosen_solver(metric, Exact())
    budget = _memory.parse_size(memory_budget, "memory_budget")
    graphs = checked_pair(g, g if h is None else h, metric)
    if is_traced(graphs, metric):
        raise ValueError("node_distances runs on the host; under jit or vmap, use solve")
    metric = metric._validated()
    chosen = _positions(rows, graphs[0].num_nodes, "rows")
    chosen_columns = _positions(columns, graphs[1].num_nodes, "columns")
    shape = len(chosen), len(chosen_columns)
    _memory.require_host(8 * shape[0] * shape[1], f"a result of {shape[0]:,} x {shape[1]:,} nodes")
    colouring, sides = None, []
    for graph, nodes, name in zip(graphs, (chosen, chosen_columns), NAMES, strict=True):
        if colouring is None or h is not None:
            colouring = colour(pack([graph], metric, name), metric)
        real = np.asarray(graph.node_weights) > 0
        places = np.flatnonzero(real[nodes])  # padding is at distance 0, as in `solve`
        colours = colouring.nodes.points[(np.cumsum(real) - 1)[nodes[places]]]
        sides.append(_Nodes.among(colouring, colours, places))
    result = np.zeros(shape)
    waiting = [(sides[0], sides[1])] if all(len(side.places) for side in sides) else []
    while waiting:
        first, second = pair = waiting.pop()
        if _bytes(pair) <= budget:
            cost = ExactColours(metric, first.colouring, second.colouring, workers).node_costs()
            _fill(result, cost, first, second, budget)
            continue
        # Halves share the nodes that both reach, so take the cut that repeats the least work.
        cuts = [[(half, second) for half in first.halves()], [(first, x) for x in second.halves()]]
        if not any(cuts):
            raise ValueError(
                f"the neighbourhoods of nodes {chosen[first.places[0]]} and "
                f"{chosen_columns[second.places[0]]} need {_memory.format_size(_bytes(pair))}, "
                f"over the memory budget of {_memory.format_size(budget)}; raise it, or lower the "
                "depth"
            )
        waiting += min(filter(None, cuts), key=lambda cut: sum(map(_bytes, cut)))
    return result


class _Nodes(NamedTuple):
    colouring: Colouring  # one measure on these nodes, with the colours that they reach
    places: np.ndarray  # their rows or columns in the result

    @classmethod
    def among(cls, colouring: Colouring, colours: np.ndarray, places: np.ndarray) -> "_Nodes":
        nodes = Ragged.from_widths([len(colours)], colours, np.ones(len(colours)))
        return cls(colouring.of(nodes, nodes), places)

    @property
    def colours(self) -> np.ndarray:
        return self.colouring.nodes.points

    def halves(self) -> list["_Nodes"]:
        """By colour, so that nodes of one colour stay together. Those alone have no halves."""
        low = self.colours <= (self.colours.min() + self.colours.max()) // 2
        parts = () if low.all() else (low, ~low)
        return [self.among(self.colouring, self.colours[x], self.places[x]) for x in parts]


def _bytes(pair: tuple[_Nodes, _Nodes]) -> int:
    return (
        _memory.TABLE_BYTES["exact"] * pair[0].colouring.table_size * pair[1].colouring.table_size
    )


def _fill(result: np.ndarray, cost: np.ndarray, rows: _Nodes, columns: _Nodes, budget: int) -> None:
    """In steps, since nodes may far outnumber their colours."""
    step = 1 + budget // (_memory.TABLE_BYTES["exact"] * len(columns.places))
    for start in range(0, len(rows.places), step):
        own = slice(start, start + step)
        block = cost[np.ix_(rows.colours[own], columns.colours)]
        result[np.ix_(rows.places[own], columns.places)] = block


def _positions(given: Any, count: int, name: str) -> np.ndarray:
    if given is None or isinstance(given, slice):
        return np.arange(count)[given or slice(None)]
    chosen = np.atleast_1d(given)
    if chosen.dtype == bool and chosen.shape == (count,):
        return np.flatnonzero(chosen)
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
        raise ValueError(
            f"{name} must be positions of nodes, a slice, or a mask of {count:,}; got {given!r:.60}"
        )
    if len(outside := chosen[(chosen < -count) | (chosen >= count)]):
        raise ValueError(f"{name} holds {outside[0]}, but the graph has {count:,} nodes")
    return chosen.astype(np.int64) % count
