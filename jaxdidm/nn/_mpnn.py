"""The general message-passing network."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from jaxdidm._arrays import Array, usual_settings, whole_number, working_dtype
from jaxdidm._graph import device
from jaxdidm._graph.foreign import as_graph
from jaxdidm._graph.graph import Graph
from jaxdidm._metrics.didm import DIDM
from jaxdidm.nn._edge_reading import EdgeReading
from jaxdidm.nn._measures import GraphMeasures
from jaxdidm.nn._messages import (
    Function,
    MessageLayer,
    StandardUpdate,
    WithTransmissions,
    functions,
)


class MPNN(eqx.Module):
    """A message-passing network: `h <- update([h, neighbourhood's integral of h])`, then pooling.

    Calling it on a graph gives a vector. It works under jit, vmap and grad, in the weights and in
    the graph. All its functions take one vector and return one.

    Args:
        in_size: the number of feature columns.
        layers: for each round, an update function, which takes the node's state and the aggregate
            joined into one vector, or a `MessageLayer`.
        initial: from a node's features to its first state. None is the identity.
        readout: from the pooled last states to the output. None is the identity.
        normalize: what the sum over neighbours is divided by, as in `DIDM`.
        pooling: `"mean"` or `"sum"`, over the nodes' last states.

    Example:
        >>> import jaxdidm as jd
        >>> model = jd.nn.MPNN(1, [lambda joined: joined[1:]], normalize=1)  # sums the neighbours
        >>> model.node_states(jd.Graph.from_edges([(0, 1), (1, 2)])).tolist()
        [[1.0], [2.0], [1.0]]

    Reference:
        Rauchwerger, Jegelka and Levie, *Generalization, Expressivity, and Universality of Graph
        Neural Networks on Attributed Graphs*, Definitions 7 to 9.
    """

    initial: Function
    layers: tuple[Function | MessageLayer, ...]
    readout: Function
    in_size: int = eqx.field(static=True)
    normalize: str | float = eqx.field(static=True)
    pooling: str = eqx.field(static=True, default="mean")
    _edges: EdgeReading = eqx.field(static=True, default=EdgeReading(), repr=False)

    def __init__(
        self,
        in_size: int,
        layers: Sequence[Function | MessageLayer],
        *,
        initial: Function | None = None,
        readout: Function | None = None,
        normalize: str | float = "nodes",
        pooling: str = "mean",
    ) -> None:
        if pooling not in ("mean", "sum"):
            raise ValueError(f'pooling must be "mean" or "sum"; got {pooling!r}')
        self.pooling, self._edges = pooling, EdgeReading()
        self.in_size = whole_number(in_size, "in_size", 1)
        self.layers = functions(layers, "layers")
        self.initial = eqx.nn.Identity() if initial is None else initial
        self.readout = eqx.nn.Identity() if readout is None else readout
        normalize = DIDM(normalize=normalize).normalize
        self.normalize = normalize if isinstance(normalize, str) else float(normalize)
        vector_sizes(self)

    @property
    def depth(self) -> int:
        """The number of rounds of message passing."""
        return len(self.layers)

    @property
    def metric(self) -> DIDM:
        """The distance that the model is Lipschitz in: DIDM with its depth and `normalize`.

        With sum pooling that holds between graphs of one size.
        """
        return DIDM(self.depth, self.normalize)

    @usual_settings()
    def __call__(self, graph: Graph) -> jax.Array:
        """The output vector. It is NaN if a traced graph holds bad numbers."""
        return _output(self, self._checked(graph))

    @usual_settings()
    def node_states(self, graph: Graph) -> jax.Array:
        """`[n, d]`: each node's last state, and zeros on padding."""
        return _node_states(self, self._checked(graph))

    def to_standard(self) -> "MPNN":
        """The same function with no `MessageLayer`: wider states carry what each one transmits.

        This is Proposition 47 of the paper. The result holds a message layer's weights twice, so
        train and certify the original.
        """
        sizes = vector_sizes(self)
        chain = [self.initial]
        for layer, size in zip(self.layers, sizes, strict=False):
            if isinstance(layer, MessageLayer):
                chain[-1] = WithTransmissions(chain[-1], layer)
                layer = StandardUpdate(layer, size)
            chain.append(layer)
        first, *updates = chain
        return MPNN(
            self.in_size,
            updates,
            initial=first,
            readout=self.readout,
            normalize=self.normalize,
            pooling=self.pooling,
        )._reading(self._edges)

    def _reading(self, edges: EdgeReading) -> "MPNN":
        model = copy.copy(self)
        object.__setattr__(model, "_edges", edges)
        return model

    def _checked(self, graph: Graph, name: str = "the graph") -> Graph:
        graph = as_graph(graph, edge_features=False)
        if graph.features.shape[-1] != self.in_size:
            raise ValueError(
                f"the model takes {self.in_size} feature columns, "
                f"but {name} has {graph.features.shape[-1]}"
            )
        self._edges.check(graph, name)
        return graph

    def _run(self, graph: Graph) -> tuple[GraphMeasures, Array]:
        measures = GraphMeasures.of(self._edges.read(graph), self._edges.divisor(self.normalize))
        # Padding borrows a real node's features: zeros may lie outside the domain of `initial`.
        features, real = measures.graph.features, measures.graph.node_weights != 0
        features = jnp.where(real[:, None], features, features[jnp.argmax(real)])
        return measures, self._propagate(features, measures.aggregate)

    def _propagate(self, features: Array, aggregate: Callable[[Array], Array]) -> Array:
        # Accelerators round float32 products coarsely by default, enough to break a certificate.
        with jax.default_matmul_precision("highest"):
            states = jax.vmap(self.initial)(features)
            for layer in self.layers:
                if isinstance(layer, MessageLayer):
                    transmitted = aggregate(jax.vmap(layer._transmit)(states))
                    states = jax.vmap(layer._receive)(states, transmitted)
                else:
                    states = jax.vmap(layer)(jnp.concatenate([states, aggregate(states)], axis=1))
            return states

    def _read(self, mean: Array, size: Array) -> Array:
        """The output, from the mean of the last states and the sum of the node weights."""
        with jax.default_matmul_precision("highest"):
            return jnp.atleast_1d(self.readout(size * mean if self.pooling == "sum" else mean))


def require_mpnn(model: Any, name: str = "model") -> None:
    if not isinstance(model, MPNN):
        raise ValueError(
            f"{name} must be a jaxdidm.nn.MPNN, GIN or GraphConv; got {type(model).__name__}"
        )


def count_classes(model: MPNN) -> int:
    """The number of outputs, which must be a classifier's."""
    size = vector_sizes(model)[-1]
    if size < 2:
        raise ValueError(f"a classifier needs one output for each class, at least 2; got {size}")
    return size


# Outside jit, each new shape of graph would compile every operation on its own.
@eqx.filter_jit
def _output(model: MPNN, graph: Graph) -> Array:
    measures, states = model._run(graph)
    size = measures.graph.node_weights.sum()
    return model._read(measures.pool(states), size) * _validity(measures.graph)


@eqx.filter_jit
def _node_states(model: MPNN, graph: Graph) -> Array:
    measures, states = model._run(graph)
    return measures.without_padding(states) * _validity(measures.graph)


def _validity(graph: Graph) -> Array:
    return jnp.where(device.is_valid(graph), 1.0, jnp.nan)


def vector_sizes(model: MPNN) -> list[int]:
    """The length of the first state, of each later one and of the output; names a misfit."""

    def size_after(function: Function, size: int, name: str, takes: str = "") -> int:
        inputs = jax.ShapeDtypeStruct((size,), working_dtype())
        try:
            shape = jax.eval_shape(lambda vector: jnp.asarray(function(vector)), inputs).shape
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{name} must take one vector of length {size}{takes}: {error}"
            ) from error
        if len(shape) != 1:
            raise ValueError(f"{name} must return a vector; it returned shape {shape}")
        return shape[0]

    sizes = [size_after(model.initial, model.in_size, "initial")]
    for index, layer in enumerate(model.layers):
        name, size = f"layers[{index}]", sizes[-1]
        aggregated = {size}
        if isinstance(layer, MessageLayer):
            aggregated = {
                size_after(function, size, f"{name}.{kind}[{term}]")
                for kind in ("receivers", "transmitters")
                for term, function in enumerate(getattr(layer, kind))
            }
            if len(aggregated) > 1:
                raise ValueError(
                    f"the receivers and transmitters of {name} must return vectors of one length; "
                    f"got lengths {sorted(aggregated)}"
                )
            layer, name = layer.update, f"{name}.update"
        takes = ", the state and the aggregate joined"
        sizes.append(size_after(layer, size + aggregated.pop(), name, takes))
    return [*sizes, size_after(lambda x: jnp.atleast_1d(model.readout(x)), sizes[-1], "readout")]
