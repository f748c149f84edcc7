"""Node features that message passing cannot compute: short cycles and returning walks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from jaxdidm._graph.graph import Graph
from jaxdidm._graph.padding import bare

COLUMNS = ("triangles", "squares", *(f"return_{steps}" for steps in range(2, 7)))

# Up to this size, or from this share of entries, dense products are faster than sparse ones.
_MOST_DENSE_NODES = 128
_LEAST_DENSE_SHARE = 0.1
# Walks are followed from as many nodes at a time as reach this many others in all.
_BLOCK_ENTRIES = 2**20
# Sums depend on the order of the nodes in their last bits, and equal nodes must share a colour.
# Multiples of this step are exact in float32 too.
_STEP = 2.0**-24
# A difference of two sums that is below this share of them is a rounding error.
_CANCELLED = 1e-12

_Matrix = Any  # a NumPy array or a SciPy sparse one


def appended(graph: Graph) -> Graph:
    return graph.replace(features=np.hstack([graph.features, structure_columns(graph)]))


def structure_columns(graph: Graph) -> np.ndarray:
    """A concrete graph's `[nodes, len(COLUMNS)]` values, from 0 to 1. Padding gets zeros."""
    stripped = bare(graph)
    size, weights = stripped.num_nodes, stripped.node_weights
    ends = stripped._senders, stripped._receivers
    # No column depends on the unit of the edge weights, and in this one they cannot overflow.
    entries = stripped._edge_weights / stripped._edge_weights.max(initial=0)
    is_dense = size <= _MOST_DENSE_NODES or len(entries) >= _LEAST_DENSE_SHARE * size**2

    def matrix(values: np.ndarray) -> _Matrix:
        if not is_dense:
            return sparse.csr_array((values, ends), (size, size))
        dense = np.zeros((size, size))
        dense[ends] = values
        return dense

    reach = np.full(size, size) if is_dense else _reach(matrix(np.ones(len(entries))))
    loopless, heaviest = entries * (ends[0] != ends[1]), np.zeros(size)
    np.maximum.at(heaviest, ends[1], loopless)
    masses = entries * weights[ends[1]]
    steps = _share(masses, np.bincount(ends[0], masses, size)[ends[0]])
    with np.errstate(over="ignore", invalid="ignore"):
        closing = np.concatenate(list(_closing_weights(matrix(loopless), weights, reach)))
    if not np.isfinite(closing).all():
        raise ValueError("the node weights are too large: their products overflow float64")
    # A walk that comes back to a node of weight 2 is as likely to be on the other copy.
    returns = np.concatenate(list(_returns(matrix(steps), reach))) / np.maximum(weights, 1)[:, None]
    # The root lifts the small chances of long walks to the scale of the other columns.
    values = np.hstack([_share(closing, heaviest[:, None]), np.sqrt(returns)])
    columns = np.zeros((graph.num_nodes, len(COLUMNS)))
    columns[np.asarray(graph.node_weights) > 0] = np.round(values.clip(0, 1) / _STEP) * _STEP
    return columns


def _closing_weights(edges: _Matrix, weights: np.ndarray, reach: np.ndarray) -> Iterator[Any]:
    """The mean weight of the edge back to x, over paths x-y-z and over paths x-y-z-w.

    A path weighs the product of its edges and nodes. It is a walk that visits no node twice, so
    the walks that do are subtracted: each visit uses up one copy of a node.
    """
    copy, back = np.minimum(weights, 1), _transposed(edges)
    there_and_back = edges * back
    degrees, round_trips = edges @ weights, there_and_back @ weights
    for rows in _blocks(reach):
        first = edges[rows] * weights
        second = first @ edges * weights
        z_is_x = copy[rows] * round_trips[rows]
        triangles = (second * back[rows]).sum(axis=1)
        # Each pair of terms: all walks with w = y, less those that have z = x as well.
        w_is_y = first @ (copy * round_trips) - copy[rows] * ((first * there_and_back[rows]) @ copy)
        trips = there_and_back[rows] * weights
        closed_w_is_y = trips @ (copy * round_trips) - copy[rows] * (
            (trips * there_and_back[rows]) @ copy
        )
        squares = _less(
            (second @ edges * back[rows]) @ weights, z_is_x * round_trips[rows] + closed_w_is_y
        )
        short_paths = _less(second.sum(axis=1), z_is_x)
        long_paths = _less(
            second @ degrees, z_is_x * degrees[rows] + w_is_y + copy[rows] * triangles
        )
        yield np.column_stack([_share(triangles, short_paths), _share(squares, long_paths)])


def _returns(walk: _Matrix, reach: np.ndarray) -> Iterator[np.ndarray]:
    """The diagonals of the powers 2 to 6, each from two halves of at most three steps."""
    back = _transposed(walk)
    for rows in _blocks(reach):
        out, home = [walk[rows]], [back[rows]]
        for _ in range(2):
            out.append(out[-1] @ walk)
            home.append(home[-1] @ back)
        halves = [out[(steps - 1) // 2] * home[steps // 2 - 1] for steps in range(2, 7)]
        yield np.column_stack([product.sum(axis=1) for product in halves])


def _reach(joined: _Matrix) -> np.ndarray:
    """For each node, a bound on how many others are within three steps, either way."""
    either, counts = joined + joined.T, np.ones(joined.shape[0])
    either.data[:] = 1
    for _ in range(3):
        counts = np.minimum(1 + either @ counts, len(counts))
    return counts


def _blocks(reach: np.ndarray) -> list[slice]:
    numbers = np.cumsum(reach) // _BLOCK_ENTRIES
    starts = [0, *(1 + np.flatnonzero(numbers[1:] != numbers[:-1])).tolist()]
    return [slice(*ends) for ends in zip(starts, [*starts[1:], len(reach)], strict=True)]


def _transposed(matrix: _Matrix) -> _Matrix:
    return matrix.T if isinstance(matrix, np.ndarray) else matrix.T.tocsr()


def _less(total: np.ndarray, part: np.ndarray) -> np.ndarray:
    return (total - part) * (total - part > _CANCELLED * total)


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.zeros(part.shape), where=whole != 0)
