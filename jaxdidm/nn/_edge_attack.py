"""A search for whole edges whose addition or removal changes a network's class."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxdidm._arrays import Array, is_traced, usual_settings, whole_number
from jaxdidm._graph import device
from jaxdidm._graph.graph import Graph, GraphLike
from jaxdidm._memory import DENSE_BYTES
from jaxdidm.nn._flips import as_matrix, flip_changes, flippable, flipped, one_or_many
from jaxdidm.nn._mpnn import MPNN, count_classes, require_mpnn

_AT_ONCE = 8  # candidates under one vmap, each with its own adjacency matrix
# A second gradient is taken where each node has this much new weight, spread over all the others.
# It sees units that a new edge would wake, and the mean of a node that has no neighbour yet.
_TRIAL_WEIGHT = 0.5


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class EdgeAttack:
    """What `attack_edges` found.

    Attributes:
        success: whether the model gives `graph` another class than the original.
        flips: `[m, 2]` nodes, in the order flipped. They end at the first success; without one they
            are the most harmful found.
        graph: the original with those flips, stored densely.
        edge_flips: the budget of the search.
    """

    success: bool
    flips: np.ndarray
    graph: Graph
    edge_flips: int


@usual_settings()
def attack_edges(
    model: MPNN, graph: GraphLike, *, edge_flips: int, directed: bool = False, candidates: int = 32
) -> EdgeAttack | list[EdgeAttack]:
    """Search for flips that change the model's class: the other side of `certify`.

    Each round ranks all flips by the gradient, runs the model on the most promising, and keeps the
    one that leaves the least margin. A failure proves nothing.

    Args:
        model: any `MPNN` with one output for each class, certifiable or not.
        graph: one graph, or a list, stack or batch of them, which gives a list. It is not traced.
        edge_flips, directed: as for `certify`.
        candidates: the flips tried in each round. With as many as there are pairs of nodes, the
            answer for one flip is exact.

    Example:
        >>> import jax, jaxdidm as jd
        >>> model = jd.nn.MPNN(1, [jax.nn.identity], normalize=1)  # mean feature, mean degree
        >>> found = jd.nn.attack_edges(model, jd.Graph.from_edges([(0, 1), (1, 2)]), edge_flips=2)
        >>> found.success, found.flips.tolist()
        (True, [[0, 1]])
    """
    require_mpnn(model)
    edge_flips = whole_number(edge_flips, "edge_flips", 0)
    candidates = whole_number(candidates, "candidates", 1)
    graphs, many = one_or_many(model, graph, directed)
    if is_traced(model, graphs):
        raise ValueError("attack_edges runs on the host, outside jit, vmap and grad")
    pair_bytes = DENSE_BYTES * (_AT_ONCE + count_classes(model))
    found = [
        _search(model, one, edge_flips, bool(directed), candidates, pair_bytes) for one in graphs
    ]
    return found if many else found[0]


def _search(
    model: MPNN, graph: Graph, budget: int, directed: bool, candidates: int, pair_bytes: int
) -> EdgeAttack:
    current = as_matrix(graph, pair_bytes)
    scores = np.asarray(model(current))
    if not np.isfinite(scores).all():
        raise ValueError("the model's output on the graph is not finite")
    label, unused = np.array(scores.argmax()), np.array(flippable(current, directed))
    adjacency = np.array(graph.to_dense(), np.float64)
    flips: list[tuple[int, int]] = []
    success = False
    while not success and len(flips) < budget and unused.any():
        place, scores = jax.device_get(
            _best_flip(model, current, label, unused, directed, candidates)
        )
        x, y = divmod(int(place), current.num_nodes)
        flips.append((x, y))
        unused[x, y] = False
        entries = ([x], [y]) if directed else ([x, y], [y, x])
        adjacency[entries] = current._edge_weights[entries] = adjacency[x, y] == 0
        success = bool(np.isfinite(scores).all() and scores.argmax() != label)
    return EdgeAttack(
        success=success,
        flips=np.array(flips, int).reshape(-1, 2),
        graph=graph.replace(adjacency=adjacency),
        edge_flips=budget,
    )


@eqx.filter_jit
def _best_flip(
    model: MPNN, graph: Graph, label: Array, unused: Array, directed: bool, candidates: int
) -> tuple[Array, Array]:
    """The flip's flat index, and the model's output after it."""
    graph = device.masked(graph)
    adjacency, changes = graph._edge_weights, flip_changes(graph._edge_weights)
    # A count of neighbours has no gradient; the sum of their weights stands in for it.
    smooth = model._reading(model._edges._replace(weights="masses"))

    def output(model: MPNN, adjacency: Array) -> Array:
        return model(dataclasses.replace(graph, _edge_weights=adjacency))

    def margins(scores: Array) -> Array:
        return jnp.where(jnp.arange(len(scores)) == label, jnp.inf, scores[label] - scores)

    def after(place: Array) -> Array:
        return model(flipped(graph, place, directed))

    absent = flippable(graph, directed=True) & (adjacency == 0)
    trial = adjacency + _TRIAL_WEIGHT * absent / jnp.count_nonzero(graph.node_weights)
    slopes = jax.vmap(jax.jacrev(lambda at: output(smooth, at)))(jnp.stack([adjacency, trial]))
    effects = (slopes[:, label, None] - slopes) * changes
    effects = effects if directed else effects + effects.swapaxes(2, 3)
    guesses = (margins(output(model, adjacency))[:, None, None] + effects).min(axis=(0, 1))
    order = jnp.where(unused, -jnp.nan_to_num(guesses), -jnp.inf).ravel()
    places = jax.lax.top_k(order, min(candidates, len(order)))[1]
    outputs = jax.lax.map(after, places, batch_size=_AT_ONCE)
    left = jnp.nan_to_num(jax.vmap(margins)(outputs).min(axis=1), nan=jnp.inf)
    best = jnp.argmin(jnp.where(unused.ravel()[places], left, jnp.inf))
    return places[best], outputs[best]
