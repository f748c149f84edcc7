"""Lipschitz constants of the functions inside a network, in the Euclidean norm.

Types must match exactly: a subclass may compute something else.
"""

import inspect
import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from jaxdidm._arrays import Array
from jaxdidm._cascade.feature_cost import euclidean
from jaxdidm.nn._architectures import GINUpdate, GraphConvUpdate

_IDENTITIES = (
    jax.nn.identity,
    inspect.signature(eqx.nn.MLP.__init__).parameters["final_activation"].default,
)

# Each acts on every entry alone; the number is its largest slope, rounded up.
ACTIVATIONS = (
    (jax.nn.relu, 1.0),
    (jax.nn.leaky_relu, 1.0),
    (jax.nn.elu, 1.0),
    (jax.nn.softplus, 1.0),
    (jax.nn.tanh, 1.0),
    (jnp.tanh, 1.0),
    (jnp.abs, 1.0),
    (jax.nn.sigmoid, 0.25),
    (jax.nn.silu, 1.1),
    (jax.nn.gelu, 1.13),
)


class UpdateSlopes(NamedTuple):
    own: Array  # in the node's state
    neighbours: Array  # in the aggregate
    joint: Array  # in the two joined


class Chain(NamedTuple):
    """A function as its steps: a matrix for a linear one, a slope for an activation."""

    steps: list[Array]

    def slope(self) -> Array:
        return math.prod(
            (step if isinstance(step, float) else spectral_norm(step) for step in self.steps),
            start=1.0,
        )


def norm(vector: Array) -> Array:
    """The Euclidean norm, with a finite gradient at 0."""
    return euclidean(vector, jnp.zeros_like(vector))


def spectral_norm(matrix: Array) -> Array:
    return jnp.linalg.svd(matrix, compute_uv=False)[0]


def chain(function: Any, name: str) -> Chain:
    """The steps of a function, or a ValueError that names the part it cannot certify."""
    parts: list[tuple[Any, str]] = []
    if type(function) is eqx.nn.Linear:
        return Chain([_weight(function, name)])
    elif type(function) is eqx.nn.Lambda:
        parts = [(function.fn, f"{name}.fn")]
    elif type(function) is eqx.nn.Sequential:
        parts = [(layer, f"{name}.layers[{index}]") for index, layer in enumerate(function.layers)]
    elif type(function) is eqx.nn.MLP:
        for index, layer in enumerate(function.layers):
            after = "activation" if index < len(function.layers) - 1 else "final_activation"
            parts.append((layer, f"{name}.layers[{index}]"))
            parts.append((getattr(function, after), f"{name}.{after}"))
    elif type(function) is not eqx.nn.Identity and not any(function is f for f in _IDENTITIES):
        slope = next((slope for known, slope in ACTIVATIONS if function is known), None)
        if slope is None:
            raise _refusal(function, name)
        return Chain([slope])
    return Chain([step for part in parts for step in chain(*part).steps])


def update_slopes(update: Any, state_size: int, name: str) -> UpdateSlopes:
    """The slopes of a function of a state and an aggregate joined."""
    if type(update) is GINUpdate:
        # The factors act on each channel alone, as ReLU does, so they can join the matrix.
        second = update.scale[:, None] * _weight(update.second, f"{name}.second")
        slope = spectral_norm(second) * spectral_norm(_weight(update.first, f"{name}.first"))
        own = (1 + update.epsilon) * slope + update.skip
        return UpdateSlopes(own, slope, norm(jnp.stack([own, slope])))
    if type(update) is GraphConvUpdate:
        own = _weight(update.own, f"{name}.own")
        own += update.skip * jnp.eye(len(own), state_size, dtype=own.dtype)
        steps = [jnp.hstack([own, _weight(update.neighbours, f"{name}.neighbours")])]
    else:
        steps = chain(update, name).steps
    first = next((index for index, step in enumerate(steps) if not isinstance(step, float)), None)
    if first is None:
        slope = Chain(steps).slope()
        return UpdateSlopes(slope, slope, slope)
    # Activations before the first matrix keep the state and the aggregate apart.
    matrix, rest = steps[first], Chain(steps[:first] + steps[first + 1 :]).slope()
    blocks = matrix[:, :state_size], matrix[:, state_size:], matrix
    return UpdateSlopes(*(rest * spectral_norm(block) for block in blocks))


def _weight(linear: Any, name: str) -> Array:
    if type(linear) is not eqx.nn.Linear:
        raise _refusal(linear, name)
    if linear.weight.ndim != 2:
        raise ValueError(
            f"{name} has weights of shape {linear.weight.shape}; "
            "for an ensemble of models, use equinox.filter_vmap"
        )
    return linear.weight


def _refusal(function: Any, name: str) -> ValueError:
    kind = getattr(function, "__name__", type(function).__name__)
    return ValueError(
        f"cannot certify {name} ({kind}): its Lipschitz constant is unknown. Build it from "
        "equinox.nn's Linear, MLP, Sequential, Lambda and Identity, with jax.nn's relu, "
        "leaky_relu, elu, softplus, tanh, sigmoid, silu or gelu."
    )
