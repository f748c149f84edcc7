"""Features that let the distance see past the 1-WL test."""

from jaxdidm._arrays import is_traced
from jaxdidm._graph.foreign import as_graph
from jaxdidm._graph.graph import Graph, GraphLike
from jaxdidm._graph.structure import appended


def with_structure(graph: GraphLike) -> Graph:
    """The graph with seven more feature columns, which see cycles of up to six nodes.

    Each is from 0 to 1, and depends neither on the order of the nodes nor on the unit of the edge
    weights. After the graph's own columns come:

    - triangles and squares: the share of the paths of two, and of three, edges from the node that
      one more edge closes into a cycle. A closing edge counts by its weight, over that of the
      heaviest edge into the node. Loops are left out.
    - for 2 to 6 steps, the square root of the probability that a random walk is back at the node.

    Example:
        >>> import jaxdidm as jd
        >>> hexagon = jd.Graph.from_edges([(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (5, 0)])
        >>> triangles = jd.Graph.from_edges([(0, 1), (1, 2), (2, 0), (3, 4), (4, 5), (5, 3)])
        >>> jd.refinement.with_structure(triangles).features[0].round(2)
        array([1.  , 1.  , 0.  , 0.71, 0.5 , 0.61, 0.56, 0.59])
        >>> jd.refinement.distinguishes(*map(jd.refinement.with_structure, (hexagon, triangles)))
        True
    """
    graph = as_graph(graph)
    if is_traced(graph):
        raise ValueError("the graph is traced; call with_structure outside jit, vmap and grad")
    return appended(graph)
