"""The 1-WL test, on the colours that `DIDM(normalize=1)` shares its problems by."""

from collections.abc import Iterable, Iterator

import numpy as np

from jaxdidm._arrays import is_traced, whole_number
from jaxdidm._distances.colours import disjoint_union, feature_colours, prepared
from jaxdidm._distances.metrics.didm import DIDM
from jaxdidm._graph.foreign import as_graph, as_graphs, is_foreign
from jaxdidm._graph.graph import Graph
from jaxdidm._graph.padding import as_list, require_same_columns
from jaxdidm._transport.problem import Ragged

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
    graphs = [_concrete(g, "the first graph"), _concrete(h, "the second graph")]
    return len(_groups(graphs, depth)) == 2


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
    return _groups(_concrete_list(graphs), depth)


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
    graphs = _concrete_list(graphs)
    return sum(1 for _ in _colourings(graphs)) - 1 if graphs else 0


def _concrete(graph: Graph, name: str) -> Graph:
    if is_traced(graph):
        raise ValueError(f"{name} is traced; the 1-WL test runs outside jit, vmap and grad")
    return prepared(graph, _COUNTING, name)


def _concrete_list(graphs: Iterable[Graph] | Graph) -> list[Graph]:
    listed = as_list(graphs, edge_features=False)
    return [_concrete(graph, f"graphs[{index}]") for index, graph in enumerate(listed)]


def _colourings(graphs: list[Graph]) -> Iterator[np.ndarray]:
    """The colours of all nodes at the start, and after each round that splits one."""
    from jaxdidm._distances.refinement import merge_by_colour, split_colours

    features, neighbourhoods, _ = disjoint_union(graphs, _COUNTING)
    colours, first_nodes = feature_colours(features)
    count = 0
    while len(first_nodes) > count:
        yield colours
        count = len(first_nodes)
        merged = Ragged(*merge_by_colour(neighbourhoods, colours))
        colours, first_nodes = split_colours(colours, merged)


def _groups(graphs: list[Graph], depth: int | None) -> list[list[int]]:
    from jaxdidm._distances.refinement import merge_by_colour, split_colours

    if depth is not None:
        depth = whole_number(depth, "depth", 0)
    if not graphs:
        return []
    nodes, group = _node_counts(graphs), np.zeros(len(graphs), np.int64)
    for rounds, colours in enumerate(_colourings(graphs)):
        group, first_graphs = split_colours(group, Ragged(*merge_by_colour(nodes, colours)))
        if rounds == depth or len(first_graphs) == len(graphs):
            break
    members: list[list[int]] = [[] for _ in first_graphs]
    for index, number in enumerate(group):
        members[number].append(index)
    return members


def _node_counts(graphs: list[Graph]) -> Ragged:
    """Each graph's node weights as they stand; DIDM's shares would hide the graph's size."""
    sizes = [graph.num_nodes for graph in graphs]
    weights = np.concatenate([graph.node_weights for graph in graphs])
    # Summing in order of size makes a colour's total independent of the order of the nodes.
    order = np.lexsort((weights, np.repeat(np.arange(len(graphs)), sizes)))
    return Ragged.from_widths(sizes, order, weights[order])
