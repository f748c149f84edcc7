"""Certificates against whole edges added or removed."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxdidm._arrays import Array, is_traced, usual_settings, whole_number, working_dtype
from jaxdidm._graph.graph import Graph, GraphLike
from jaxdidm._graph.padding import stack
from jaxdidm._settings import checked_number
from jaxdidm.nn._flips import as_matrix, flippable, flipped, one_or_many
from jaxdidm.nn._mpnn import MPNN, count_classes, vector_sizes
from jaxdidm.nn._propagation import margin_bounds
from jaxdidm.nn._slopes import require_covered

_MOST_FLIPS = 2**31 - 1  # no graph that fits in memory has more pairs


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class EdgeCertificate:
    """What `certify` proved. For a batch, each array has an entry for each graph.

    Attributes:
        certified: whether the class is proved to stay. False does not say that it can change.
        max_edge_flips: the most flips that can be certified along with the given feature radius,
            or -1 if not even 0 can.
        predicted: the class, which is the place of the largest output.
    """

    certified: jax.Array
    max_edge_flips: jax.Array
    predicted: jax.Array


@usual_settings()
def certify(
    model: MPNN,
    graph: GraphLike,
    *,
    edge_flips: int = 0,
    feature_radius: float = 0.0,
    directed: bool = False,
    exhaustive: bool = False,
) -> EdgeCertificate:
    """Prove that no flips and feature changes within a budget alter the model's class.

    A flip removes the edge between two distinct nodes, whatever its weight, or adds one of weight
    1 where there is none. The proof allows for rounding. It works under jit and vmap, where a graph
    with bad numbers is not certified.

    Args:
        model: a classifier with one output for each class, built as for `lipschitz_bound`, without
            a `MessageLayer`.
        graph: one graph, or a list, stack or batch of them.
        edge_flips: the most flips, in the whole graph.
        feature_radius: how far every node's features may move, in the Euclidean norm.
        directed: a flip changes one direction of an edge, not both. A directed graph needs this.
        exhaustive: make each possible first flip, and bound only the rest. With no feature radius
            that decides one flip exactly, up to rounding. It costs up to a proof for each pair of
            nodes.

    Example:
        >>> import jax, jaxdidm as jd
        >>> model = jd.nn.MPNN(1, [jax.nn.identity], normalize=1)  # mean feature, mean degree
        >>> path = jd.Graph.from_edges([(node, node + 1) for node in range(7)])
        >>> proof = jd.nn.certify(model, path, edge_flips=1)
        >>> bool(proof.certified), int(proof.max_edge_flips)
        (True, 2)
    """
    edge_flips, radius = _checked(model, edge_flips, feature_radius)
    if exhaustive not in (True, False):
        raise ValueError(f"exhaustive must be True or False; got {exhaustive!r}")
    graphs, many = one_or_many(model, graph, directed)
    pair_bytes, wanted = _bytes_per_pair(model), np.array(edge_flips, np.int32)

    def prove(graph: Graph) -> EdgeCertificate:
        graph = as_matrix(graph, pair_bytes)
        return _certify(model, graph, wanted, radius, bool(directed), bool(exhaustive))

    if not many:
        return prove(graphs[0])
    if is_traced(model, graphs, radius):
        return jax.lax.map(prove, _stacked(graph, graphs))
    # One at a time: no graph is padded to the largest, or waits for the longest search.
    proofs = jax.device_get([prove(graph) for graph in graphs])
    return jax.tree.map(lambda *parts: jnp.asarray(np.stack(parts)), *proofs)


@usual_settings()
def certified_margins(
    model: MPNN,
    graph: GraphLike,
    label: Any,
    *,
    edge_flips: int = 0,
    feature_radius: float = 0.0,
    directed: bool = False,
) -> jax.Array:
    """For each class, a lower bound on `output[label] - output[class]` within the budget.

    This is what `certify` proves with, and it is differentiable in the weights: minus the margins
    are worst-case logits for a cross-entropy loss. The entry at `label` is 0, and all are NaN if a
    traced input is bad. The other arguments are those of `certify`.

    Args:
        label: a class number; for a batch, one for each graph, and the result has a row for each.

    Example:
        >>> import jax, jaxdidm as jd
        >>> model = jd.nn.MPNN(1, [jax.nn.identity], normalize=1)  # mean feature, mean degree
        >>> path = jd.Graph.from_edges([(node, node + 1) for node in range(7)])
        >>> [round(x, 2) for x in jd.nn.certified_margins(model, path, 1, edge_flips=1).tolist()]
        [0.5, 0.0]
    """
    edge_flips, radius = _checked(model, edge_flips, feature_radius)
    graphs, many = one_or_many(model, graph, directed)
    label = _checked_label(label, (len(graphs),) * many, count_classes(model))
    pair_bytes = _bytes_per_pair(model) * len(graphs)

    def margins(graph: Graph, label: Array) -> Array:
        graph = as_matrix(graph, pair_bytes)
        return _margins(model, graph, label, edge_flips, radius, bool(directed))

    return jax.vmap(margins)(_stacked(graph, graphs), label) if many else margins(graphs[0], label)


_margins = eqx.filter_jit(margin_bounds)


@eqx.filter_jit
def _certify(
    model: MPNN, graph: Graph, wanted: Array, radius: Array, directed: bool, exhaustive: bool
) -> EdgeCertificate:
    scores, allowed = model(graph), flippable(graph, directed)
    predicted, pairs = jnp.argmax(scores), allowed.sum()

    def most_flips(graph: Graph, least: Array, limit: Array) -> Array:
        """The most, up to `limit`, that leave `graph` in the predicted class; or else `least`."""

        def narrow(ends: tuple[Array, Array]) -> tuple[Array, Array]:
            """Try 1, 3, 7, ... flips until a proof fails, then bisect."""
            proved, failed = ends
            flips = jnp.minimum(jnp.maximum(2 * proved + 1, 1), (proved + failed) // 2)
            margins = margin_bounds(model, graph, predicted, flips, radius, directed)
            holds = jnp.sum(margins > 0) == len(scores) - 1
            return jnp.where(holds, flips, proved), jnp.where(holds, failed, flips)

        return jax.lax.while_loop(lambda ends: ends[1] - ends[0] > 1, narrow, (least, limit + 1))[0]

    most = most_flips(graph, jnp.full_like(pairs, -1), pairs)
    if exhaustive:
        # Any k flips are a first one and k - 1 more. Stop once that cannot beat the plain proof.
        places = jnp.flatnonzero(allowed, size=allowed.size)

        def next_case(state: tuple[Array, Array]) -> tuple[Array, Array]:
            done, best = state
            case = flipped(graph, places[done], directed)
            return done + 1, 1 + most_flips(case, most - 1, best - 1)

        start = jnp.zeros_like(pairs), jnp.where(most < 0, most, pairs)
        _, most = jax.lax.while_loop(lambda s: (s[0] < pairs) & (s[1] > most), next_case, start)
    certified = most >= jnp.minimum(wanted, pairs)
    return EdgeCertificate(certified=certified, max_edge_flips=most, predicted=predicted)


def _checked(model: MPNN, edge_flips: Any, feature_radius: Any) -> tuple[int, Array]:
    require_covered(model)
    count_classes(model)
    radius = checked_number(feature_radius, "feature_radius")
    edge_flips = min(whole_number(edge_flips, "edge_flips", 0), _MOST_FLIPS)
    return edge_flips, radius if is_traced(radius) else np.array(radius, working_dtype())


def _checked_label(label: Any, shape: tuple[int, ...], classes: int) -> Array:
    label = jnp.asarray(label) if is_traced(label) else np.asarray(label)
    if label.shape != shape or label.dtype.kind not in "iu":
        raise ValueError(
            f"label must be one whole number for each graph, of shape {shape}; "
            f"got {label.dtype} of shape {label.shape}"
        )
    if not is_traced(label) and not ((label >= 0) & (label < classes)).all():
        raise ValueError(f"label must be from 0 to {classes - 1}; got {np.unique(label).tolist()}")
    return label.astype(np.int32)


def _stacked(given: Any, graphs: list[Graph]) -> Graph:
    if isinstance(given, Graph):
        return given
    return stack(dataclasses.replace(graph, _edge_features=None) for graph in graphs)


def _bytes_per_pair(model: MPNN) -> int:
    """Each layer keeps every flip's change to every channel."""
    return working_dtype().itemsize * 2 * sum(vector_sizes(model))
