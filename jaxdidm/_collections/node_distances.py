"""`node_distances`: chosen rows and columns of the last cost matrix."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from jaxdidm import _memory
from jaxdidm._arrays import is_traced
from jaxdidm._cascade.on_colours import ExactColours, in_range
from jaxdidm._cascade.recurrence import levels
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
    if all(len(side.places) for side in sides):
        _fill(result, sides[0], sides[1], metric, budget)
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


def _fill(result: np.ndarray, rows: _Nodes, columns: _Nodes, metric: Metric, budget: int) -> None:
    """Each level is cut by itself, since the one below has far more nodes and may not fit."""
    if (needed := _bytes((rows, columns))) > budget:
        # Halves share the nodes that both reach, so take the cut that repeats the least work.
        cuts = [[(half, columns) for half in rows.halves()], [(rows, x) for x in columns.halves()]]
        if not any(cuts):
            raise ValueError(
                f"two nodes' neighbourhoods need {_memory.format_size(needed)}, and "
                f"{_memory.format_size(budget)} of the memory budget is left for them; raise it"
            )
        for pair in min(filter(None, cuts), key=lambda cut: sum(map(_bytes, cut))):
            _fill(result, *pair, metric, budget)
        return
    cost = _table(rows.colouring, columns.colouring, metric, budget)
    # In steps, since nodes may far outnumber their colours.
    step = 1 + budget // (_memory.TABLE_BYTES["exact"] * len(columns.places))
    for start in range(0, len(rows.places), step):
        own = slice(start, start + step)
        block = cost[np.ix_(rows.colours[own], columns.colours)]
        result[np.ix_(rows.places[own], columns.places)] = block


def _table(rows: Colouring, columns: Colouring, metric: Metric, budget: int) -> np.ndarray:
    """The costs between their last colours."""
    depth = len(rows.parents)
    step = ExactColours(metric, _last_step(rows), _last_step(columns), Exact()._workers())
    finished = metric.final_cost if depth == metric.depth else lambda cost: cost
    if not depth:
        return finished(metric.level_weight(0) * step.feature_cost())
    below = [side.at_depth(depth - 1) for side in (rows, columns)]
    first, second = (_Nodes.among(x, *[np.arange(x.num_colours)] * 2) for x in below)
    before = np.empty((len(first.places), len(second.places)))
    _fill(before, first, second, metric, budget - before.nbytes)
    features = step.feature_cost() if metric.rule().adds_to == "first" else np.zeros((1, 1))
    _, next_level, weights = levels(metric, features, step)
    with np.errstate(over="ignore"):
        return finished(in_range(next_level(before, 1, weights[depth - 1])))


def _last_step(colouring: Colouring) -> Colouring:
    """One round, from the level before the last."""
    depth = len(colouring.parents)
    if depth < 2:
        return colouring
    return dataclasses.replace(
        colouring,
        features=colouring.features[colouring.ancestors(0, depth - 1)],
        parents=colouring.parents[-1:],
        neighbourhoods=colouring.neighbourhoods[-1:],
        arrivals=colouring.arrivals[-1:],
    )


def _bytes(pair: tuple[_Nodes, _Nodes]) -> int:
    sizes = (_last_step(side.colouring).table_size for side in pair)
    return _memory.TABLE_BYTES["exact"] * math.prod(sizes)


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
