"""A network's outputs on many graphs, laid side by side so that none is padded to the largest."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxdidm._arrays import Array, round_up, usual_settings, working_dtype
from jaxdidm._colours import colouring
from jaxdidm._graph import device
from jaxdidm._graph.collection import Collection
from jaxdidm._graph.graph import Graph
from jaxdidm._graph.padding import pad_sparse
from jaxdidm._metrics.didm import DIDM
from jaxdidm._solvers.problem import Ragged
from jaxdidm.nn._limits import concrete_graphs
from jaxdidm.nn._mpnn import MPNN, require_mpnn

_UNION_SIZE = 2**15  # nodes and stored edges: it bounds the memory, and keeps states in the cache


class Packed(NamedTuple):
    unions: Graph | None  # a stack; edge weights are masses, node weights the pooling measures
    owners: Array  # for each node, its graph's place in its union
    sizes: Array  # for each union and place, the sum of that graph's node weights
    places: Array  # for each graph, its row among the unions' outputs and then the large graphs'
    large: list[Graph]  # these run one at a time, as stored
    per_union: int


def embed(model: MPNN, graphs: Iterable[Graph] | Graph) -> jax.Array:
    """`[len(graphs), d]`: the model's output on each graph, at a cost in proportion to the edges.

    The graphs must be concrete. The model may be traced, so this also serves in a loss.

    Example:
        >>> import jax
        >>> import jaxdidm as jd
        >>> model = jd.nn.GIN(1, 8, depth=2, key=jax.random.key(0))
        >>> graphs = [jd.Graph.from_edges([(0, 1)]), jd.Graph.from_edges([(0, 1), (1, 2)])]
        >>> jd.nn.embed(model, graphs).shape
        (2, 8)
    """
    require_mpnn(model)
    graphs = concrete_graphs(graphs, "graphs")
    return run_packed(model, pack(model, checked_graphs(model, graphs, "graphs")))


def checked_graphs(model: MPNN, graphs: list[Graph], name: str) -> list[Graph]:
    return [model._checked(graph, f"{name}[{index}]") for index, graph in enumerate(graphs)]


def pack(model: MPNN, graphs: list[Graph]) -> Packed:
    metric = DIDM(normalize=model._edges.divisor(model.normalize))
    read = [model._edges.read(graph) for graph in jax.device_get(graphs)]
    collection = colouring.pack(read, metric, "graphs[{}]")
    neighbourhoods, nodes = colouring.measures(collection, metric)
    sizes = nodes.widths + np.diff(collection.edge_offsets)
    small, large = np.flatnonzero(sizes <= _UNION_SIZE), np.flatnonzero(sizes > _UNION_SIZE)
    places = np.empty(len(graphs), np.int32)
    if not len(small):
        return Packed(None, None, None, large, graphs, 0)

    # Unions of about equal size share one shape with little padding.
    ends = np.cumsum(sizes[small])
    numbers = (ends - 1) * math.ceil(ends[-1] / _UNION_SIZE) // ends[-1]
    groups = np.split(small, np.flatnonzero(np.diff(numbers)) + 1)
    unions = [_weighted(collection, neighbourhoods, nodes.take(group)) for group in groups]
    num_nodes = round_up(max(union.num_nodes for union in unions))
    num_entries = round_up(max(len(union._senders) for union in unions))
    per_union = round_up(max(map(len, groups)))
    owners = np.full((len(groups), num_nodes), per_union, np.int32)
    totals = np.ones((len(groups), per_union))
    for number, group in enumerate(groups):
        totals[number, : len(group)] = [read[index].node_weights.sum() for index in group]
        counts = nodes.widths[group]
        owners[number, : sum(counts)] = np.repeat(np.arange(len(group)), counts)
        places[group] = number * per_union + np.arange(len(group))
    places[large] = len(groups) * per_union + np.arange(len(large))
    padded = [pad_sparse(union, num_nodes, num_entries, 0) for union in unions]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *padded)
    return Packed(stacked, owners, totals, places, [graphs[index] for index in large], per_union)


@usual_settings()
def run_packed(model: MPNN, packed: Packed) -> jax.Array:
    outputs = [model(graph)[None] for graph in packed.large]
    if packed.unions is not None:
        outputs.insert(
            0, _run_unions(model, packed.unions, packed.owners, packed.sizes, packed.per_union)
        )
    return jnp.concatenate(outputs)[packed.places]


def _weighted(collection: Collection, neighbourhoods: Ragged, nodes: Ragged) -> Graph:
    """The part of the collection on these nodes."""
    edges = neighbourhoods.take(nodes.points)
    return Graph(
        _features=collection.features[collection.rows[nodes.points]],
        _node_weights=nodes.masses,
        _edge_weights=edges.masses,
        _senders=edges.owners().astype(np.int32),
        _receivers=np.searchsorted(nodes.points, edges.points).astype(np.int32),
    )


@eqx.filter_jit
def _run_unions(model: MPNN, unions: Graph, owners: Array, sizes: Array, per_union: int) -> Array:
    def run(arguments: tuple[Graph, Array, Array]) -> Array:
        union, owners, sizes = arguments
        # Padding borrows real values: zeros may lie outside the domain of the model's functions.
        features = jnp.where((owners < per_union)[:, None], union.features, union.features[0])
        states = model._propagate(
            features.astype(working_dtype()), lambda values: device.neighbour_sum(union, values)
        )

        def means(values: Array) -> Array:
            weighted = union.node_weights[:, None] * values
            return jax.ops.segment_sum(weighted, owners, per_union, indices_are_sorted=True)

        # Two passes, as in `GraphMeasures.pool`. Subtract, or XLA adds each small term to `rough`.
        rough = jax.lax.stop_gradient(means(states))
        pooled = rough - means(rough[jnp.minimum(owners, per_union - 1)] - states)
        used = jnp.zeros(per_union, bool).at[owners].set(True, mode="drop")
        return jax.vmap(model._read)(
            jnp.where(used[:, None], pooled, pooled[0]), jnp.where(used, sizes, sizes[0])
        )

    # In a jitted loss the graphs are constants, which XLA would sum slowly while it compiles.
    arguments = jax.lax.optimization_barrier((unions, owners, sizes))
    return jax.lax.collapse(jax.lax.map(run, arguments), 0, 2)
