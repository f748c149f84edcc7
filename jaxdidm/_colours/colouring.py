"""Weisfeiler-Leman colours of many graphs at once.

A node's colour at a level holds its previous colour and its neighbourhood measure over previous
colours. Costs depend on colours alone, so each pair of colours is solved once.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxdidm._graph import codes
from jaxdidm._graph.collection import Collection, distinct_rows, runs
from jaxdidm._graph.graph import Graph
from jaxdidm._memory import EDGE_BYTES
from jaxdidm._metrics.base import Metric, refuse_stay_with_edges
from jaxdidm._solvers.problem import Ragged
from jaxdidm._solvers.sinkhorn.tuning import is_dense

# Bytes for colouring one piece: smaller ones would be all overhead, and larger ones sort slower.
_LEAST_PIECE, _MOST_PIECE = 2**20, 2**26


class Arrivals(NamedTuple):
    """The distinct ways to reach a neighbour: its colour, and the features of the edge to it."""

    colours: np.ndarray
    features: np.ndarray
    real: bool = True  # False for the one stand-in of graphs without edges


@dataclasses.dataclass(frozen=True)
class Colouring:
    """Some graphs, reduced to their colours. Entry `l - 1` of each list describes level l."""

    features: codes.Features  # of each colour of level 0
    parents: list[np.ndarray]  # each colour's colour at the level before
    neighbourhoods: list[Ragged]  # each colour's measure over the level before
    nodes: Ragged  # each graph's nodes in order: their last colours and their masses
    graphs: Ragged  # the same, with nodes of one colour merged
    has_blank: bool  # if so, it has colour 0 at every level
    # If edge features count, the neighbourhoods are measures over these and not over colours.
    arrivals: list[Arrivals]

    @property
    def num_colours(self) -> int:
        """At the last level."""
        return len(self.parents[-1]) if self.parents else len(self.features)

    @property
    def table_size(self) -> int:
        """The most rows in one of its cost tables."""
        return max(map(len, [self.features, *self.parents, *(x.colours for x in self.arrivals)]))

    def dense_graphs(self) -> np.ndarray:
        """For each graph, whether Sinkhorn's shared kernel gains more than shared colours do."""
        if not self.neighbourhoods or self.arrivals:
            return np.zeros(self.graphs.size, bool)
        widths, graphs = self.neighbourhoods[-1].widths[self.graphs.points], self.graphs
        return is_dense(graphs.widths, np.add.reduceat(widths, graphs.offsets[:-1]) / graphs.widths)

    def ancestors(self, source: int, level: int) -> np.ndarray:
        """For each colour of `level`, its colour at the earlier level `source`."""
        colours = self.parents[level - 1]
        for earlier in range(level - 1, source, -1):
            colours = self.parents[earlier - 1][colours]
        return colours

    def take(self, chosen: np.ndarray) -> "Colouring":
        """The chosen graphs, with only the colours that they have."""
        return self.of(self.nodes.take(chosen), self.graphs.take(chosen))

    def of(self, nodes: Ragged, graphs: Ragged) -> "Colouring":
        """Other measures on the last colours, with only the colours that their costs depend on."""
        blank = np.zeros(int(self.has_blank), np.int64)
        used, numbers = _in_use(self.num_colours, nodes.points, blank)
        nodes, graphs = (own._replace(points=numbers[own.points]) for own in (nodes, graphs))
        counts = [len(self.features), *map(len, self.parents)]
        parents: list[np.ndarray] = []
        neighbourhoods: list[Ragged] = []
        arrivals: list[Arrivals] = []
        for level in reversed(range(len(self.parents))):
            measures, before = self.neighbourhoods[level].take(used), self.parents[level][used]
            reached = measures.points
            if self.arrivals:
                ways, points = _in_use(len(self.arrivals[level].colours), reached)
                reached, features = (part[ways] for part in self.arrivals[level][:2])
            used, numbers = _in_use(counts[level], before, reached)
            parents.insert(0, numbers[before])
            if self.arrivals:
                arrivals.insert(0, _at_least_one(numbers[reached], features))
            renumbered = (points if self.arrivals else numbers)[measures.points]
            neighbourhoods.insert(0, measures._replace(points=renumbered))
        return Colouring(
            self.features[used], parents, neighbourhoods, nodes, graphs, self.has_blank, arrivals
        )

    def at_depth(self, depth: int) -> "Colouring":
        """The colouring as it stood after fewer rounds."""
        if depth == len(self.parents):
            return self
        ancestors = self.ancestors(depth, len(self.parents))
        return dataclasses.replace(
            self,
            parents=self.parents[:depth],
            neighbourhoods=self.neighbourhoods[:depth],
            arrivals=self.arrivals[:depth],
            nodes=self.nodes._replace(points=ancestors[self.nodes.points]),
            graphs=merged(self.nodes.without_zeros(), ancestors),
        )


def pack(graphs: Sequence[Graph], metric: Metric, name: str) -> Collection:
    """What the metric reads of the graphs, checked for it."""
    rule = metric.rule()
    return Collection.pack(
        graphs,
        name,
        features=rule.features,
        edge_features=rule.edge_features,
        undirected_for=type(metric).__name__ if rule.undirected else None,
    )


def colour(graphs: Collection, metric: Metric, budget: float = math.inf) -> Colouring:
    """Refine the graphs together, for as many rounds as the metric's depth.

    It takes as many graphs at a time as the budget allows, which does not change the result.
    """
    loads = EDGE_BYTES * (np.diff(graphs.edge_offsets) + np.diff(graphs.offsets))
    spans = list(runs(loads, max(_LEAST_PIECE, min(budget, _MOST_PIECE))))
    if len(spans) == 1:
        return _refined(graphs, metric)
    return join([_refined(graphs.part(*span), metric) for span in spans])


def join(parts: Sequence[Colouring]) -> Colouring:
    """One colouring of all the parts' graphs. The first part's colours keep their numbers."""
    features = codes.joined([part.features for part in parts])
    numbers, firsts = distinct_rows(features)
    maps = _by_part(numbers, [len(part.features) for part in parts])
    parents, levels, arrivals = [], [], []
    for level in range(len(parts[0].parents)):
        points = maps
        if parts[0].arrivals:
            joint, points = _joined_arrivals([part.arrivals[level] for part in parts], maps)
            arrivals.append(joint)
        own = _end_to_end([part.neighbourhoods[level] for part in parts], points)
        before = np.concatenate(
            [m[part.parents[level]] for m, part in zip(maps, parts, strict=True)]
        )
        own = merged(own, np.arange(own.points.max(initial=0) + 1))
        numbers, first_colours = split(own, before)
        parents.append(before[first_colours])
        levels.append(own.take(first_colours))
        maps = _by_part(numbers, [len(part.parents[level]) for part in parts])
    nodes = _end_to_end([part.nodes for part in parts], maps)
    graphs = merged(_end_to_end([part.graphs for part in parts], maps), np.arange(len(numbers)))
    return Colouring(features[firsts], parents, levels, nodes, graphs, parts[0].has_blank, arrivals)


def _by_part(numbers: np.ndarray, counts: list[int]) -> list[np.ndarray]:
    return np.split(numbers, np.cumsum(counts)[:-1])


def _end_to_end(families: list[Ragged], maps: list[np.ndarray]) -> Ragged:
    return Ragged.from_widths(
        np.concatenate([own.widths for own in families]),
        np.concatenate([new[own.points] for own, new in zip(families, maps, strict=True)]),
        np.concatenate([own.masses for own in families]),
    )


def _joined_arrivals(
    parts: list[Arrivals], maps: list[np.ndarray]
) -> tuple[Arrivals, list[np.ndarray]]:
    real = [(own, new) for own, new in zip(parts, maps, strict=True) if own.real]
    if not real:
        return parts[0], maps
    if len(widths := {own.features.shape[1] for own, _ in real}) > 1:
        raise ValueError(f"edge feature widths differ: {sorted(widths)}")
    rows = np.vstack([np.column_stack([new[own.colours], own.features]) for own, new in real])
    numbers, firsts = distinct_rows(rows)
    joint = Arrivals(rows[firsts, 0].astype(np.int64), rows[firsts, 1:])
    return joint, _by_part(numbers, [len(own.colours) * own.real for own in parts])


def _refined(graphs: Collection, metric: Metric) -> Colouring:
    rule, edge_kinds, arrivals = metric.rule(), None, []
    if rule.edge_features:
        edge_kinds, first_edges = distinct_rows(graphs.union._edge_features)
        kind_features = graphs.union._edge_features[first_edges]
    neighbourhoods, nodes = measures(graphs, metric, edge_kinds)
    unused = len(graphs.features) - len(graphs.used_features())
    colours = np.append(0, graphs.rows) if rule._blank else graphs.rows - unused
    parents, levels = [], []
    for _ in range(metric.depth):
        if edge_kinds is None:
            own = merged(neighbourhoods, colours)
        else:
            kinds, ends = np.divmod(neighbourhoods.points, len(colours))
            keys, numbers = np.unique(kinds * len(colours) + colours[ends], return_inverse=True)
            kinds, end_colours = np.divmod(keys, len(colours))
            arrivals.append(_at_least_one(end_colours, kind_features[kinds]))
            own = merged(neighbourhoods._replace(points=np.arange(len(numbers))), numbers)
        refined, first_nodes = split(own, colours)
        parents.append(colours[first_nodes])
        levels.append(own.take(first_nodes))
        colours = refined
    return Colouring(
        features=graphs.features if rule._blank else graphs.used_features(),
        parents=parents,
        neighbourhoods=levels,
        nodes=nodes._replace(points=colours[nodes.points]),
        graphs=merged(nodes.without_zeros(), colours),
        has_blank=rule._blank,
        arrivals=arrivals,
    )


def measures(
    graphs: Collection, metric: Metric, edge_kinds: np.ndarray | None = None
) -> tuple[Ragged, Ragged]:
    """Each node's neighbourhood, and each graph as a measure on its nodes. A blank comes first.

    With a kind for each edge, a neighbourhood's points are `kind * nodes + neighbour`.
    """
    union, blanks, sizes = graphs.union, int(metric.rule()._blank), np.diff(graphs.offsets)
    senders, receivers, weights = union._senders, union._receivers, union.node_weights

    def graph_totals(values: np.ndarray) -> np.ndarray:
        return np.repeat(np.add.reduceat(values, graphs.offsets[:-1]), sizes)

    with np.errstate(over="ignore", invalid="ignore"):
        masses = union._edge_weights * weights[receivers]
        degrees = np.bincount(senders, masses, len(weights)).astype(np.float64)
        # A checkpoint's tiles depend on these bits, and `reduceat` adds in another order.
        size = np.repeat([own.sum() for own in np.split(weights, graphs.offsets[1:-1])], sizes)
        scale, stay = metric.neighbourhoods(degrees, size)
        masses, nodes = masses * scale[senders], metric.node_masses(weights, degrees)
        nodes = nodes + (graph_totals(nodes) == 0) * weights
        nodes = nodes if blanks else nodes / graph_totals(nodes)
    count, points = len(weights) + blanks, receivers.astype(np.int64) + blanks
    if edge_kinds is not None:
        points += edge_kinds * count
    if stay is not None:
        refuse_stay_with_edges(metric, metric.rule())
        own = np.arange(len(weights))
        senders, points = np.append(senders, own), np.append(points, own + blanks)
        masses = np.append(masses, stay)
    if not (np.isfinite(masses).all() and np.isfinite(nodes).all() and np.isfinite(size).all()):
        raise ValueError("the weights are too large: their products overflow float64")
    if masses.min(initial=0) < 0 or nodes.min() < 0:
        raise ValueError(f"{type(metric).__name__} gives a negative mass")
    # Summing in order of size makes a merged mass independent of the order of the nodes.
    order, widths = np.lexsort((masses, senders)), np.bincount(senders + blanks, minlength=count)
    neighbourhoods = Ragged.from_widths(widths, points[order], masses[order]).without_zeros()
    return neighbourhoods, Ragged.from_widths(sizes, np.arange(blanks, count), nodes)


def merged(measures: Ragged, colours: np.ndarray) -> Ragged:
    """The same measures over their points' colours, each sorted by colour."""
    from jaxdidm._colours.kernels import merge_by_colour

    return Ragged(*merge_by_colour(measures, colours))


def split(measures: Ragged, colours: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct `merged` measures of each colour; return the numbers and their firsts."""
    from jaxdidm._colours.kernels import split_colours

    colours = np.zeros(measures.size, np.int64) if colours is None else colours
    return split_colours(colours, measures)


def _at_least_one(colours: np.ndarray, features: np.ndarray) -> Arrivals:
    """Graphs without edges still need a cost table that is not empty."""
    if len(colours):
        return Arrivals(colours, features)
    return Arrivals(np.zeros(1, np.int64), np.zeros((1, features.shape[1])), real=False)


def _in_use(count: int, *points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of `count` numbers occur, and for each of those its position among them."""
    occurs, positions = np.zeros(count, bool), np.empty(count, np.int64)
    for own in points:
        occurs[own] = True
    used = np.flatnonzero(occurs)
    positions[used] = np.arange(len(used))
    return used, positions
