"""A graph's neighbourhood and node measures, as DIDM weighs them, for networks to sum over."""

import dataclasses

import jax
import jax.numpy as jnp

from jaxdidm._arrays import Array
from jaxdidm._graph import device
from jaxdidm._graph.graph import Graph
from jaxdidm._metrics.didm import DIDM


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
        size = jnp.broadcast_to(graph.node_weights.sum(), degrees.shape)
        scale, _ = DIDM(normalize=normalize).neighbourhoods(degrees, size)
        return cls(graph, scale, graph.node_weights / size, scale * degrees)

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
