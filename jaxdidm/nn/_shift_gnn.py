"""The network built on a graph matrix S, whose limit is the continuous GNN."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp

from jaxdidm._arrays import Array, usual_settings, whole_number
from jaxdidm._graph.foreign import as_graph
from jaxdidm._graph.graph import Graph
from jaxdidm.nn._shifts import SHIFTS, Shift, checked_shift


class ShiftGNN(eqx.Module):
    """Layers `Z <- activation(Z t0 + S Z t1 + ... + b)`, then a linear map at each node.

    Calling it gives the mean of `node_outputs`. On a graphon's `to_graph` it is the continuous GNN.
    It works under jit, vmap and grad. `layers[l].weight` holds the transposes of t0, t1, ... side
    by side.

    Args:
        in_size, hidden_size: the number of feature columns, and the length of a state.
        depth: the number of layers.
        key: a JAX key for the initial weights.
        out_size: the length of an output. None means `hidden_size`.
        shift: which S. With A the adjacency over the graph's size and D its row sums:
            `"adjacency"` A, `"laplacian"` D - A, `"normalized_adjacency"` N = D^(-1/2) A D^(-1/2),
            `"normalized_laplacian"` I - N, `"mean"` D^(-1) A, or `"max"` over the neighbours.
        degree: the highest power of S in a layer; above 1, a layer is a polynomial filter.
        activation: applied to each entry.

    Example:
        >>> import jax
        >>> import jaxdidm as jd
        >>> model = jd.nn.ShiftGNN(1, 8, depth=2, out_size=3, shift="mean", key=jax.random.key(0))
        >>> limit = jd.graphons.BlockModel([[0.8, 0.1], [0.1, 0.5]], signal=[0.0, 1.0]).to_graph()
        >>> model(limit).shape, model.node_outputs(limit).shape
        ((3,), (2, 3))

    Reference:
        Cordonnier, Keriven, Tremblay and Vaiter, *Seeking universal approximation for continuous
        limits of GNNs on large random graphs*.
    """

    layers: tuple[eqx.nn.Linear, ...]
    readout: eqx.nn.Linear
    activation: Callable[[Array], Array]
    in_size: int = eqx.field(static=True)
    shift: str = eqx.field(static=True)
    degree: int = eqx.field(static=True)

    def __init__(
        self,
        in_size: int,
        hidden_size: int,
        *,
        depth: int,
        key: Array,
        out_size: int | None = None,
        shift: str = "adjacency",
        degree: int = 1,
        activation: Callable[[Array], Array] = jax.nn.relu,
    ) -> None:
        self.in_size = whole_number(in_size, "in_size", 1)
        self.shift = checked_shift(shift, SHIFTS)
        self.degree = whole_number(degree, "degree", 1)
        if not callable(activation):
            raise ValueError(f"activation must be a function; got {activation!r}")
        self.activation = activation
        hidden_size = whole_number(hidden_size, "hidden_size", 1)
        out_size = hidden_size if out_size is None else whole_number(out_size, "out_size", 1)
        sizes = [self.in_size] + [hidden_size] * (whole_number(depth, "depth", 1) - 1)
        readout_key, *keys = jax.random.split(key, len(sizes) + 1)
        self.layers = tuple(
            eqx.nn.Linear((self.degree + 1) * size, hidden_size, key=key)
            for size, key in zip(sizes, keys, strict=True)
        )
        self.readout = eqx.nn.Linear(hidden_size, out_size, key=readout_key)

    def __call__(self, graph: Graph) -> jax.Array:
        """The pooled output. It is NaN if a traced graph holds bad numbers."""
        return self._run(graph)[1]

    def node_outputs(self, graph: Graph) -> jax.Array:
        """`[n, out_size]`: each node's output, and zeros on padding."""
        return self._run(graph)[0]

    @usual_settings()
    def _run(self, graph: Graph) -> tuple[Array, Array]:
        graph = as_graph(graph, edge_features=False)
        if graph.features.shape[-1] != self.in_size:
            raise ValueError(
                f"the model takes {self.in_size} feature columns, "
                f"but the graph has {graph.features.shape[-1]}"
            )
        return _outputs(self, graph)


@eqx.filter_jit
def _outputs(model: ShiftGNN, graph: Graph) -> tuple[Array, Array]:
    shift = Shift.of(graph, model.shift)
    states = shift.measures.graph.features
    with jax.default_matmul_precision("highest"):
        for layer in model.layers:
            powers = [states]
            for _ in range(model.degree):
                powers.append(shift(powers[-1]))
            states = model.activation(jax.vmap(layer)(jnp.concatenate(powers, axis=1)))
        outputs = shift.result(jax.vmap(model.readout)(states))
    return outputs, shift.measures.pool(outputs)
