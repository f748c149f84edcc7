"""Which nodes of weight 0 are real ones, whose weight needs a slope so that it can grow back."""

import jax
import jax.numpy as jnp
from jaxtyping import Bool

from jaxdidm._arrays import Array
from jaxdidm._graph.graph import Graph
from jaxdidm._metrics.base import Metric

# Beyond it a number is junk: squares and products of such would overflow float32.
_LARGEST = 1e9


def present_nodes(graph: Graph, metric: Metric) -> Bool[Array, " n"]:
    """The nodes whose costs the cascade must know.

    Those of weight 0 count only while the node weights are differentiated, and only if they are
    not padding, which has neither a feature nor an edge to a weighted node, or else holds junk.
    """
    weights = jnp.asarray(graph.node_weights, float)
    real, edges, features = weights != 0, graph._edge_weights, graph.features
    junk = ~((edges >= 0) & (edges < _LARGEST))
    if graph._edge_features is not None:
        junk |= ~(abs(graph._edge_features) < _LARGEST).all(axis=-1)
    if graph._senders is None and metric.rule().undirected:
        junk |= abs(edges - edges.T) > 1e-6 * edges

    def touched_by(marked: Array) -> Array:
        """The nodes that a marked edge joins to a weighted node, in either direction."""
        if graph._senders is None:
            return ((marked | marked.T) & real).any(axis=1)
        ends = jnp.stack([graph._senders, graph._receivers])
        marked &= graph._senders < graph.num_nodes
        return jnp.zeros_like(real).at[ends].max(marked & real[ends[::-1]], mode="drop")

    sound = (abs(features) < _LARGEST).all(axis=1) & ~touched_by(junk)
    blank = (features == 0).all(axis=1) & ~touched_by(edges != 0)
    return real | (sound & ~blank & (_differentiated(weights) > 0))


@jax.custom_jvp
def _differentiated(array: Array) -> Array:
    """1 under a derivative in the array, and otherwise a 0 that lets XLA drop all the checks."""
    return jnp.zeros((), array.dtype)


@_differentiated.defjvp
def _differentiated_jvp(primals: tuple[Array], _: tuple[Array]) -> tuple[Array, Array]:
    return jnp.ones((), primals[0].dtype), jnp.zeros((), primals[0].dtype)
