"""Bounds on how far flips and feature changes can lower a network's margins.

A forward pass gives each number that a node holds a range, as if that node had every flip to
itself. The ranges serve only to bound each activation's slope. A backward pass then bounds the
margin's change by a price for each flip, and only the dearest flips are paid for. Every relaxation
passes through the unchanged graph's values, so a node that no flip reaches costs nothing.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp

from jaxdidm._arrays import Array, divide_or_zero, working_dtype
from jaxdidm._graph import device
from jaxdidm._graph.graph import Graph
from jaxdidm.nn._flips import flip_changes, flippable
from jaxdidm.nn._messages import MessageLayer
from jaxdidm.nn._mpnn import MPNN
from jaxdidm.nn._slopes import Activation, Affine, Step, chain, norm, update_steps

# The rounding of an activation and of its slope, as so many terms of a sum. GELU's slope is worst.
_ACTIVATION_TERMS = 64
_DIRECTIONS_AT_ONCE = 8  # backward passes under one vmap, each of which holds [n, n] prices


class _Range(NamedTuple):
    """`[n, d]` values on the given graph, and how far below and above they can be on another."""

    value: Array
    down: Array
    up: Array
    radius: Array = None  # for the features, whose changes lie in a ball

    @property
    def size(self) -> Array:
        return jnp.abs(self.value) + jnp.maximum(self.down, self.up)


class _Bound(NamedTuple):
    """The margin falls by at most `sum(slack * |change| - slope * change) + fixed + prices`."""

    slope: Array
    slack: Array
    fixed: Array
    prices: Array  # [n, n]: paid only if entry (x, y) is flipped


_Pullback: TypeAlias = Callable[[_Bound], _Bound]  # from a step's outputs to its inputs
_Stage: TypeAlias = Callable[[_Range], tuple[_Range, _Pullback]]
_Pricing: TypeAlias = Callable[[Array, Array], Array]  # from a slope and a slack to the prices


class _Neighbourhoods(NamedTuple):
    """An aggregate is `scale * (weights @ values)`, where flips move the scale of a mean.

    Flipping (x, y) adds at most `sent * values[y] - diluted * aggregate[x]` to it.
    """

    weights: Array
    scale: Array
    least_scale: Array
    most_scale: Array
    sent: Array
    diluted: Array = None  # None for a sum, as is the next
    emptying: Array = None  # each flip's share in leaving x with no neighbour


def margin_bounds(
    model: MPNN, graph: Graph, label: Array, flips: Array, radius: Array, directed: bool
) -> Array:
    """For each class, a lower bound on `score[label] - score[class]`; NaN for bad numbers.

    The graph is dense. `flips` is a Python int, or a traced one at the cost of a sort.
    """
    graph = device.masked(model._edges.directed(graph))
    allowed = flippable(graph, directed)
    budget = jnp.minimum(jnp.asarray(flips, float), allowed.sum())
    terms = 2 * jnp.count_nonzero(graph.node_weights)  # of a sum over nodes, and of its divisor

    def fall(pullback: _Pullback, slope: Array) -> Array:
        start = _Bound(slope[None], jnp.zeros_like(slope)[None], 0.0, jnp.zeros(allowed.shape))
        bound = pullback(start)
        prices = bound.prices if directed else bound.prices + bound.prices.T
        total = _dearest(jnp.where(allowed, jax.nn.relu(prices), 0.0).ravel(), flips)
        total += bound.fixed + radius * jax.vmap(norm)(jnp.abs(bound.slope) + bound.slack).sum()
        return total + _rounding(total, terms + budget + model.in_size)

    def falls(pullback: _Pullback, slopes: Array) -> Array:
        return jax.lax.map(
            functools.partial(fall, pullback), slopes, batch_size=_DIRECTIONS_AT_ONCE
        )

    with jax.default_matmul_precision("highest"):
        around = _neighbourhoods(model, graph, budget)
        stages = _stages(chain(model.initial, "initial").steps)
        for index, layer in enumerate(model.layers):
            stages.append(
                functools.partial(_layer, layer, f"layers[{index}]", around, budget, terms)
            )
        pooling = graph.node_weights / (graph.node_weights.sum() if model.pooling == "mean" else 1)
        stages.append(functools.partial(_pool, pooling, terms))
        readout = chain(model.readout, "readout").steps
        bend = next((i for i, s in enumerate(readout) if isinstance(s, Activation)), len(readout))
        reach = jnp.broadcast_to(radius, graph.features.shape)
        features = _Range(graph.features, reach, reach, radius)
        pooled, to_features = _in_turn(stages + _stages(readout[:bend]), features)
        if readout[bend:]:
            # Pooled ranges have every node spend the whole budget, so bound these backwards too.
            axes = jnp.eye(pooled.value.shape[1])
            down, up = jnp.split(falls(to_features, jnp.vstack([axes, -axes]))[None], 2, axis=1)
            pooled = _Range(
                pooled.value, jnp.minimum(down, pooled.down), jnp.minimum(up, pooled.up)
            )
        outputs, to_pooled = _in_turn(_stages(readout[bend:]), pooled)

        scores = outputs.value[0]
        axes, rivals = jnp.eye(len(scores)), (label + jnp.arange(1, len(scores))) % len(scores)
        lost = falls(lambda bound: to_features(to_pooled(bound)), axes[label] - axes[rivals])
    margins = jnp.zeros_like(scores).at[rivals].set(scores[label] - scores[rivals] - lost)
    valid = device.is_valid(graph) & (radius >= 0) & (label >= 0) & (label < len(scores))
    valid &= directed or (graph._edge_weights == graph._edge_weights.T).all()
    return jnp.where(valid & jnp.isfinite(margins).all(), margins, jnp.nan)


def _dearest(prices: Array, flips: Array) -> Array:
    if isinstance(flips, int):
        return jax.lax.top_k(prices, min(flips, len(prices)))[0].sum()
    return jnp.sum(jnp.sort(prices, descending=True), where=jnp.arange(len(prices)) < flips)


def _neighbourhoods(model: MPNN, graph: Graph, flips: Array) -> _Neighbourhoods:
    adjacency, masses = graph._edge_weights, graph.node_weights
    allowed, weights = flippable(graph, directed=True), adjacency * masses
    sent = jnp.where(allowed, flip_changes(adjacency) * masses, 0.0)
    if model.normalize != "degree":
        divisor = masses.sum() if model.normalize == "nodes" else float(model.normalize)
        scale = jnp.ones((len(masses), 1)) / divisor
        return _Neighbourhoods(weights, scale, scale, scale, scale * sent)

    present = weights > 0
    shares = present * masses if model._edges.weights == "counted" else weights  # of the divisor
    degree, count = shares.sum(axis=1, keepdims=True), present.sum(axis=1, keepdims=True)
    lightest = jnp.where(present, shares, degree).min(axis=1, keepdims=True)
    # The least divisor above 0: after any flips, and after flips one of which adds y.
    least = jnp.maximum(count - flips, 1) * lightest
    newcomer = jnp.where(masses > 0, masses, masses.max()).min()
    least = jnp.where(count < flips, jnp.minimum(least, newcomer), least)
    with_added = jnp.maximum(count - flips + 1, 0) * lightest + masses
    scale = divide_or_zero(1.0, degree)
    most_scale = jnp.where(flips > 0, divide_or_zero(1.0, least), scale)
    by_flip = jnp.where(present, most_scale, divide_or_zero(1.0, with_added))
    return _Neighbourhoods(
        weights,
        scale,
        jnp.minimum(divide_or_zero(1.0, degree + flips * masses.max()), scale),
        most_scale,
        by_flip * sent,
        jnp.where(allowed, by_flip * jnp.where(present, -shares, masses), 0.0),
        jnp.where(present & (count <= flips), 1 / jnp.maximum(count, 1), 0.0),
    )


def _stages(steps: list[Step]) -> list[_Stage]:
    return [
        functools.partial(_affine, step)
        if isinstance(step, Affine)
        else functools.partial(_activation, step)
        for step in steps
    ]


def _in_turn(stages: list[_Stage], values: _Range) -> tuple[_Range, _Pullback]:
    pullbacks = []
    for stage in stages:
        values, pullback = stage(values)
        pullbacks.append(pullback)
    return values, lambda bound: functools.reduce(lambda b, pull: pull(b), pullbacks[::-1], bound)


def _layer(
    layer: object, name: str, around: _Neighbourhoods, flips: Array, terms: Array, states: _Range
) -> tuple[_Range, _Pullback]:
    if isinstance(layer, MessageLayer):
        raise ValueError(f"cannot certify {name} against flips: it is a MessageLayer")
    width = states.value.shape[1]
    steps, bypass = update_steps(layer, width, name)
    first = steps[0] if steps else None
    if isinstance(first, Affine):
        steps = steps[1:]
    else:
        first = Affine(jnp.eye(2 * width), jnp.zeros(2 * width))
    # The first matrix acts on each message before the sum, which keeps its cancellations.
    own = functools.partial(_affine, Affine(first.weight[:, :width], first.bias))
    neighbours = functools.partial(_aggregate, first.weight[:, width:], around, flips, terms)
    update = functools.partial(
        _in_turn, [functools.partial(_added, own, neighbours), *_stages(steps)]
    )
    if bypass is None:
        return update(states)
    return _added(
        update, functools.partial(_affine, Affine(bypass, jnp.zeros(len(bypass)))), states
    )


def _added(first: _Stage, second: _Stage, inputs: _Range) -> tuple[_Range, _Pullback]:
    (left, pull_left), (right, pull_right) = first(inputs), second(inputs)

    def pullback(bound: _Bound) -> _Bound:
        one = pull_left(bound)
        other = pull_right(bound._replace(fixed=one.fixed, prices=one.prices))
        return other._replace(slope=one.slope + other.slope, slack=one.slack + other.slack)

    # Each part has allowed for the rounding of this sum.
    return _Range(left.value + right.value, left.down + right.down, left.up + right.up), pullback


def _linear(weight: Array, inputs: _Range) -> tuple[_Range, _Pullback]:
    centre = (inputs.up - inputs.down) / 2 @ weight.T
    spread = (inputs.up + inputs.down) / 2 @ jnp.abs(weight).T
    if inputs.radius is not None:
        spread = jnp.broadcast_to(inputs.radius * jax.vmap(norm)(weight), centre.shape)

    def pullback(bound: _Bound) -> _Bound:
        return bound._replace(slope=bound.slope @ weight, slack=bound.slack @ jnp.abs(weight))

    return _Range(inputs.value @ weight.T, spread - centre, spread + centre), pullback


def _affine(step: Affine, inputs: _Range) -> tuple[_Range, _Pullback]:
    outputs, pullback = _linear(step.weight, inputs)
    size = inputs.size @ jnp.abs(step.weight).T + jnp.abs(step.bias)
    outputs = outputs._replace(value=outputs.value + step.bias)
    return _rounded(outputs, pullback, _rounding(size, 2 * step.weight.shape[1]))


def _aggregate(
    weight: Array, around: _Neighbourhoods, flips: Array, terms: Array, states: _Range
) -> tuple[_Range, _Pullback]:
    """The aggregate of `weight @ state`: the old neighbours' changes, plus a term for each flip."""
    messages, to_states = _linear(weight, states)
    value = around.scale * (around.weights @ messages.value)
    sizes = states.size @ jnp.abs(weight).T
    size = around.most_scale * (around.weights @ sizes)
    down, up = (
        around.most_scale * (around.weights @ side) for side in (messages.down, messages.up)
    )

    reach = jnp.abs(around.sent)
    if around.diluted is None:
        flip_down, flip_up, price = _flips_of_a_sum(around, messages)
    else:
        flip_down, flip_up, price = _flips_of_a_mean(around, messages, value)
        size *= 1 + flips * jnp.abs(around.diluted).max(axis=1, keepdims=True)
    size += flips * reach.max(axis=1, keepdims=True) * sizes.max(axis=0)
    down, up = down + flips * flip_down, up + flips * flip_up
    if around.emptying is not None:
        empties = around.emptying.any(axis=1, keepdims=True)
        down, up = jnp.maximum(down, empties * value), jnp.maximum(up, empties * -value)

    def pullback(bound: _Bound) -> _Bound:
        prices = price(bound.slope, bound.slack)
        scales = around.least_scale, around.most_scale
        bound = _scaled(scales, scales, bound)
        slope, slack = around.weights.T @ bound.slope, around.weights.T @ bound.slack
        return to_states(_Bound(slope, slack, bound.fixed, bound.prices + prices))

    error = _rounding(size, terms + 2 * weight.shape[1] + len(weight))
    return _rounded(_Range(value, down, up), pullback, error)


def _flips_of_a_sum(around: _Neighbourhoods, messages: _Range) -> tuple[Array, Array, _Pricing]:
    """How far one flip can lower and raise each aggregate, and the flips' prices."""
    lowest, highest = messages.value - messages.down, messages.value + messages.up
    added, removed = jax.nn.relu(around.sent), jax.nn.relu(-around.sent)

    def by_any(weights: Array, sizes: Array) -> Array:
        """At least `max_y weights[x, y] * sizes[y]`, without an `[n, n, d]` array."""
        return jnp.minimum(weights @ sizes, (weights.max(axis=0)[:, None] * sizes).max(axis=0))

    def price(slope: Array, slack: Array) -> Array:
        own = slack @ jnp.abs(centres).T + (jnp.abs(slope) + slack) @ radii.T
        return jnp.abs(around.sent) * own - around.sent * (slope @ centres.T)

    centres, radii = (highest + lowest) / 2, (messages.up + messages.down) / 2
    below, above = jax.nn.relu(-lowest), jax.nn.relu(highest)
    down = jnp.maximum(by_any(added, below), by_any(removed, above))
    return down, jnp.maximum(by_any(added, above), by_any(removed, below)), price


def _flips_of_a_mean(
    around: _Neighbourhoods, messages: _Range, value: Array
) -> tuple[Array, Array, _Pricing]:
    """The same for a mean, which a flip moves by the gap between the message and the mean."""
    centres = messages.value + (messages.up - messages.down) / 2
    radii, reach = (messages.up + messages.down) / 2, jnp.abs(around.sent)
    # [n, n, d]: flipping (x, y) moves x's mean by `change`, give or take `spread`.
    change = around.sent[..., None] * centres - around.diluted[..., None] * value[:, None]
    spread = reach[..., None] * radii

    def price(slope: Array, slack: Array) -> Array:
        prices = jnp.sum(slack[:, None] * jnp.abs(change) - slope[:, None] * change, axis=2)
        prices += reach * ((jnp.abs(slope) + slack) @ radii.T)
        emptied = jnp.sum(slope * value + slack * jnp.abs(value), axis=1, keepdims=True)
        # The divisor may be larger than assumed, so a flip that helps may hardly help.
        return jax.nn.relu(prices) + around.emptying * jax.nn.relu(emptied)

    # Both are at least 0, which the diagonal holds.
    return (spread - change).max(axis=1), (spread + change).max(axis=1), price


def _activation(step: Activation, inputs: _Range) -> tuple[_Range, _Pullback]:
    value, down, up, _ = inputs
    if step.leak is None:
        below, above = (
            _slope_range(step, value - down, value),
            _slope_range(step, value, value + up),
        )
        error = _rounding(1 + inputs.size, _ACTIVATION_TERMS)
    else:
        # The shares of the longest moves down and up that lie above 0 give the secants' slopes.
        here = value > 0
        crossing = divide_or_zero(value, jnp.maximum(jnp.where(here, down, up), jnp.abs(value)))
        shares = here, jnp.where(here, crossing, 0.0), jnp.where(here, 1.0, 1 + crossing)
        near, far_below, far_above = (step.leak + (1 - step.leak) * share for share in shares)
        below, above = (near, far_below), (near, far_above)
        error = _rounding(step.slope * inputs.size, 0)
    if step.leak is not None and step.leak >= 0:
        fall, rise = down * far_below, up * far_above
    else:
        moves = [-down * slope for slope in below] + [up * slope for slope in above]
        fall, rise = (jax.nn.relu(jnp.max(sign * jnp.stack(moves), axis=0)) for sign in (-1, 1))
    outputs = _Range(step.function(value), fall, rise)
    return _rounded(outputs, functools.partial(_scaled, below, above), error)


def _slope_range(step: Activation, start: Array, stop: Array) -> tuple[Array, Array]:
    points = jnp.stack([start, stop, *(jnp.clip(turn, start, stop) for turn in step.turns)])
    slopes = jax.jvp(step.function, (points,), (jnp.ones_like(points),))[1]
    return slopes.min(axis=0), slopes.max(axis=0)


def _scaled(below: tuple[Array, Array], above: tuple[Array, Array], bound: _Bound) -> _Bound:
    """Back through a factor that lies between one pair for a fall, and another for a rise."""
    most = jnp.maximum(*(bound.slope * x + bound.slack * jnp.abs(x) for x in below))
    least = jnp.minimum(*(bound.slope * x - bound.slack * jnp.abs(x) for x in above))
    return bound._replace(slope=(most + least) / 2, slack=jax.nn.relu(most - least) / 2)


def _pool(weights: Array, terms: Array, states: _Range) -> tuple[_Range, _Pullback]:
    def pullback(bound: _Bound) -> _Bound:
        column = weights[:, None]
        return bound._replace(slope=column * bound.slope, slack=column * bound.slack)

    pooled = _Range(*(weights[None] @ part for part in states[:3]))
    return _rounded(pooled, pullback, _rounding(weights[None] @ states.size, 2 * terms))


def _rounding(size: Array, terms: Array) -> Array:
    """The most that rounding does to a step that adds so many terms, whose sizes sum to `size`.

    One sum is off by at most `terms * eps / 2 * size`, in any order. That is allowed four times:
    for the model on the changed graph, the value here, the range and the backward pass. Eight more
    terms cover the products and additions around the sum, and the floor covers underflow.
    """
    precision = jnp.finfo(working_dtype())
    floor = float(precision.tiny) ** 0.25
    return jax.lax.stop_gradient(2 * (terms + 8) * float(precision.eps) * (size + floor))


def _rounded(outputs: _Range, pullback: _Pullback, error: Array) -> tuple[_Range, _Pullback]:
    """Rounding counts as one more change to a step's outputs."""

    def paid(bound: _Bound) -> _Bound:
        cost = jnp.sum((jnp.abs(bound.slope) + bound.slack) * error)
        return pullback(bound._replace(fixed=bound.fixed + cost))

    return _Range(outputs.value, outputs.down + error, outputs.up + error), paid
