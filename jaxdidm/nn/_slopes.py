"""The functions inside a network, read as steps, and their Euclidean Lipschitz constants.

Types must match exactly: a subclass may compute something else.
"""

import functools
import inspect
import math
from typing import Any, NamedTuple, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp

from jaxdidm._arrays import Array
from jaxdidm._cascade.feature_cost import euclidean
from jaxdidm.nn._architectures import (
    GIN,
    Bypassed,
    GINUpdate,
    GraphConv,
    GraphConvUpdate,
    LeakyReLU,
)
from jaxdidm.nn._messages import Function
from jaxdidm.nn._mpnn import MPNN

_IDENTITIES = (
    jax.nn.identity,
    inspect.signature(eqx.nn.MLP.__init__).parameters["final_activation"].default,
)


class Affine(NamedTuple):
    weight: Array
    bias: Array


class Activation(NamedTuple):
    """A function that acts on every entry alone."""

    function: Function
    slope: float  # the largest in size, rounded up
    leak: float | None = None  # if it is x above 0 and leak * x below; else it is smooth
    turns: tuple[float, ...] = ()  # where a smooth one's slope has a peak or a trough


Step: TypeAlias = Affine | Activation

exact_gelu = functools.partial(jax.nn.gelu, approximate=False)

ACTIVATIONS = (
    Activation(jax.nn.relu, 1.0, leak=0.0),
    Activation(jax.nn.leaky_relu, 1.0, leak=0.01),
    Activation(jnp.abs, 1.0, leak=-1.0),
    Activation(jax.nn.elu, 1.0),
    Activation(jax.nn.softplus, 1.0),
    Activation(jax.nn.tanh, 1.0, turns=(0.0,)),
    Activation(jnp.tanh, 1.0, turns=(0.0,)),
    Activation(jax.nn.sigmoid, 0.25, turns=(0.0,)),
    Activation(jax.nn.silu, 1.1, turns=(-2.3993572805, 2.3993572805)),
    Activation(jax.nn.gelu, 1.13, turns=(-1.4185040088, 1.4185040088)),
    Activation(exact_gelu, 1.13, turns=(-(2**0.5), 2**0.5)),
)


class UpdateSlopes(NamedTuple):
    own: Array  # in the node's state
    neighbours: Array  # in the aggregate
    joint: Array  # in the two joined


class Chain(NamedTuple):
    """A function as its steps."""

    steps: list[Step]

    def slope(self) -> Array:
        return math.prod(
            (spectral_norm(s.weight) if isinstance(s, Affine) else s.slope for s in self.steps),
            start=1.0,
        )


def norm(vector: Array) -> Array:
    """The Euclidean norm, with a finite gradient at 0."""
    return euclidean(vector, jnp.zeros_like(vector))


def spectral_norm(matrix: Array) -> Array:
    return jnp.linalg.svd(matrix, compute_uv=False)[0]


def require_covered(model: Any) -> None:
    if type(model) not in (MPNN, GIN, GraphConv):
        raise ValueError(
            f"cannot certify a {type(model).__name__}: the proof covers jaxdidm.nn's MPNN, GIN "
            "and GraphConv, and not their subclasses"
        )


def chain(function: Any, name: str) -> Chain:
    """The steps of a function, or a ValueError that names the part it cannot certify."""
    parts: list[tuple[Any, str]] = []
    if type(function) is eqx.nn.Linear:
        return Chain([_affine(function, name)])
    elif type(function) is LeakyReLU:
        return Chain([Activation(function, max(1.0, abs(function.leak)), function.leak)])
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
        activation = next((known for known in ACTIVATIONS if function is known.function), None)
        if activation is None:
            raise _refusal(function, name)
        return Chain([activation])
    return Chain([step for part in parts for step in chain(*part).steps])


def update_steps(update: Any, state_size: int, name: str) -> tuple[list[Step], Array]:
    """The steps on a state and an aggregate joined, and a matrix, or None, that adds the state."""
    if type(update) is Bypassed:
        bypass = _affine(update.bypass, f"{name}.bypass").weight
        return chain(update.function, f"{name}.function").steps, bypass
    if type(update) is GINUpdate:
        (weight, bias), relu = _affine(update.first, f"{name}.first"), ACTIVATIONS[0]
        first = Affine(jnp.hstack([(1 + update.epsilon) * weight, weight]), bias)
        last = Affine(jnp.diag(update.scale), update.shift)
        steps: list[Step] = [first, relu, _affine(update.second, f"{name}.second"), relu, last]
    elif type(update) is GraphConvUpdate:
        own, other = (
            _affine(update.own, f"{name}.own"),
            _affine(update.neighbours, f"{name}.neighbours"),
        )
        steps = [Affine(jnp.hstack([own.weight, other.weight]), own.bias + other.bias)]
    else:
        return chain(update, name).steps, None
    return steps, jnp.eye(state_size) if update.skip else None


def update_slopes(update: Any, state_size: int, name: str) -> UpdateSlopes:
    """The slopes of a function of a state and an aggregate joined."""
    if type(update) is GINUpdate:
        # The factors act on each channel alone, as ReLU does, so they can join the matrix.
        second = update.scale[:, None] * _affine(update.second, f"{name}.second").weight
        slope = spectral_norm(second) * spectral_norm(_affine(update.first, f"{name}.first").weight)
        own = (1 + update.epsilon) * slope + update.skip
        return UpdateSlopes(own, slope, norm(jnp.stack([own, slope])))
    steps, bypass = update_steps(update, state_size, name)
    first = next((step for step in steps if isinstance(step, Affine)), None)
    # Activations before the first matrix keep the state and the aggregate apart.
    own = neighbours = joint = Chain([step for step in steps if step is not first]).slope()
    if first is not None:
        matrix = first.weight
        if bypass is not None and len(steps) == 1:
            matrix, bypass = matrix + jnp.pad(bypass, ((0, 0), (0, state_size))), None
        blocks = matrix[:, :state_size], matrix[:, state_size:], matrix
        own, neighbours, joint = (joint * spectral_norm(block) for block in blocks)
    added = 0.0 if bypass is None else spectral_norm(bypass)
    return UpdateSlopes(own + added, neighbours, joint + added)


def _affine(linear: Any, name: str) -> Affine:
    if type(linear) is not eqx.nn.Linear:
        raise _refusal(linear, name)
    if linear.weight.ndim != 2:
        raise ValueError(
            f"{name} has weights of shape {linear.weight.shape}; "
            "for an ensemble of models, use equinox.filter_vmap"
        )
    return Affine(
        linear.weight, jnp.zeros(len(linear.weight)) if linear.bias is None else linear.bias
    )


def _refusal(function: Any, name: str) -> ValueError:
    kind = getattr(function, "__name__", type(function).__name__)
    return ValueError(
        f"cannot certify {name} ({kind}): its Lipschitz constant is unknown. Build it from "
        "equinox.nn's Linear, MLP, Sequential, Lambda and Identity, with jax.nn's relu, "
        "leaky_relu, elu, softplus, tanh, sigmoid, silu or gelu."
    )
