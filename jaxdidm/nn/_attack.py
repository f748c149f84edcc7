"""A search for two graphs whose outputs are far apart for their distance."""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxdidm._arrays import Array, divide_or_zero, is_traced, usual_settings, whole_number
from jaxdidm._cascade.solve import distance
from jaxdidm._collections.pairwise import pairwise
from jaxdidm._graph import device
from jaxdidm._graph.collection import one_way_edge
from jaxdidm._graph.graph import Graph
from jaxdidm._graph.padding import bare
from jaxdidm._metrics.base import Metric
from jaxdidm._settings import checked_number
from jaxdidm._solvers.exact.solver import Exact
from jaxdidm.nn._limits import ROUNDING, within_limits
from jaxdidm.nn._measures import GraphMeasures
from jaxdidm.nn._mpnn import MPNN, require_mpnn
from jaxdidm.nn._slopes import norm

# Added to the distance during the search, as a share of the limits: nearer pairs are all rounding.
_DISTANCE_FLOOR = 1e-3


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Attack:
    """The steepest pair of graphs that `attack` found.

    Attributes:
        slope: `gap / distance`, a lower bound on the Lipschitz constant. A distance below 1e-9 of
            the limits counts as that much, so a gap that the metric cannot see gives a huge slope.
        gap: the norm of the difference of the two outputs, in float64.
        distance: their exact distance, in float64.
        first, second: the graphs, within the limits.
    """

    slope: float
    gap: float
    distance: float
    first: Graph
    second: Graph


class _Point(NamedTuple):
    features: Array
    edge_weights: Array


class _Region(NamedTuple):
    """The graphs on given nodes and stored edges that are within the limits."""

    graph: Graph
    mirror: Array  # each stored edge's flat index in reverse; its own, if the graph is directed
    normalize: str | float
    radius: Array
    max_mass: Array

    def graph_at(self, point: _Point) -> Graph:
        weights = (point.edge_weights + point.edge_weights.ravel()[self.mirror]) / 2
        return dataclasses.replace(self.graph, _features=point.features, _edge_weights=weights)

    def projected(self, point: _Point) -> _Point:
        graph = self.graph_at(_Point(point.features, jnp.maximum(point.edge_weights, 0.0)))
        measures = GraphMeasures.of(graph, self.normalize)
        graph = measures.graph
        by_node = _shrinkage(measures.masses, self.max_mass)
        if graph._senders is None:
            by_edge = jnp.broadcast_to(by_node[:, None], self.mirror.shape)
        else:
            by_edge = jnp.append(by_node, 1.0)[graph._senders]
        lengths = jnp.linalg.norm(graph.features, axis=1, keepdims=True)
        return _Point(
            graph.features * _shrinkage(lengths, self.radius),
            graph._edge_weights * jnp.minimum(by_edge, by_edge.ravel()[self.mirror]),
        )

    def extent(self) -> _Point:
        """About how far a feature and an edge weight can move."""
        ones = _Point(self.graph.features, jnp.ones(self.mirror.shape))
        mass = GraphMeasures.of(self.graph_at(ones), self.normalize).masses.max()
        return _Point(self.radius, divide_or_zero(self.max_mass, mass))


@usual_settings()
def attack(
    model: MPNN,
    graph: Graph,
    radius: float,
    *,
    key: Array,
    max_mass: float = 1.0,
    metric: Metric | None = None,
    anchored: bool = False,
    steps: int = 200,
    learning_rate: float = 0.05,
) -> Attack:
    """Gradient ascent on output gap over distance: a lower bound to set beside the certificate.

    Two noisy copies of `graph` move in their features and edge weights, and are put back within the
    limits after each step. A graph from `from_edges` keeps its edges; in a dense one any edge may
    appear. An undirected graph stays so. Each step costs one exact distance and its gradient.

    Args:
        model: any `MPNN`, certifiable or not.
        graph: where to start, within the limits. It is not traced.
        radius, max_mass: the limits, as for `lipschitz_bound`.
        key: a JAX key for the noise.
        metric: any differentiable metric. None means `model.metric`.
        anchored: keep the first of the pair at `graph`, to find the slope around that graph.
        steps, learning_rate: of Adam. The rate is a share of the limits, and decays to 0.

    Example:
        >>> import jax
        >>> import jaxdidm as jd
        >>> model = jd.nn.GIN(1, 8, depth=2, key=jax.random.key(0))
        >>> graph = jd.Graph.from_edges([(0, 1), (1, 2)])
        >>> found = jd.nn.attack(model, graph, 1.0, key=jax.random.key(1), steps=20)
        >>> bool(0 < found.slope <= jd.nn.lipschitz_bound(model, 1.0))
        True
    """
    require_mpnn(model)
    graph = model._checked(graph)
    if is_traced(model, graph, radius, max_mass, key):
        raise ValueError("attack runs on the host, outside jit, vmap and grad")
    radius, max_mass = checked_number(radius, "radius"), checked_number(max_mass, "max_mass")
    learning_rate = checked_number(learning_rate, "learning_rate", positive=True)
    steps = whole_number(steps, "steps", 1)
    within_limits(graph, model.normalize, radius, max_mass)
    metric = model.metric if metric is None else metric
    if model.normalize == "degree" and max_mass * ROUNDING < 1:
        max_mass = 0.0  # any edge, however light, makes a mass of 1

    region = _Region(graph, _mirror(graph), model.normalize, np.array(radius), np.array(max_mass))
    pair = _ascend(model, metric, region, key, np.array(learning_rate), steps, bool(anchored))
    with jax.enable_x64(True):
        (first, second), gap = jax.device_get(_measure(model, region, pair, bool(anchored)))
    if not np.isfinite(gap):
        raise ValueError("the model's output is not finite on graphs near the one given")
    first = graph if anchored else first
    apart = float(pairwise([first], [second], metric=metric, solver=Exact()).value[0, 0])
    # In float64 too, a smaller distance is mostly rounding.
    slope = float(divide_or_zero(gap, np.maximum(apart, 1e-9 * (radius + max_mass))))
    return Attack(slope=slope, gap=float(gap), distance=apart, first=first, second=second)


@eqx.filter_jit
def _ascend(
    model: MPNN,
    metric: Metric,
    region: _Region,
    key: Array,
    rate: Array,
    steps: int,
    anchored: bool,
) -> tuple[_Point, ...]:
    start, extent = device.masked(region.graph), region.extent()
    floor = _DISTANCE_FLOOR * (region.radius + region.max_mass)
    optimizer = optax.adam(optax.cosine_decay_schedule(1.0, steps))

    def slope(points: tuple[_Point, ...]) -> Array:
        g, h = start if anchored else region.graph_at(points[0]), region.graph_at(points[-1])
        apart = distance(g, h, metric=metric, solver=Exact())
        return divide_or_zero(norm(model(g) - model(h)), apart + floor)

    def moved(point: _Point, direction: _Point) -> _Point:
        step = jax.tree.map(lambda x, d, size: x + rate * size * d, point, direction, extent)
        return region.projected(step)

    def noisy(key: Array) -> _Point:
        origin = _Point(start.features, start._edge_weights)
        keys = _Point(*jax.random.split(key))
        return moved(origin, jax.tree.map(lambda k, x: jax.random.normal(k, x.shape), keys, origin))

    def step(carry: tuple, _: None) -> tuple[tuple, None]:
        points, state, best, record = carry
        value, gradient = jax.value_and_grad(slope)(points)
        best = jax.tree.map(lambda new, old: jnp.where(value > record, new, old), points, best)
        # Under normalize="degree" an isolated node has no slope in its edges.
        descent = jax.tree.map(lambda part: jnp.where(jnp.isfinite(part), -part, 0.0), gradient)
        directions, state = optimizer.update(_sum_and_difference(descent), state)
        points = tuple(map(moved, points, _sum_and_difference(directions)))
        return (points, state, best, jnp.fmax(value, record)), None

    points = tuple(map(noisy, jax.random.split(key, 1 if anchored else 2)))
    return jax.lax.scan(step, (points, optimizer.init(points), points, 0.0), length=steps)[0][2]


@eqx.filter_jit
def _measure(
    model: MPNN, region: _Region, points: tuple[_Point, ...], anchored: bool
) -> tuple[tuple[Graph, Graph], Array]:
    """The pair and its gap in float64, projected again so that the limits hold in float64."""
    wide = jax.tree.map(lambda part: part.astype(jnp.float64), points)
    graphs = [region.graph_at(region.projected(point)) for point in wide]
    g, h = region.graph if anchored else graphs[0], graphs[-1]
    return (g, h), norm(model(g) - model(h))


def _sum_and_difference(points: tuple[_Point, ...]) -> tuple[_Point, ...]:
    """Adam's coordinates for a pair, and the way back from them.

    The distance has a kink wherever the two graphs agree, which would stall a step in either one
    alone. A step that they share runs along it.
    """
    if len(points) == 1:
        return points
    return jax.tree.map(jnp.add, *points), jax.tree.map(jnp.subtract, *points)


def _shrinkage(sizes: Array, limit: Array) -> Array:
    return jnp.where(sizes > limit, divide_or_zero(limit, sizes), 1.0)


def _mirror(graph: Graph) -> np.ndarray:
    graph = jax.device_get(graph)
    if graph._senders is None:
        real = np.flatnonzero(graph.node_weights)
        weights = graph._edge_weights[np.ix_(real, real)]
        own = np.arange(graph._edge_weights.size).reshape(graph._edge_weights.shape)
        return own.T if np.array_equal(weights, weights.T) else own
    mirror = np.arange(len(graph._senders))
    if one_way_edge(bare(graph), 0.0) is not None:
        return mirror
    stored = graph._senders < graph.num_nodes  # sorted by sender, so the padding comes last
    senders, receivers = graph._senders[stored], graph._receivers[stored]
    reverse = np.lexsort((senders, receivers))
    if (senders[reverse] == receivers).all() and (receivers[reverse] == senders).all():
        mirror[stored] = reverse
    return mirror
