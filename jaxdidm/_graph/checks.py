"""Validation of the arrays that make a graph. Tracers are checked for shape alone."""

from typing import Any

import numpy as np

from jaxdidm._arrays import Array, as_floats, is_traced
from jaxdidm._memory import DENSE_BYTES, require_host


def shaped_features(features: Any, num_nodes: int) -> Array:
    """Features as a `[nodes, columns]` array; none means a constant column."""
    if features is None:
        return np.ones((num_nodes, 1))
    features = as_floats(features, "features")
    if features.ndim not in (1, 2) or 0 in features.shape[1:]:
        raise ValueError(f"features must have shape [nodes, columns]; got {features.shape}")
    if len(features) != num_nodes:
        raise ValueError(f"the graph has {num_nodes} nodes but {len(features)} rows of features")
    return features[:, None] if features.ndim == 1 else features


def shaped_edge_features(edge_features: Any, shape: tuple[int, ...]) -> Array:
    """Edge features with a last axis of columns after `shape`, or None."""
    if edge_features is None:
        return None
    features = as_floats(edge_features, "edge_features")
    if features.shape == shape or features.shape == (0, 0):
        return features.reshape(*shape, 1)
    if features.shape[:-1] != shape or features.shape[-1] == 0:
        wanted = ", ".join(map(str, shape))
        raise ValueError(f"edge_features must have shape [{wanted}, columns]; got {features.shape}")
    return features


def shaped_weights(weights: Any, count: int, name: str) -> Array:
    """One weight for each of `count` nodes or edges; none means all 1."""
    if weights is None:
        return np.ones(count)
    weights = as_floats(weights, name)
    if weights.shape != (count,):
        raise ValueError(f"{name} must have shape ({count},); got {weights.shape}")
    return weights


def shaped_adjacency(adjacency: Any) -> Array:
    if isinstance(adjacency, np.ndarray):
        require_host(DENSE_BYTES * adjacency.size, f"an adjacency of shape {adjacency.shape}")
    adjacency = as_floats(adjacency, "adjacency")
    if adjacency.ndim != 2 or adjacency.shape[0] != adjacency.shape[1]:
        raise ValueError(f"adjacency must be a square matrix; got shape {adjacency.shape}")
    if len(adjacency) == 0:
        raise ValueError("a graph needs at least one node")
    return adjacency


def shaped_edges(edges: Any) -> np.ndarray:
    """Edges as an `[E, 2]` array of non-negative integers."""
    edges = edges if hasattr(edges, "shape") else list(edges)
    if not isinstance(edges, np.ndarray) and is_traced(edges):
        raise ValueError(
            "from_edges needs concrete edges, since they decide array shapes. Build the graph "
            "outside jit or vmap and pass it in, or use Graph.from_dense."
        )
    ends = as_floats(edges, "edges")
    if ends.size == 0:
        return np.zeros((0, 2), np.int64)
    if ends.ndim != 2 or ends.shape[1] != 2:
        hint = "; transpose it" if ends.ndim == 2 and ends.shape[0] == 2 else ""
        raise ValueError(f"edges must have shape [E, 2]; got {ends.shape}{hint}")
    wrong = ~((ends >= 0) & (ends < 2**31) & (ends == np.floor(ends)))
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"edge {row} names node {ends[row, column]:g}; nodes are numbered 0, 1, 2, ..."
        )
    return ends.astype(np.int64)


def usable_weight(weights: Array) -> Array:
    return (weights >= 0) & (weights < np.inf)


def check_numbers(
    features: Array, node_weights: Array, edge_weights: Array, senders: Array, receivers: Array
) -> None:
    """Refuse concrete numbers that are negative weights or not finite. Padding may hold junk."""
    if is_traced(node_weights):
        return
    node_weights = np.asarray(node_weights)
    if not usable_weight(node_weights).all():
        node = np.argmin(usable_weight(node_weights))
        raise ValueError(
            f"node {node} has weight {node_weights[node]}; weights must be finite and not negative"
        )
    real = node_weights > 0
    if not real.any():
        raise ValueError("a graph needs at least one node of positive weight")
    if not is_traced(features):
        wrong = real & ~np.isfinite(np.asarray(features)).all(axis=1)
        if wrong.any():
            raise ValueError(f"the features of node {np.argmax(wrong)} are not finite")
    if not is_traced(edge_weights, senders, receivers):
        edge_weights = np.asarray(edge_weights)
        places = np.nonzero(~usable_weight(edge_weights))
        ends = places if senders is None else (np.asarray(senders)[places], receivers[places])
        for sender, receiver, weight in zip(*ends, edge_weights[places], strict=True):
            if sender < len(real) and real[sender] and real[receiver]:
                raise ValueError(
                    f"edge ({sender}, {receiver}) has weight {weight}; "
                    "weights must be finite and not negative"
                )


def check_edge_features(
    edge_features: Array, node_weights: Array, senders: Array, receivers: Array
) -> None:
    """Refuse concrete edge features that are not finite, except on padding."""
    if edge_features is None or is_traced(edge_features, node_weights, senders, receivers):
        return
    real = np.append(np.asarray(node_weights) > 0, False)
    places = np.nonzero(~np.isfinite(np.asarray(edge_features)).all(axis=-1))
    ends = places if senders is None else (np.asarray(senders)[places], receivers[places])
    for sender, receiver in zip(*ends, strict=True):
        if real[sender] and real[receiver]:
            raise ValueError(f"the features of edge ({sender}, {receiver}) are not finite")
