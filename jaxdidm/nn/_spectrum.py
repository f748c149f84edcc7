"""A graph's leading eigenfunctions, and whether they can be trusted."""

import dataclasses
import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxdidm import _memory
from jaxdidm._arrays import (
    Array,
    as_floats,
    divide_or_zero,
    is_traced,
    usual_settings,
    whole_number,
)
from jaxdidm._graph import device
from jaxdidm._graph.collection import one_way_edge
from jaxdidm._graph.foreign import as_graph
from jaxdidm._graph.graph import Graph
from jaxdidm._graph.padding import bare, reduced
from jaxdidm._settings import checked_number
from jaxdidm.nn._shifts import Shift, checked_shift, root

# A Laplacian's limit is not compact, so it has no leading modes to converge to.
SPECTRAL_SHIFTS = ("adjacency", "normalized_adjacency")
TOLERANCE = 1e-4
_ASYMMETRY = 1e-5  # as a share of the largest edge weight


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Spectrum:
    """The m leading modes of a graph, with a signal. A pytree; `spectrum` makes it.

    Attributes:
        eigenvalues: `[m]`, the largest in magnitude, from the most positive down.
        eigenfunctions: `[n, m]`, orthonormal under `measure`, with arbitrary signs. They are 0 on
            padding and beyond the rank.
        signal: `[n]`.
        measure: `[n]` node weights that sum to 1.
        remainder: the largest magnitude among the other eigenvalues.
        noise: `[m]`, about how far chance can move each eigenvalue, if the graph is a Bernoulli
            sample. It is 0 for a graph with loops or unequal edge weights, which is not one.
        shift, tolerance: as given to `spectrum`.
    """

    eigenvalues: Array
    eigenfunctions: Array
    signal: Array
    measure: Array
    remainder: Array
    noise: Array
    shift: str = dataclasses.field(metadata={"static": True})
    tolerance: float = dataclasses.field(metadata={"static": True})

    @property
    @usual_settings()
    def coefficients(self) -> Array:
        """`[m]`: the signal's inner product with each eigenfunction."""
        return ((self.measure * self.signal)[..., None] * self.eigenfunctions).sum(axis=-2)

    @property
    @usual_settings()
    def beyond_rank(self) -> Array:
        """`[m]`: the eigenvalue is 0, to within `tolerance` times the largest."""
        return abs(self.eigenvalues) <= self._resolution

    @property
    @usual_settings()
    def repeated(self) -> Array:
        """`[m]`: it is that near to another, or in magnitude to one that was left out."""
        return (self._gaps <= self._resolution) & ~self.beyond_rank

    @property
    @usual_settings()
    def near_zero(self) -> Array:
        """`[m]`: the coefficient is at most `tolerance` times the signal's norm."""
        norm = jnp.sqrt((self.measure * self.signal**2).sum(axis=-1, keepdims=True))
        return abs(self.coefficients) <= self.tolerance * norm

    @property
    @usual_settings()
    def noisy(self) -> Array:
        """`[m]`: `noise` could hide that the limit's mode is repeated or beyond its rank."""
        return self._gaps < self.noise

    @usual_settings()
    def with_signal(self, signal: Any) -> "Spectrum":
        """The same modes with another signal, `[n]` or `[n, 1]`. Nothing is diagonalised again."""
        signal, shape = as_floats(signal, "signal"), self.measure.shape
        if signal.shape not in (shape, (*shape, 1)):
            raise ValueError(f"signal must have shape {shape}; got {signal.shape}")
        signal = jnp.where(self.measure != 0, signal.reshape(shape), 0.0)
        if not is_traced(signal) and not np.isfinite(signal).all():
            raise ValueError(f"the signal of node {np.argmin(np.isfinite(signal))} is not finite")
        return dataclasses.replace(self, signal=signal)

    @property
    def _resolution(self) -> Array:
        return self.tolerance * abs(self.eigenvalues).max(axis=-1, keepdims=True)

    @property
    def _gaps(self) -> Array:
        values = self.eigenvalues
        gaps = abs(values[..., None] - values[..., None, :])
        gaps = jnp.where(np.eye(values.shape[-1], dtype=bool), jnp.inf, gaps).min(axis=-1)
        return jnp.minimum(gaps, abs(values) - self.remainder[..., None])


@usual_settings()
def spectrum(
    graph: Graph, num_modes: int, *, shift: str = "adjacency", tolerance: float = TOLERANCE
) -> Spectrum:
    """The leading modes of S, and flags on those that the spectral operators cannot use.

    With node weights W that sum to 1, it diagonalises `W^(1/2) A W^(1/2)` as a dense matrix. It
    works under jit, vmap and grad.

    Args:
        graph: undirected, with one feature column, the signal. A directed one raises a ValueError,
            or gives NaN if it is traced.
        num_modes: how many modes to keep.
        shift: `"adjacency"` or `"normalized_adjacency"`, as for `ShiftGNN`.
        tolerance: the relative size below which a gap, an eigenvalue or a coefficient counts as 0.

    Example:
        >>> import jaxdidm as jd
        >>> limit = jd.graphons.BlockModel([[0.5, 0.5], [0.5, 0.5]], signal=[1.0, 2.0])
        >>> jd.nn.spectrum(limit.to_graph(), 2).beyond_rank.tolist()
        [False, True]
    """
    graph = with_one_signal(graph)
    num_modes, size = whole_number(num_modes, "num_modes", 1), graph.num_nodes
    shift, tolerance = checked_shift(shift, SPECTRAL_SHIFTS), checked_tolerance(tolerance)
    if num_modes > size:
        raise ValueError(f"{num_modes} modes are more than the rank of a graph of {size} nodes")
    _memory.require_host(48 * size**2, f"diagonalising a graph of {size:,} nodes")
    require_undirected(graph)
    return _spectrum(graph, num_modes, shift, tolerance)


def checked_tolerance(tolerance: Any) -> float:
    tolerance = float(checked_number(tolerance, "tolerance"))
    if tolerance >= 1:
        raise ValueError(f"tolerance is relative, so it must be below 1; got {tolerance}")
    return tolerance


def with_one_signal(graph: Graph) -> Graph:
    graph = as_graph(graph, edge_features=False)
    if graph.features.shape[-1] != 1:
        raise ValueError(
            f"the signal must be one feature column, but the graph has {graph.features.shape[-1]}; "
            "choose one with graph.replace(features=...)"
        )
    return graph


def require_undirected(graph: Graph) -> None:
    if is_traced(graph._edge_weights, graph._senders, graph.node_weights):
        return
    real, edge = np.flatnonzero(np.asarray(graph.node_weights)), None
    if graph._senders is None:
        adjacency = np.asarray(graph.to_dense())[np.ix_(real, real)]
        gaps = abs(adjacency - adjacency.T)
        if gaps.max() > _ASYMMETRY * adjacency.max():
            edge = divmod(int(gaps.argmax()), len(real))
    else:
        edge = one_way_edge(bare(reduced(graph, False, False)), _ASYMMETRY)
    if edge is not None:
        row, column = real[list(edge)]
        raise ValueError(
            f"the graph must be undirected, but edges ({row}, {column}) and ({column}, {row}) "
            "have different weights"
        )


def is_usable(graph: Graph) -> Array:
    """Whether a masked graph is valid and undirected."""
    if graph._senders is not None:
        return device.is_valid(graph) & (device.asymmetry(graph).max() <= device.MOST_ASYMMETRY)
    adjacency = graph.to_dense()
    undirected = abs(adjacency - adjacency.T).max() <= _ASYMMETRY * adjacency.max()
    return device.is_valid(graph) & undirected


@eqx.filter_jit
def _spectrum(graph: Graph, num_modes: int, name: str, tolerance: float) -> Spectrum:
    measures = Shift.of(graph, name).measures
    usable = is_usable(measures.graph)
    kernel = adjacency = measures.graph.to_dense()
    if name == "normalized_adjacency":
        scale = divide_or_zero(1.0, root(measures.masses))
        kernel = scale[:, None] * adjacency * scale
    roots = root(measures.pooling)
    matrix = jnp.where(usable, roots[:, None] * (kernel + kernel.T) / 2 * roots, 0.0)
    values, vectors, remainder = _leading(matrix, num_modes)

    # phi = S phi / lambda. Dividing by the roots instead would magnify rounding at light nodes.
    in_rank = abs(values) > tolerance * abs(values).max()
    images = jnp.matmul(kernel, roots[:, None] * vectors, precision="highest")
    functions = divide_or_zero(images, jnp.where(in_rank, values, 0.0))

    # A symmetric matrix of independent noise has about twice the norm of its longest row.
    residual = (matrix**2).sum(axis=1) - ((vectors * values) ** 2).sum(axis=1)
    from_edges = 2 * root(jnp.maximum(residual.max(), 0.0))
    # Three standard deviations of `lambda * mean(phi^2)` over random positions.
    deviations = measures.pooling[:, None] * (functions**2 - 1)
    from_positions = 3 * abs(values) * root((deviations**2).sum(axis=0))
    tossed = ((adjacency == 0) | (adjacency == adjacency.max())).all() & (adjacency.trace() == 0)
    noise = jnp.where(tossed, from_edges + from_positions, 0.0)

    validity = jnp.where(usable, 1.0, jnp.nan)
    return Spectrum(
        eigenvalues=values * validity,
        eigenfunctions=functions * validity,
        signal=measures.graph.features[:, 0],
        measure=measures.pooling,
        remainder=remainder,
        noise=noise,
        shift=name,
        tolerance=tolerance,
    )


def _diagonalise(matrix: Array, count: int) -> tuple[Array, Array, Array, Array]:
    """All eigenvalues and vectors; the places of the leading ones, and of the rest."""
    values, vectors = jnp.linalg.eigh(matrix)
    by_size = jnp.argsort(-abs(values))
    # Ordered by sign too, so that a sample cannot swap the modes of +lambda and -lambda.
    return values, vectors, jnp.sort(by_size[:count], descending=True), by_size[count:][:1]


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _leading(matrix: Array, count: int) -> tuple[Array, Array, Array]:
    values, vectors, kept, following = _diagonalise(matrix, count)
    return values[kept], vectors[:, kept], abs(values[following]).sum()


@_leading.defjvp
@usual_settings()
def _leading_jvp(count: int, primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
    # eigh's own rule divides by every gap, and padding or a low rank repeats the eigenvalue 0.
    values, vectors, kept, following = _diagonalise(primals[0], count)
    wanted = jnp.concatenate([kept, following])
    with jax.default_matmul_precision("highest"):
        mixing = vectors.T @ (tangents[0] @ vectors[:, wanted])
        turns = vectors @ (mixing[:, :count] * divide_or_zero(1.0, values[kept] - values[:, None]))
    slopes = mixing[wanted, jnp.arange(len(wanted))]
    results = values[kept], vectors[:, kept], abs(values[following]).sum()
    return results, (slopes[:count], turns, (jnp.sign(values[following]) * slopes[count:]).sum())
