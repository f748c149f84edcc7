"""The two networks of the paper's experiments, and the parts that imported ones need."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp

from jaxdidm._arrays import Array, whole_number
from jaxdidm._settings import checked_number
from jaxdidm.nn._messages import Function
from jaxdidm.nn._mpnn import MPNN


class GINUpdate(eqx.Module):
    first: eqx.nn.Linear
    second: eqx.nn.Linear
    # Batch normalisation at inference: its statistics fold into one factor and shift a channel.
    scale: Array
    shift: Array
    epsilon: float = eqx.field(static=True)
    skip: bool = eqx.field(static=True)

    def __init__(self, in_size: int, size: int, epsilon: float, skip: bool, key: Array) -> None:
        keys = jax.random.split(key)
        self.first = eqx.nn.Linear(in_size, size, key=keys[0])
        self.second = eqx.nn.Linear(size, size, key=keys[1])
        self.scale, self.shift = jnp.ones(size), jnp.zeros(size)
        self.epsilon, self.skip = epsilon, skip

    def __call__(self, joined: Array) -> Array:
        state, aggregate = jnp.split(joined, 2)
        hidden = jax.nn.relu(self.first((1 + self.epsilon) * state + aggregate))
        result = self.scale * jax.nn.relu(self.second(hidden)) + self.shift
        return state + result if self.skip else result


class GraphConvUpdate(eqx.Module):
    own: eqx.nn.Linear
    neighbours: eqx.nn.Linear
    skip: bool = eqx.field(static=True)

    def __init__(self, in_size: int, size: int, skip: bool, key: Array) -> None:
        keys = jax.random.split(key)
        self.own = eqx.nn.Linear(in_size, size, use_bias=False, key=keys[0])
        self.neighbours = eqx.nn.Linear(in_size, size, key=keys[1])
        self.skip = skip

    def __call__(self, joined: Array) -> Array:
        state, aggregate = jnp.split(joined, 2)
        result = self.own(state) + self.neighbours(aggregate)
        return state + result if self.skip else result


class Bypassed(eqx.Module):
    """An update, plus a linear map of the node's state that has no bias."""

    function: Function
    bypass: eqx.nn.Linear

    def __call__(self, joined: Array) -> Array:
        return self.function(joined) + self.bypass(jnp.split(joined, 2)[0])


class LeakyReLU(eqx.Module):
    leak: float = eqx.field(static=True)

    def __call__(self, inputs: Array) -> Array:
        return jax.nn.leaky_relu(inputs, self.leak)


class GIN(MPNN):
    """The graph isomorphism network, with normalised sums.

    A layer applies linear, ReLU, linear, ReLU and batch normalisation to
    `(1 + epsilon) * state + aggregate`; each after the first adds its input. Batch normalisation
    has its inference form, a trained factor and shift for each channel, so a graph's output never
    depends on its batch.

    Args:
        in_size, hidden_size: the number of feature columns, and the length of a state.
        depth: the number of layers.
        key: a JAX key for the initial weights.
        out_size: the size of a linear readout, such as the number of classes. None means none.
        normalize: what the sum over neighbours is divided by, as in `DIDM`.
        epsilon: the extra weight on a node's own state. It is not trained.
        pooling: `"mean"` or `"sum"`, over the nodes' last states.

    Example:
        >>> import jax
        >>> import jaxdidm as jd
        >>> model = jd.nn.GIN(1, 8, depth=2, key=jax.random.key(0))
        >>> model(jd.Graph.from_edges([(0, 1), (1, 2)])).shape
        (8,)

    Reference:
        Rauchwerger, Jegelka and Levie, *Generalization, Expressivity, and Universality of Graph
        Neural Networks on Attributed Graphs*, Appendices A.2.1 and M.2.1.
    """

    def __init__(
        self,
        in_size: int,
        hidden_size: int,
        *,
        depth: int,
        key: Array,
        out_size: int | None = None,
        normalize: str | float = "nodes",
        epsilon: float = 0.0,
        pooling: str = "mean",
    ) -> None:
        epsilon = checked_number(epsilon, "epsilon")

        def update(size: int, skip: bool, key: Array) -> Function:
            return GINUpdate(size, hidden_size, epsilon, skip, key)

        layers, readout = _parts(update, in_size, hidden_size, out_size, depth, key)
        super().__init__(in_size, layers, readout=readout, normalize=normalize, pooling=pooling)


class GraphConv(MPNN):
    """A linear network: a layer is `W state + V aggregate + b`, then comes pooling.

    Each layer after the first adds its input. The arguments are those of `GIN`, less `epsilon`.

    Example:
        >>> import jax
        >>> import jaxdidm as jd
        >>> model = jd.nn.GraphConv(1, 8, depth=2, out_size=3, key=jax.random.key(0))
        >>> model(jd.Graph.from_edges([(0, 1), (1, 2)])).shape
        (3,)

    Reference:
        Rauchwerger, Jegelka and Levie, *Generalization, Expressivity, and Universality of Graph
        Neural Networks on Attributed Graphs*, Appendix M.2.1.
    """

    def __init__(
        self,
        in_size: int,
        hidden_size: int,
        *,
        depth: int,
        key: Array,
        out_size: int | None = None,
        normalize: str | float = "nodes",
        pooling: str = "mean",
    ) -> None:
        def update(size: int, skip: bool, key: Array) -> Function:
            return GraphConvUpdate(size, hidden_size, skip, key)

        layers, readout = _parts(update, in_size, hidden_size, out_size, depth, key)
        super().__init__(in_size, layers, readout=readout, normalize=normalize, pooling=pooling)


def _parts(
    update: Callable[[int, bool, Array], Function],
    in_size: int,
    hidden_size: int,
    out_size: int | None,
    depth: int,
    key: Array,
) -> tuple[list[Function], Function | None]:
    in_size = whole_number(in_size, "in_size", 1)
    hidden_size = whole_number(hidden_size, "hidden_size", 1)
    readout_key, first_key, *keys = jax.random.split(key, whole_number(depth, "depth", 1) + 1)
    layers = [update(in_size, False, first_key), *(update(hidden_size, True, key) for key in keys)]
    if out_size is None:
        return layers, None
    return layers, eqx.nn.Linear(
        hidden_size, whole_number(out_size, "out_size", 1), key=readout_key
    )
