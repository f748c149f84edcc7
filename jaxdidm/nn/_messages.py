"""Layers with message functions, and the two functions that put them in standard form."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import equinox as eqx
import jax.numpy as jnp

from jaxdidm._arrays import Array

Function: TypeAlias = Callable[[Array], Array]


class MessageLayer(eqx.Module):
    """A layer of an `MPNN` whose messages depend on both ends of an edge.

    The message from a neighbour in state b to a node in state a is
    `sum_k receivers[k](a) * transmitters[k](b)`. The product form lets the layer cost one sum over
    the edges, with no function called on an edge.

    Args:
        update: takes the node's state and its aggregated message, joined into one vector.
        receivers, transmitters: equally many functions from a state to vectors of one length.

    Example:
        >>> import jax.numpy as jnp
        >>> import jaxdidm as jd
        >>> layer = jd.nn.MessageLayer(lambda x: x[1:], [jnp.square], [jnp.abs])
        >>> jd.nn.MPNN(1, [layer])(jd.Graph.from_edges([(0, 1)], features=[1.0, -2.0])).tolist()
        [1.5]

    Reference:
        Rauchwerger, Jegelka and Levie, *Generalization, Expressivity, and Universality of Graph
        Neural Networks on Attributed Graphs*, Definitions 40 to 42.
    """

    update: Function
    receivers: tuple[Function, ...]
    transmitters: tuple[Function, ...]

    def __init__(
        self, update: Function, receivers: Sequence[Function], transmitters: Sequence[Function]
    ) -> None:
        self.update = update
        self.receivers = functions(receivers, "receivers")
        self.transmitters = functions(transmitters, "transmitters")
        if not 0 < len(self.receivers) == len(self.transmitters):
            raise ValueError(
                "a MessageLayer needs equally many receivers and transmitters, at least one; "
                f"got {len(self.receivers)} and {len(self.transmitters)}"
            )

    def _transmit(self, state: Array) -> Array:
        return jnp.stack([function(state) for function in self.transmitters]).ravel()

    def _receive(self, state: Array, transmitted: Array) -> Array:
        """The new state, from the neighbourhood's integral of `_transmit`."""
        factors = jnp.stack([function(state) for function in self.receivers])
        message = jnp.sum(factors * transmitted.reshape(factors.shape), axis=0)
        return self.update(jnp.concatenate([state, message]))


class WithTransmissions(eqx.Module):
    """A function whose result also carries what the next layer transmits."""

    function: Function
    next_layer: MessageLayer

    def __call__(self, inputs: Array) -> Array:
        state = self.function(inputs)
        return jnp.concatenate([state, self.next_layer._transmit(state)])


class StandardUpdate(eqx.Module):
    """A `MessageLayer` as a plain update of states that carry their transmissions."""

    layer: MessageLayer
    state_size: int = eqx.field(static=True)

    def __call__(self, joined: Array) -> Array:
        state, aggregate = jnp.split(joined, 2)
        return self.layer._receive(state[: self.state_size], aggregate[self.state_size :])


def functions(given: Sequence, name: str) -> tuple:
    # A list or tuple only: a lone `Sequential` can be iterated too, and would be taken apart.
    if not isinstance(given, list | tuple):
        raise ValueError(f"{name} must be a list of functions; got {type(given).__name__}")
    return tuple(given)
