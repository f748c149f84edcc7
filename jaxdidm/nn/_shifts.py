"""The graph matrices S, in the form that has a limit on large graphs, and polynomials of them."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from jaxdidm._arrays import Array, as_floats, divide_or_zero, is_traced, usual_settings
from jaxdidm._graph import device
from jaxdidm._graph.foreign import as_graph
from jaxdidm._graph.graph import Graph
from jaxdidm.nn._measures import GraphMeasures

LINEAR_SHIFTS = ("adjacency", "laplacian", "normalized_adjacency", "normalized_laplacian", "mean")
SHIFTS = (*LINEAR_SHIFTS, "max")


@dataclasses.dataclass(frozen=True)
class Shift:
    """One of `SHIFTS` on one graph, as a function of `[n, d]` values."""

    name: str
    measures: GraphMeasures

    @classmethod
    def of(cls, graph: Graph, name: str) -> "Shift":
        return cls(name, GraphMeasures.of(graph, "nodes"))

    def __call__(self, values: Array) -> Array:
        adjacency, degrees = self.measures.aggregate, self.measures.masses[:, None]
        if self.name == "adjacency":
            return adjacency(values)
        if self.name == "laplacian":
            return degrees * values - adjacency(values)
        if self.name == "mean":
            return divide_or_zero(adjacency(values), degrees)
        if self.name == "max":
            return _neighbour_max(self.measures.graph, values)
        scale = divide_or_zero(1.0, root(degrees))
        normalized = scale * adjacency(scale * values)
        return normalized if self.name == "normalized_adjacency" else values - normalized

    def result(self, values: Array) -> Array:
        """Zeros on padding, and NaN if a traced graph holds bad numbers."""
        validity = jnp.where(device.is_valid(self.measures.graph), 1.0, jnp.nan)
        return self.measures.without_padding(values) * validity


@usual_settings()
def polynomial_filter(graph: Graph, coefficients: Any, *, shift: str = "adjacency") -> jax.Array:
    """`sum_k coefficients[k] * S^k f` for the graph's features f, as an `[n, d]` array.

    Args:
        graph: any graph. The cost follows its stored edges.
        coefficients: one number for each power of S, from 0. They may be traced.
        shift: which S, as for `ShiftGNN`, but not `"max"`.

    Example:
        >>> import jaxdidm as jd
        >>> edge = jd.Graph.from_edges([(0, 1)], features=[0.0, 4.0])
        >>> jd.nn.polynomial_filter(edge, [1.0, -0.5], shift="laplacian").tolist()
        [[1.0], [3.0]]
    """
    graph = as_graph(graph, edge_features=False)
    coefficients = as_floats(coefficients, "coefficients")
    if coefficients.ndim != 1 or len(coefficients) == 0:
        raise ValueError(f"coefficients must be a list of numbers; got shape {coefficients.shape}")
    if not is_traced(coefficients) and not (abs(coefficients) < float("inf")).all():
        raise ValueError(f"coefficients must be finite; got {coefficients}")
    return _filtered(graph, coefficients, checked_shift(shift, LINEAR_SHIFTS))


def checked_shift(name: Any, allowed: tuple[str, ...]) -> str:
    if not isinstance(name, str) or name not in allowed:
        raise ValueError(f"shift must be one of {', '.join(allowed)}; got {name!r}")
    return name


def root(values: Array) -> Array:
    """The square root, with slope 0 at 0."""
    return jnp.where(values != 0, jnp.sqrt(jnp.where(values != 0, values, 1.0)), 0.0)


@eqx.filter_jit
def _filtered(graph: Graph, coefficients: Array, name: str) -> Array:
    shift = Shift.of(graph, name)
    signal = shift.measures.graph.features

    def horner(total: Array, coefficient: Array) -> tuple[Array, None]:
        return shift(total) + coefficient * signal, None

    total, _ = jax.lax.scan(horner, coefficients[-1] * signal, coefficients[:-1], reverse=True)
    return shift.result(total)


def _neighbour_max(graph: Graph, values: Array) -> Array:
    """The largest value across an edge of positive weight, and 0 at an isolated node."""
    joined = graph._edge_weights > 0
    if graph._senders is None:

        @jax.checkpoint  # one column at a time keeps memory at n x n, in the gradient too
        def of_column(column: Array) -> Array:
            return jnp.where(joined, column, -jnp.inf).max(axis=1)

        largest = jax.lax.map(of_column, values.T).T
    else:
        offers = jnp.where(joined[:, None], values[graph._receivers], -jnp.inf)
        largest = jax.ops.segment_max(
            offers, graph._senders, graph.num_nodes, indices_are_sorted=True
        )
    return jnp.where(largest == -jnp.inf, 0.0, largest)
