"""A graph's neighbourhood and node measures, as DIDM weighs them, for networks to sum over."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from jaxdidm._arrays import Array
from jaxdidm._distances.metrics.didm import DIDM
from jaxdidm._graph import device
from jaxdidm._graph.graph import Graph


@dataclasses.dataclass(frozen=True)
class GraphMeasures:
    """Node x's neighbourhood is `scale[x] * a[x] * r`; `pooling` is the measure on the nodes."""

    graph: Graph  # masked
    scale: Array
    pooling: Array
    masses: Array

    @classmethod
    def of(cls, graph: Graph, normalize: str | float) -> "GraphMeasures":
        graph = device.masked(graph)
        degrees = device.neighbour_sum(graph, graph.node_weights[:, None])[:, 0]
        scale, pooling, _ = DIDM(normalize=normalize)._weigh(graph.node_weights, degrees)
        return cls(graph, scale, pooling, scale * degrees)

    def aggregate(self, values: Array) -> Array:
        """Each neighbourhood's integral of `[n, d]` values."""
        weighted = self.graph.node_weights[:, None] * self.without_padding(values)
        return self.scale[:, None] * device.neighbour_sum(self.graph, weighted)

    def pool(self, values: Array) -> Array:
        """The mean of `[n, d]` values. A second pass takes back the rounding of a long sum."""

        def mean(values: Array) -> Array:
            return jnp.sum(self.pooling[:, None] * self.without_padding(values), axis=0)

        rough = jax.lax.stop_gradient(mean(values))
        return rough + mean(values - rough)

    def without_padding(self, values: Array) -> Array:
        return jnp.where(self.graph.node_weights[:, None] != 0, values, 0.0)


def edge_masses(graph: Graph, normalize: str | float) -> tuple[np.ndarray, np.ndarray]:
    """On the host, for a `bare` graph: the mass on each stored edge, and the measure on nodes."""
    masses = graph._edge_weights * graph.node_weights[graph._receivers]
    degrees = np.bincount(graph._senders, masses, graph.num_nodes).astype(float)
    scale, pooling, _ = DIDM(normalize=normalize)._weigh(graph.node_weights, degrees)
    return scale[graph._senders] * masses, pooling
