"""The 1-WL test, on the colours that `DIDM(normalize=1)` shares its problems by."""

from collections.abc import Iterable, Iterator

import numpy as np

from jaxdidm._arrays import whole_number
from jaxdidm._colours.colouring import measures, merged, pack, split
from jaxdidm._graph.collection import Collection
from jaxdidm._graph.foreign import as_graph, as_graphs, is_foreign
from jaxdidm._graph.graph import Graph, any_traced
from jaxdidm._graph.padding import as_list, require_same_columns
from jaxdidm._metrics.didm import DIDM
from jaxdidm._solvers.problem import Ragged

_COUNTING = DIDM(normalize=1.0)


def distinguishes(g: Graph, h: Graph, *, depth: int | None = None) -> bool:
    """Whether the 1-WL test tells two graphs apart. If it does, they are not isomorphic.

    Args:
        g, h: the graphs.
        depth: rounds of refinement. None means as many as change anything.

    Example:
        >>> import jaxdidm as jd
        >>> path = jd.Graph.from_edges([(0, 1), (1, 2), (2, 3), (3, 4)])
        >>> triangle_and_edge = jd.Graph.from_edges([(0, 1), (1, 2), (2, 0), (3, 4)])
        >>> jd.refinement.distinguishes(path, triangle_and_edge, depth=1)
        False
        >>> jd.refinement.distinguishes(path, triangle_and_edge)
        True
    """
    g, h = as_graph(g, edge_features=False), as_graph(h, edge_features=False)
    require_same_columns(g, h, "the first graph", "the second")
    return len(groups([g, h], depth=depth)) == 2


def groups(graphs: Iterable[Graph] | Graph, *, depth: int | None = None) -> list[list[int]]:
    """The indices of the graphs, in groups that the 1-WL test cannot tell apart.

    Every graph is in one group, which may hold no other. Groups are in order of their first index.

    Args:
        graphs: a list or a stack.
        depth: rounds of refinement. None means as many as change anything.

    Example:
        >>> import jaxdidm as jd
        >>> hexagon = jd.Graph.from_edges([(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (5, 0)])
        >>> triangle = jd.Graph.from_edges([(0, 1), (1, 2), (2, 0)])
        >>> two_triangles = jd.Graph.from_edges([(0, 1), (1, 2), (2, 0), (3, 4), (4, 5), (5, 3)])
        >>> jd.refinement.groups([hexagon, triangle, two_triangles])
        [[0, 2], [1]]
    """
    if depth is not None:
        depth = whole_number(depth, "depth", 0)
    packed = _packed(graphs)
    if packed is None:
        return []
    nodes, group = _node_counts(packed), np.zeros(len(packed), np.int64)
    for rounds, colours in enumerate(_colourings(packed)):
        group, first_graphs = split(merged(nodes, colours), group)
        if rounds == depth or len(first_graphs) == len(packed):
            break
    members: list[list[int]] = [[] for _ in first_graphs]
    for index, number in enumerate(group):
        members[number].append(index)
    return members


def rounds_until_stable(graphs: Iterable[Graph] | Graph) -> int:
    """How many rounds of refinement split a colour; no later round does.

    Args:
        graphs: one graph, or a list or a stack of graphs to colour together.

    Example:
        >>> import jaxdidm as jd
        >>> edge = jd.Graph.from_edges([(0, 1)])
        >>> triangle = jd.Graph.from_edges([(0, 1), (1, 2), (2, 0)])
        >>> jd.refinement.rounds_until_stable(triangle)
        0
        >>> jd.refinement.rounds_until_stable([edge, triangle])
        1
    """
    if is_foreign(graphs):
        graphs = as_graphs(graphs, edge_features=False) or [as_graph(graphs, edge_features=False)]
    elif isinstance(graphs, Graph) and graphs.node_weights.ndim == 1:
        graphs = [graphs]
    packed = _packed(graphs)
    return 0 if packed is None else sum(1 for _ in _colourings(packed)) - 1


def _packed(graphs: Iterable[Graph] | Graph) -> Collection | None:
    listed = as_list(graphs, edge_features=False)
    if any_traced(listed):
        raise ValueError("a graph is traced; the 1-WL test runs outside jit, vmap and grad")
    return pack(listed, _COUNTING, "graphs[{}]") if listed else None


def _colourings(graphs: Collection) -> Iterator[np.ndarray]:
    """The colours of all nodes at the start, and after each round that splits one."""
    neighbourhoods, _ = measures(graphs, _COUNTING)
    (firsts, colours), count = np.unique(graphs.rows, return_inverse=True), 0
    while len(firsts) > count:
        yield colours
        count = len(firsts)
        colours, firsts = split(merged(neighbourhoods, colours), colours)


def _node_counts(graphs: Collection) -> Ragged:
    """Each graph's node weights as they stand; DIDM's shares would hide the graph's size."""
    sizes, weights = np.diff(graphs.offsets), graphs.union.node_weights
    # Summing in order of size makes a colour's total independent of the order of the nodes.
    order = np.lexsort((weights, np.repeat(np.arange(len(graphs)), sizes)))
    return Ragged.from_widths(sizes, order, weights[order])
