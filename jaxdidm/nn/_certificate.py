"""How far a network's output can move, proved from its weights."""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp

from jaxdidm._arrays import Array, is_traced, usual_settings
from jaxdidm._graph.graph import Graph
from jaxdidm._metrics.base import Metric
from jaxdidm._metrics.didm import DIDM
from jaxdidm._settings import checked_number
from jaxdidm.nn._limits import within_limits
from jaxdidm.nn._messages import MessageLayer
from jaxdidm.nn._mpnn import MPNN, count_classes
from jaxdidm.nn._slopes import Affine, Chain, chain, norm, require_covered, update_slopes


class _Bounds(NamedTuple):
    """What is proved of a vector that each node holds."""

    slope: Array  # the gap between two nodes' vectors, per unit of their distance
    norm: Array
    size: int

    @property
    def integral_slope(self) -> Array:
        """The gap between two neighbourhoods' integrals, per unit of transport.

        Moved mass pays `slope` and surplus mass pays `norm`. A gap never passes `2 * norm`, so
        this holds with costs truncated at 2 as well.
        """
        return jnp.maximum(self.slope, self.norm)


@usual_settings()
def lipschitz_bound(
    model: MPNN,
    radius: float,
    *,
    max_mass: float = 1.0,
    metric: Metric | None = None,
    level: Literal["graph", "node"] = "graph",
    method: Literal["tight", "paper"] = "tight",
    size: float | None = None,
) -> jax.Array:
    """A constant K with `|model(g) - model(h)| <= K * distance(g, h)`, up to rounding.

    It holds for all graphs within the two limits, with mean pooling whatever their sizes, and is
    differentiable in the weights. A part of the model or a metric that it cannot certify raises a
    ValueError.

    Args:
        model: a `GIN`, a `GraphConv`, or an `MPNN` built from equinox's linear layers and common
            activations.
        radius: the largest norm of a node's features.
        max_mass: the largest mass of a neighbourhood. It can pass 1 with edge weights over 1, or
            when `normalize` is a number. `limits` measures both.
        metric: a `DIDM` with the model's `normalize` and at least its depth, without a `cost`.
            None means `model.metric`.
        level: `"node"` bounds the gaps between `node_states` by `Solution.node_distances`.
        method: `"paper"` gives the larger constant of Theorem 13, for comparison.
        size: the largest sum of node weights, which sum pooling needs. Its bound is for two graphs
            of equal size: DIDM does not tell a graph from two copies of it, and a sum does.

    Example:
        >>> import jax
        >>> import jaxdidm as jd
        >>> model = jd.nn.GIN(1, 8, depth=2, key=jax.random.key(0))
        >>> g, h = jd.Graph.from_edges([(0, 1)]), jd.Graph.from_edges([(0, 1), (1, 2)])
        >>> gap = jax.numpy.linalg.norm(model(g) - model(h))
        >>> bool(gap <= jd.nn.lipschitz_bound(model, 1.0) * jd.distance(g, h))
        True

    Reference:
        Rauchwerger, Jegelka and Levie, *Generalization, Expressivity, and Universality of Graph
        Neural Networks on Attributed Graphs*, Theorem 13 and Appendix G.
    """
    if level not in ("graph", "node"):
        raise ValueError(f'level must be "graph" or "node"; got {level!r}')
    if method not in ("tight", "paper"):
        raise ValueError(f'method must be "tight" or "paper"; got {method!r}')
    states = _last_states(model, radius, max_mass, metric, paper=method == "paper")
    if level == "node":
        return states.slope
    # The last step moves all the mass, so pooling adds nothing; the paper charges for it.
    pooled = states.slope + states.norm if method == "paper" else states.slope
    if model.pooling == "sum":
        if size is None:
            raise ValueError(
                "sum pooling is bounded only between graphs of equal size; "
                "give size=, their largest number of nodes"
            )
        size = checked_number(size, "size", positive=True)
        pooled *= jnp.where(size > 0, size, jnp.nan)
    return chain(model.readout, "readout").slope() * pooled


@usual_settings()
def certified_radius(
    model: MPNN,
    graph: Graph,
    radius: float,
    *,
    max_mass: float = 1.0,
    metric: Metric | None = None,
) -> jax.Array:
    """A distance from `graph` below which no graph within the limits gets another class.

    The class is the largest output. A graph that is itself outside the limits raises a ValueError,
    or gives NaN if it is traced. The other arguments are those of `lipschitz_bound`. With sum
    pooling it speaks only of graphs of the same size.

    Example:
        >>> import jax
        >>> import jaxdidm as jd
        >>> model = jd.nn.GIN(1, 8, depth=2, out_size=2, key=jax.random.key(0))
        >>> bool(jd.nn.certified_radius(model, jd.Graph.from_edges([(0, 1)]), 1.0) > 0)
        True
    """
    slope = _last_states(model, radius, max_mass, metric, paper=False).slope
    graph = model._checked(graph)
    scores = model(graph)
    count_classes(model)
    covered = model._edges.is_measured(graph)
    covered &= within_limits(model._edges.directed(graph), model.normalize, radius, max_mass)
    if model.pooling == "sum":
        slope *= jnp.sum(graph.node_weights)
    best, steps = jnp.argmax(scores), chain(model.readout, "readout").steps
    if steps and isinstance(steps[-1], Affine):
        rows = steps[-1].weight
        slopes = slope * Chain(steps[:-1]).slope() * jax.vmap(norm)(rows[best] - rows)
    else:
        slopes = slope * Chain(steps).slope() * 2**0.5
    margins = scores[best] - scores
    # A margin of slope 0 never changes; that includes the best class against itself.
    fixed = (slopes == 0) | (jnp.arange(len(scores)) == best)
    radii = jnp.where(fixed, jnp.inf, margins / jnp.where(fixed, 1.0, slopes))
    return jnp.where(covered & jnp.isfinite(scores).all(), radii.min(), jnp.nan)


def _last_states(model: MPNN, radius: Any, max_mass: Any, metric: Any, *, paper: bool) -> _Bounds:
    require_covered(model)
    radius, mass = checked_number(radius, "radius"), checked_number(max_mass, "max_mass")
    weights = _level_weights(model, metric, paper)
    usable = (radius >= 0) & (mass >= 0)
    if model.normalize == "degree":
        mass = jnp.minimum(mass, 1.0)
    features = _Bounds(jnp.where(usable, 1 / weights[0], jnp.nan), radius, model.in_size)
    states = _through(model.initial, features, "initial")
    for index, layer in enumerate(model.layers):
        states = _after_layer(layer, states, mass, weights[index + 1], paper, f"layers[{index}]")
    return states


def _after_layer(
    layer: Any, states: _Bounds, mass: Array, weight: Array, paper: bool, name: str
) -> _Bounds:
    """One round. The aggregate's gap is at most `by_cost * C + by_transport * OT`."""
    if not isinstance(layer, MessageLayer):
        by_cost, by_transport = 0.0, states.integral_slope
        largest, size = mass * states.norm, states.size
    elif paper or type(layer) is not MessageLayer:
        reason = "the paper's constant is for plain updates" if paper else "it is a subclass"
        raise ValueError(f"cannot certify {name} ({type(layer).__name__}): {reason}")
    else:
        by_cost = by_transport = largest = 0.0
        for term, pair in enumerate(zip(layer.receivers, layer.transmitters, strict=True)):
            factor = _through(pair[0], states, f"{name}.receivers[{term}]")
            sent = _through(pair[1], states, f"{name}.transmitters[{term}]")
            by_cost += factor.slope * mass * sent.norm
            by_transport += factor.norm * sent.integral_slope
            largest += factor.norm * mass * sent.norm
        layer, size, name = layer.update, sent.size, f"{name}.update"

    own, neighbours, joint = update_slopes(layer, states.size, name)
    if paper:
        slope = 2 * joint * (states.norm + states.slope)
    else:
        # The new distance is C + weight * OT, so the larger of the two factors covers the sum.
        slope = jnp.maximum(
            own * states.slope + neighbours * by_cost, neighbours * by_transport / weight
        )
    at_zero = _at_zero(layer, states.size + size)
    return _Bounds(slope, norm(at_zero) + own * states.norm + neighbours * largest, len(at_zero))


def _through(function: Any, inputs: _Bounds, name: str) -> _Bounds:
    slope = chain(function, name).slope()
    at_zero = _at_zero(function, inputs.size)
    return _Bounds(slope * inputs.slope, norm(at_zero) + slope * inputs.norm, len(at_zero))


def _at_zero(function: Any, size: int) -> Array:
    """The value at 0, which counts all the biases at once."""
    with jax.default_matmul_precision("highest"):
        return function(jnp.zeros(size))


def _level_weights(model: MPNN, metric: Any, paper: bool) -> list[Array]:
    """The weights of the levels that the model sees, once the metric is found certifiable."""
    metric = model.metric if metric is None else metric

    def refusal(reason: str) -> ValueError:
        return ValueError(f"cannot certify against {type(metric).__name__}: {reason}")

    if type(metric) is not DIDM:
        raise refusal("the proof holds for DIDM alone")
    # `edge_features` passes: it only raises ground costs, and the models do not read them.
    if metric.cost is not None:
        raise refusal("a custom cost says nothing of the Euclidean gap between features")
    if metric.depth < model.depth:
        raise refusal(f"its depth, {metric.depth}, is less than the model's, {model.depth}")
    if is_traced(metric.normalize):
        raise refusal("its normalize is traced; close over the metric, or leave it None")
    if metric.normalize != model.normalize:
        raise refusal(f"it has normalize={metric.normalize!r}, and the model {model.normalize!r}")
    if paper and metric.level_weights is not None:
        raise refusal("the paper's constant has no level_weights")
    weights = [metric.level_weight(level) for level in range(model.depth + 1)]
    if is_traced(metric):
        return [jnp.where(metric.is_valid() & (weight > 0), weight, jnp.nan) for weight in weights]
    for level, weight in enumerate(weights):
        if not weight > 0:
            raise refusal(f"level_weights hides level {level}, which the model sees")
    return weights
