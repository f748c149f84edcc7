"""How a network reads a graph's edges, where an imported one differs from DIDM."""

import dataclasses
from typing import Literal, NamedTuple

import numpy as np

from jaxdidm._arrays import Array, divide_or_zero, is_traced, namespace
from jaxdidm._graph import device
from jaxdidm._graph.graph import Graph
from jaxdidm._graph.padding import bare


class EdgeReading(NamedTuple):
    """The default is DIDM's: node x sums over row x, with the edge weights as masses."""

    incoming: bool = False  # x sums over column x
    # "none": the layers take no weights. "counted": a mean divides by the number of neighbours.
    weights: Literal["masses", "none", "counted"] = "masses"

    def check(self, graph: Graph, name: str) -> None:
        if self.weights == "none" and not is_traced(graph) and _is_weighted(graph):
            raise ValueError(
                f"{name} has edge weights other than 1, but GINConv and SAGEConv take none; "
                "convert it with edge_weights=False"
            )

    def is_measured(self, graph: Graph) -> Array:
        """Whether DIDM weighs a traced graph's edges as the model does. A concrete one must."""
        if self.weights != "counted":
            return True
        if is_traced(graph):
            weights = device.masked(graph)._edge_weights
            return ((weights == 0) | (weights == 1)).all()
        if _is_weighted(graph):
            raise ValueError(
                "the graph has edge weights other than 1; no distance bounds a mean that divides "
                "them by the number of neighbours, as PyTorch Geometric's GraphConv does"
            )
        return True

    def directed(self, graph: Graph) -> Graph:
        """The graph whose row x holds the nodes that x sums over. Only its sums are valid."""
        if not self.incoming:
            return graph
        graph = dataclasses.replace(graph, _edge_features=None)
        senders, receivers, weights = graph._senders, graph._receivers, graph._edge_weights
        if senders is None:
            return dataclasses.replace(graph, _edge_weights=weights.T)
        xp, stored = namespace(senders, receivers, weights), senders < graph.num_nodes
        rows = xp.where(stored, receivers, graph.num_nodes)
        order = xp.argsort(rows, stable=True)
        return dataclasses.replace(
            graph,
            _senders=rows[order],
            _receivers=xp.where(stored, senders, 0)[order],
            _edge_weights=xp.asarray(weights)[order],
        )

    def read(self, graph: Graph) -> Graph:
        """The graph whose DIDM measures, under `divisor`, are what the model sums over."""
        graph = self.directed(graph)
        if self.weights != "counted":
            return graph
        if is_traced(graph):
            graph = device.masked(graph)
            present = (graph._edge_weights != 0).astype(graph._edge_weights.dtype)
            edges = dataclasses.replace(graph, _edge_weights=present)
            counts = device.neighbour_sum(edges, graph.node_weights[:, None])
            counts = counts if graph._senders is None else counts[graph._senders, 0]
        else:
            graph = bare(graph)
            counts = np.bincount(graph._senders, graph.node_weights[graph._receivers])
            counts = counts[graph._senders]
        return dataclasses.replace(graph, _edge_weights=divide_or_zero(graph._edge_weights, counts))

    def divisor(self, normalize: str | float) -> str | float:
        return 1.0 if self.weights == "counted" else normalize


def _is_weighted(graph: Graph) -> bool:
    return bool((bare(graph)._edge_weights != 1).any())
