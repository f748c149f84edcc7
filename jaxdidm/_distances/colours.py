"""Weisfeiler-Leman colours of many graphs at once.

A node's colour at a level holds its previous colour and its neighbourhood measure over previous
colours. Costs depend on colours alone, so each pair of colours is solved once.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxdidm._distances.metrics.base import Metric
from jaxdidm._graph.graph import Graph
from jaxdidm._graph.padding import bare, with_edge_features
from jaxdidm._transport.exact import without_zeros
from jaxdidm._transport.problem import Ragged


class Arrivals(NamedTuple):
    """The distinct ways to reach a neighbour: its colour, and the features of the edge to it."""

    colours: np.ndarray
    features: np.ndarray
    real: bool = True  # False for the one stand-in of graphs without edges


@dataclasses.dataclass(frozen=True)
class Colouring:
    """Some graphs, reduced to their colours. Entry `l - 1` of each list describes level l."""

    features: np.ndarray  # of each colour of level 0
    parents: list[np.ndarray]  # each colour's colour at the level before
    neighbourhoods: list[Ragged]  # each colour's measure over the level before
    nodes: Ragged  # each graph's nodes in order: their last colours and their masses
    graphs: Ragged  # the same, with nodes of one colour merged
    has_blank: bool  # if so, it has colour 0 at every level
    # If edge features count, the neighbourhoods are measures over these and not over colours.
    arrivals: list[Arrivals]

    @property
    def num_colours(self) -> int:
        """At the last level, which has the most."""
        return len(self.parents[-1]) if self.parents else len(self.features)

    @property
    def table_size(self) -> int:
        """The most rows in one of its cost tables."""
        return max([self.num_colours, *(len(level.colours) for level in self.arrivals)])

    def ancestors(self, source: int, level: int) -> np.ndarray:
        """For each colour of `level`, its colour at the earlier level `source`."""
        colours = self.parents[level - 1]
        for earlier in range(level - 1, source, -1):
            colours = self.parents[earlier - 1][colours]
        return colours

    def take(self, chosen: np.ndarray) -> "Colouring":
        """The chosen graphs, with only the colours that they have."""
        nodes, graphs = self.nodes.take(chosen), self.graphs.take(chosen)
        used = np.unique(np.append(nodes.points, 0) if self.has_blank else nodes.points)
        nodes, graphs = _renumbered(nodes, used), _renumbered(graphs, used)
        parents: list[np.ndarray] = []
        neighbourhoods: list[Ragged] = []
        arrivals: list[Arrivals] = []
        for level in reversed(range(len(self.parents))):
            measures = self.neighbourhoods[level].take(used)
            used, level_parents = np.unique(self.parents[level][used], return_inverse=True)
            parents.insert(0, level_parents)
            points = used
            if self.arrivals:
                points = np.unique(measures.points)
                colours, features = (part[points] for part in self.arrivals[level][:2])
                arrivals.insert(0, _at_least_one(np.searchsorted(used, colours), features))
            neighbourhoods.insert(0, _renumbered(measures, points))
        return Colouring(
            self.features[used], parents, neighbourhoods, nodes, graphs, self.has_blank, arrivals
        )


def prepared(graph: Graph, metric: Metric, name: str) -> Graph:
    """A concrete graph made `bare` and checked for this metric, with errors that name it."""
    try:
        graph = bare(without_unread(graph, metric))
        if metric._reads_edges() and graph._edge_features is None and len(graph._senders):
            raise ValueError("it has no edge features; build or read it with edge_features")
        if metric._needs_undirected and not _is_undirected(graph):
            raise ValueError(f"{type(metric).__name__} needs a symmetric adjacency matrix")
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return graph if metric._reads_features else graph.replace(features=np.zeros(graph.num_nodes))


def without_unread(graph: Graph, metric: Metric) -> Graph:
    """The graph without edge features that the metric would not read."""
    if metric._reads_edges() or graph._edge_features is None:
        return graph
    return dataclasses.replace(graph, _edge_features=None)


def colour(graphs: Sequence[Graph], metric: Metric) -> Colouring:
    """Refine `prepared` graphs together, for as many rounds as the metric's depth."""
    from jaxdidm._distances.refinement import merge_by_colour, split_colours

    edge_kinds, kind_features, arrivals = None, np.zeros((1, 1)), []
    if metric._reads_edges():
        graphs = with_edge_features(list(graphs), [f"graph {k}" for k in range(len(graphs))])
        edge_features = np.concatenate([graph._edge_features for graph in graphs])
        edge_kinds, first_edges = feature_colours(edge_features)
        kind_features = edge_features[first_edges]
    features, neighbourhoods, nodes = disjoint_union(graphs, metric, edge_kinds)
    colours, first_nodes = feature_colours(features)
    distinct_features, parents, measures = features[first_nodes], [], []
    for _ in range(metric.depth):
        if edge_kinds is None:
            merged = Ragged(*merge_by_colour(neighbourhoods, colours))
        else:
            kinds, ends = np.divmod(neighbourhoods.points, len(colours))
            keys, numbers = np.unique(kinds * len(colours) + colours[ends], return_inverse=True)
            kinds, end_colours = np.divmod(keys, len(colours))
            arrivals.append(_at_least_one(end_colours, kind_features[kinds]))
            entries = neighbourhoods._replace(points=np.arange(len(numbers)))
            merged = Ragged(*merge_by_colour(entries, numbers))
        refined, first_nodes = split_colours(colours, merged)
        parents.append(colours[first_nodes])
        measures.append(merged.take(first_nodes))
        colours = refined
    return Colouring(
        features=distinct_features,
        parents=parents,
        neighbourhoods=measures,
        nodes=nodes._replace(points=colours[nodes.points]),
        graphs=Ragged(*merge_by_colour(without_zeros(nodes), colours)),
        has_blank=metric._needs_blank,
        arrivals=arrivals,
    )


def disjoint_union(
    graphs: Sequence[Graph], metric: Metric, edge_kinds: np.ndarray | None = None
) -> tuple[np.ndarray, Ragged, Ragged]:
    """The features and neighbourhoods of all nodes, and each graph as a measure on its nodes.

    With a kind for each edge, a neighbourhood's points are `kind * nodes + neighbour`.
    """
    blanks = int(metric._needs_blank)
    features = [np.zeros((blanks, graphs[0].features.shape[1]))]
    entries, node_masses, start = [], [], blanks
    with np.errstate(over="ignore", invalid="ignore"):
        for graph in graphs:
            senders, receivers = graph._senders, graph._receivers
            masses = graph._edge_weights * graph.node_weights[receivers]
            degrees = np.bincount(senders, masses, graph.num_nodes).astype(np.float64)
            scale, nodes, stay = metric._weigh(graph.node_weights, degrees)
            entries.append((senders + start, receivers + start, masses * scale[senders]))
            if stay is not None:
                own = np.arange(graph.num_nodes) + start
                entries.append((own, own, stay))
            features.append(graph.features)
            node_masses.append(nodes)
            start += graph.num_nodes
    senders, receivers, masses = (np.concatenate(part) for part in zip(*entries, strict=True))
    if edge_kinds is not None:
        receivers = receivers + edge_kinds * start
    # Summing in order of size makes a merged mass independent of the order of the nodes.
    order = np.lexsort((masses, senders))
    widths, sizes = np.bincount(senders, minlength=start), [graph.num_nodes for graph in graphs]
    neighbourhoods = Ragged.from_widths(widths, receivers[order], masses[order])
    nodes = Ragged.from_widths(sizes, np.arange(blanks, start), np.concatenate(node_masses))
    if not (np.isfinite(masses).all() and np.isfinite(nodes.masses).all()):
        raise ValueError("the weights are too large: their products overflow float64")
    return np.concatenate(features), without_zeros(neighbourhoods), nodes


def feature_colours(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows as they first appear; return the numbers and their first rows."""
    canonical = np.ascontiguousarray(features + 0.0)  # -0.0 has other bytes than 0.0
    as_bytes = canonical.view(np.dtype((np.void, canonical.shape[1] * canonical.itemsize)))[:, 0]
    _, first_rows, colours = np.unique(as_bytes, return_index=True, return_inverse=True)
    order = np.argsort(first_rows)
    return np.argsort(order)[colours], first_rows[order]


def _at_least_one(colours: np.ndarray, features: np.ndarray) -> Arrivals:
    """Graphs without edges still need a cost table that is not empty."""
    if len(colours):
        return Arrivals(colours, features)
    return Arrivals(np.zeros(1, np.int64), np.zeros((1, features.shape[1])), real=False)


def _renumbered(measures: Ragged, used: np.ndarray) -> Ragged:
    return measures._replace(points=np.searchsorted(used, measures.points))


def _is_undirected(graph: Graph) -> bool:
    mirror = np.lexsort((graph._senders, graph._receivers))
    return (
        np.array_equal(graph._senders, graph._receivers[mirror])
        and np.array_equal(graph._receivers, graph._senders[mirror])
        and np.allclose(graph._edge_weights, graph._edge_weights[mirror], rtol=1e-6, atol=0)
    )
