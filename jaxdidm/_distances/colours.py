"""Weisfeiler-Leman colours of many graphs at once.

A node's colour at a level holds its previous colour and its neighbourhood measure over previous
colours. Costs depend on colours alone, so each pair of colours is solved once.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxdidm._distances.metrics.base import Metric
from jaxdidm._graph.graph import Graph
from jaxdidm._graph.padding import bare
from jaxdidm._transport.exact import without_zeros
from jaxdidm._transport.problem import Ragged


@dataclasses.dataclass(frozen=True)
class Colouring:
    """Some graphs, reduced to their colours. Entry `l - 1` of each list describes level l."""

    features: np.ndarray  # of each colour of level 0
    parents: list[np.ndarray]  # each colour's colour at the level before
    neighbourhoods: list[Ragged]  # each colour's measure over the level before
    nodes: Ragged  # each graph's nodes in order: their last colours and their masses
    graphs: Ragged  # the same, with nodes of one colour merged
    has_blank: bool  # if so, it has colour 0 at every level

    @property
    def num_colours(self) -> int:
        """At the last level, which has the most."""
        return len(self.parents[-1]) if self.parents else len(self.features)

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
        for level in reversed(range(len(self.parents))):
            measures = self.neighbourhoods[level].take(used)
            used, level_parents = np.unique(self.parents[level][used], return_inverse=True)
            parents.insert(0, level_parents)
            neighbourhoods.insert(0, _renumbered(measures, used))
        return Colouring(
            self.features[used], parents, neighbourhoods, nodes, graphs, self.has_blank
        )


def prepared(graph: Graph, metric: Metric, name: str) -> Graph:
    """A concrete graph made `bare` and checked for this metric, with errors that name it."""
    try:
        graph = bare(graph)
        if metric._needs_undirected and not _is_undirected(graph):
            raise ValueError(f"{type(metric).__name__} needs a symmetric adjacency matrix")
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return graph if metric._reads_features else graph.replace(features=np.zeros(graph.num_nodes))


def colour(graphs: Sequence[Graph], metric: Metric) -> Colouring:
    """Refine `prepared` graphs together, for as many rounds as the metric's depth."""
    from jaxdidm._distances.refinement import merge_by_colour, split_colours

    features, neighbourhoods, nodes = disjoint_union(graphs, metric)
    colours, first_nodes = feature_colours(features)
    distinct_features, parents, measures = features[first_nodes], [], []
    for _ in range(metric.depth):
        merged = Ragged(*merge_by_colour(neighbourhoods, colours))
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
    )


def disjoint_union(graphs: Sequence[Graph], metric: Metric) -> tuple[np.ndarray, Ragged, Ragged]:
    """The features and neighbourhoods of all nodes, and each graph as a measure on its nodes."""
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
    # Summing in order of size makes a merged mass independent of the order of the nodes.
    order = np.lexsort((masses, senders))
    widths, sizes = np.bincount(senders, minlength=start), [graph.num_nodes for graph in graphs]
    neighbourhoods = Ragged.from_widths(widths, receivers[order], masses[order])
    nodes = Ragged.from_widths(sizes, np.arange(blanks, start), np.concatenate(node_masses))
    if not (np.isfinite(masses).all() and np.isfinite(nodes.masses).all()):
        raise ValueError("the weights are too large: their products overflow float64")
    return np.concatenate(features), without_zeros(neighbourhoods), nodes


def feature_colours(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows as they first appear; return the numbers and each one's first row."""
    canonical = np.ascontiguousarray(features + 0.0)  # -0.0 has other bytes than 0.0
    as_bytes = canonical.view(np.dtype((np.void, canonical[0].nbytes)))[:, 0]
    _, first_rows, colours = np.unique(as_bytes, return_index=True, return_inverse=True)
    order = np.argsort(first_rows)
    return np.argsort(order)[colours], first_rows[order]


def _renumbered(measures: Ragged, used: np.ndarray) -> Ragged:
    return measures._replace(points=np.searchsorted(used, measures.points))


def _is_undirected(graph: Graph) -> bool:
    mirror = np.lexsort((graph._senders, graph._receivers))
    return (
        np.array_equal(graph._senders, graph._receivers[mirror])
        and np.array_equal(graph._receivers, graph._senders[mirror])
        and np.allclose(graph._edge_weights, graph._edge_weights[mirror], rtol=1e-6, atol=0)
    )
