"""Raw graphs as `Graph`s."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable

import numpy as np

from jaxdidm._graph.codes import Codes, Features
from jaxdidm._graph.foreign import from_listed_edges
from jaxdidm._graph.graph import Graph
from jaxdidm.io._raw import RawGraph

# Checking small graphs one at a time would take most of the time of reading them.
_GROUP_SIZE = 256


def build(
    raws: list[RawGraph],
    features_of: Callable[[RawGraph], Features],
    edge_features_of: Callable[[RawGraph], np.ndarray] | None,
) -> list[Graph]:
    graphs: list[Graph] = []
    for start in range(0, len(raws), _GROUP_SIZE):
        group = raws[start : start + _GROUP_SIZE]
        features = [features_of(raw) for raw in group]
        arrays = [own.ones if isinstance(own, Codes) else own for own in features]
        on_edges = [edge_features_of(raw) for raw in group] if edge_features_of else None
        built = None
        if all(map(_is_plain, group)):
            # It fails on two features for one edge, which the slower way takes or names.
            with contextlib.suppress(ValueError):
                built = _from_union(group, arrays, on_edges)
        built = built or list(map(_single, group, arrays, on_edges or itertools.repeat(None)))
        if isinstance(features[0], Codes):
            built = [
                dataclasses.replace(g, _features=x) for g, x in zip(built, features, strict=True)
            ]
        graphs += built
    return graphs


def degrees(raw: RawGraph) -> np.ndarray:
    """Row sums of the adjacency matrix, where a neighbour counts as often as its node weight."""
    edges = raw.edges if raw.directed else np.concatenate([raw.edges, raw.edges[:, ::-1]])
    _, distinct = np.unique(edges[:, 0] * raw.num_nodes + edges[:, 1], return_index=True)
    senders, receivers = edges[distinct].T
    weights = np.ones(len(distinct))
    if raw.edge_weights is not None:
        weights *= np.tile(raw.edge_weights, 2)[distinct]
    if raw.node_weights is not None:
        weights *= raw.node_weights[receivers]
    return np.bincount(senders, weights, minlength=raw.num_nodes)


def _is_plain(raw: RawGraph) -> bool:
    return not raw.directed and raw.edge_weights is None and raw.node_weights is None


def _single(raw: RawGraph, features: np.ndarray, edge_features: np.ndarray | None) -> Graph:
    """The two directions of a TU edge may have their own features, such as opposite vectors."""
    edges, rows = raw.edges, np.arange(len(raw.edges))
    if not raw.directed and edge_features is not None:
        one_way = ~np.isin(edges @ [1, raw.num_nodes], edges @ [raw.num_nodes, 1])
        edges, rows = np.concatenate([edges, edges[one_way, ::-1]]), np.append(rows, rows[one_way])
    try:
        return from_listed_edges(
            edges,
            features,
            np.ones(len(rows)) if raw.edge_weights is None else raw.edge_weights[rows],
            node_weights=raw.node_weights,
            edge_features=None if edge_features is None else edge_features[rows],
            undirected=not raw.directed and edge_features is None,
        )
    except ValueError as error:
        raise ValueError(f"{raw.place}: {error}") from None


def _from_union(
    raws: list[RawGraph], features: list[np.ndarray], on_edges: list[np.ndarray] | None
) -> list[Graph]:
    """Build the disjoint union and cut it apart; its entries are sorted by sender."""
    starts = np.cumsum([0, *(raw.num_nodes for raw in raws)]).tolist()
    edges = [raw.edges + start for raw, start in zip(raws, starts, strict=False)]
    union = Graph.from_edges(
        np.concatenate(edges),
        np.concatenate(features),
        edge_features=np.concatenate(on_edges) if on_edges else None,
    )
    cuts = np.searchsorted(union._senders, starts)
    counts = np.bincount(union._senders, minlength=union.num_nodes)
    graphs = []
    for index, max_degree in enumerate(np.maximum.reduceat(counts, starts[:-1]).tolist()):
        nodes, entries = slice(*starts[index : index + 2]), slice(*cuts[index : index + 2])
        graphs.append(
            dataclasses.replace(
                union,
                _features=union._features[nodes],
                _node_weights=union._node_weights[nodes],
                _edge_weights=union._edge_weights[entries],
                _senders=union._senders[entries] - nodes.start,
                _receivers=union._receivers[entries] - nodes.start,
                _edge_features=union._edge_features[entries] if on_edges else None,
                _max_degree=max_degree,
            )
        )
    return graphs
