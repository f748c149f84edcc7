"""The cut norm of the difference between two step graphon-signals."""

import dataclasses
import itertools
import math

import numpy as np

from jaxdidm import _memory
from jaxdidm._arrays import is_traced
from jaxdidm._graph.foreign import as_graph
from jaxdidm._graph.graph import Graph
from jaxdidm._graph.padding import bare, require_same_columns
from jaxdidm.graphons import _cut_search as search
from jaxdidm.graphons._blocks import BlockModel
from jaxdidm.graphons._graphon import Graphon

_EXACT_PIECES = 20
_MOST_SUBSETS = math.factorial(8) * 2**8  # over all the orders that `cut_distance_bound` tries
_SAME_PLACE = 1e-12  # ends of blocks that differ only by rounding


@dataclasses.dataclass(frozen=True, kw_only=True)
class CutNorm:
    """Bounds on a cut norm, up to rounding. They are equal if `exact`.

    `lower` is the value of a cut that was found, and `upper` is proved.
    """

    lower: float
    upper: float
    exact: bool


def cut_norm(first: Graph | BlockModel, second: Graph | BlockModel) -> CutNorm:
    """The cut norm of `(W - V, f - g)`, which bounds the cut distance from above.

    It is the largest `|integral of W - V over S x T|` plus the largest Euclidean norm of the
    integral of `f - g` over S, for sets S and T. Each graph's nodes lie on [0, 1] in their order,
    with widths in proportion to their weights. The result is exact when the two partitions
    together cut [0, 1] into at most 20 pieces; beyond, time is cubic in the pieces.

    Args:
        first, second: concrete graphs or block models, of any sizes.

    Example:
        >>> import jaxdidm as jd
        >>> cliques = jd.graphons.BlockModel([[1, 0], [0, 1]])
        >>> jd.graphons.cut_norm(cliques, jd.graphons.ErdosRenyi(0.5))
        CutNorm(lower=0.125, upper=0.125, exact=True)

    Reference:
        Rauchwerger, Jegelka and Levie, *Generalization, Expressivity, and Universality of Graph
        Neural Networks on Attributed Graphs*, Definitions 34 to 37.
    """
    widths, *sides = _common_pieces(first, second)
    _memory.require_host(64 * len(widths) ** 2, f"the cut norm of {len(widths):,} pieces")
    (kernel, signal), (other_kernel, other_signal) = (_on_pieces(*side) for side in sides)
    kernel = (kernel - other_kernel) * np.outer(widths, widths)
    signal = (signal - other_signal) * widths[:, None]
    if len(widths) <= _EXACT_PIECES:
        value = float(search.exact(kernel, signal))
        return CutNorm(lower=value, upper=value, exact=True)
    lower, upper = np.add(search.kernel_bounds(kernel), search.signal_bounds(signal)).tolist()
    if upper <= lower * (1 + 1e-12):
        return CutNorm(lower=lower, upper=lower, exact=True)
    return CutNorm(lower=lower, upper=upper, exact=False)


def cut_distance_bound(first: Graph | BlockModel, second: Graph | BlockModel) -> float:
    """The least `cut_norm` over the permutations of equally wide blocks of `second`.

    It bounds the cut distance from above, and may pass it, since that can also split blocks. The
    blocks are the pieces into which the two partitions together cut [0, 1]. Every permutation is
    tried, so more work than 8 equal pieces need is refused.

    Args:
        first, second: as for `cut_norm`.

    Example:
        >>> import jaxdidm as jd
        >>> first = jd.graphons.BlockModel([[1, 0], [0, 0]])
        >>> second = jd.graphons.BlockModel([[0, 0], [0, 1]])
        >>> jd.graphons.cut_norm(first, second).upper, jd.graphons.cut_distance_bound(first, second)
        (0.25, 0.0)
    """
    widths, *sides = _common_pieces(first, second)
    by_width = np.argsort(widths)
    groups = np.split(by_width, 1 + np.flatnonzero(np.diff(widths[by_width]) > _SAME_PLACE))
    if len(widths) > _EXACT_PIECES or (
        math.prod(math.factorial(len(group)) for group in groups) * 2 ** len(widths) > _MOST_SUBSETS
    ):
        raise ValueError(
            f"{len(widths):,} pieces, {max(map(len, groups)):,} of them equally wide, are too many "
            "to try every permutation; cut_norm bounds the cut distance at any size"
        )
    (kernel, signal), (other_kernel, other_signal) = (_on_pieces(*side) for side in sides)
    choices = itertools.product(*map(itertools.permutations, groups))
    orders = np.array([sum(choice, ()) for choice in choices])[:, np.argsort(by_width)]
    least = math.inf
    for batch in np.array_split(orders, 1 + len(orders) // 64):
        kernels = kernel - other_kernel[batch[:, :, None], batch[:, None, :]]
        signals = signal - other_signal[batch]
        norms = search.exact(kernels * np.outer(widths, widths), signals * widths[:, None])
        least = min(least, float(norms.min()))
    return least


def _common_pieces(
    first: Graph | BlockModel, second: Graph | BlockModel
) -> tuple[np.ndarray, tuple[Graph, np.ndarray], tuple[Graph, np.ndarray]]:
    """The pieces' widths; and each graph, with its node on each piece."""
    graphs = _concrete(first, "first"), _concrete(second, "second")
    require_same_columns(*graphs, "the first", "the second")
    ends = [np.cumsum(graph.node_weights) for graph in graphs]
    ends = [places / places[-1] for places in ends]
    cuts = np.sort(np.concatenate([[0.0], *ends]))
    cuts = cuts[np.append(True, np.diff(cuts) > _SAME_PLACE)]
    nodes = [np.searchsorted(places, (cuts[:-1] + cuts[1:]) / 2) for places in ends]
    return np.diff(cuts), (graphs[0], nodes[0]), (graphs[1], nodes[1])


def _concrete(graph: Graph | Graphon, name: str) -> Graph:
    if isinstance(graph, BlockModel):
        graph = graph.to_graph()
    elif isinstance(graph, Graphon):
        raise ValueError(f"{name} is not a step function; pass its to_graph(resolution)")
    graph = as_graph(graph, edge_features=False)
    if is_traced(graph):
        raise ValueError(f"{name} must be concrete: the cut norm does not run under jit or grad")
    return bare(graph)


def _on_pieces(graph: Graph, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return graph.to_dense()[np.ix_(nodes, nodes)], graph.features[nodes]
