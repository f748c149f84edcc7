"""What every graphon model does: give samples, and become a graph."""

import abc
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxdidm import _memory
from jaxdidm._arrays import Array, as_floats, is_traced, namespace, usual_settings, whole_number
from jaxdidm._graph.graph import Graph
from jaxdidm._settings import Settings, checked_number
from jaxdidm.graphons import _draws

Sparsity: TypeAlias = float | Callable[[int], float]

ASYMMETRY = 1e-5  # what float32 rounding may leave between W(x, y) and W(y, x)
_EDGE_BYTES = 240  # at the peak of `Graph.from_edges`
_ENTRY_BYTES = 40  # for each entry of a dense matrix, with its temporaries
_NODE_BYTES = 64


class Graphon(Settings, abc.ABC):
    """The base of the models: a symmetric kernel `W(x, y)` in [0, 1] and a signal `f(x)`.

    Positions `x` are uniform on [0, 1], or on a cube of higher `dimension`. Models are pytrees,
    and their numbers may be traced.

    Example:
        >>> import jaxdidm as jd
        >>> isinstance(jd.graphons.ErdosRenyi(0.5), jd.graphons.Graphon)
        True

    Reference:
        Cordonnier, Keriven, Tremblay and Vaiter, *Seeking universal approximation for continuous
        limits of GNNs on large random graphs*.
    """

    sparsity: Sparsity
    dimension: int = 1

    @usual_settings()
    def sample(
        self,
        key: Array,
        num_nodes: int,
        *,
        weighted: bool = False,
        rescale: bool = False,
        positions: Any = None,
    ) -> tuple[Graph, Array]:
        """An undirected graph without loops, and its nodes' positions.

        Nodes at x and y are joined with chance `sparsity_at(num_nodes) * W(x, y)`, and a node's
        features are `f(x)`. A key gives the same graph under jit and vmap, where it is dense.

        Args:
            key: a JAX key.
            num_nodes: the size of the graph.
            weighted: give each pair its chance as a weight, in place of a coin toss.
            rescale: divide the edge weights by the sparsity factor. Networks and distances then
                converge to those of `to_graph`, however sparse the model.
            positions: `[n]`, or `[n, dimension]` above one dimension, to use in place of random
                ones.

        Example:
            >>> import jax
            >>> import jaxdidm as jd
            >>> graph, positions = jd.graphons.ErdosRenyi(1.0).sample(jax.random.key(0), 5)
            >>> graph, positions.shape
            (Graph(5 nodes, 1 feature column, largest degree 4), (5,))
        """
        num_nodes = whole_number(num_nodes, "num_nodes", 1)
        job = f"a sample of {num_nodes:,} nodes"
        _memory.require_host(_NODE_BYTES * self.dimension * num_nodes, job)
        seed, factor = _draws.seed_of(key), self.sparsity_at(num_nodes)
        if positions is None:
            positions = _draws.uniform_positions(seed, (num_nodes, *self._position_shape))
        else:
            positions = self._checked_positions(positions)
            if len(positions) != num_nodes:
                raise ValueError(f"num_nodes is {num_nodes}, but got {len(positions)} positions")
        features = self._features(positions)
        # A user's kernel may close over tracers, which only calling it would reveal.
        traced = is_traced(seed, positions, factor, self._values(positions[:1], positions[:1]))
        if not (traced or weighted):
            edges = self._edges(seed, positions, factor, job)
            weights = np.full(len(edges), 1 / factor) if rescale else None
            graph = Graph.from_edges(edges, features, num_nodes=num_nodes, edge_weights=weights)
            return graph, positions

        require_dense_fits(num_nodes, job)
        adjacency = factor * self._matrix(jnp.asarray(positions) if traced else positions)
        if not weighted:
            thresholds = _draws.threshold_matrix(seed, num_nodes, factor * self._ceiling())
            adjacency = jnp.where(jnp.isnan(adjacency), jnp.nan, thresholds < adjacency)
        if is_traced(positions, factor):
            inside = jnp.all((positions >= 0) & (positions <= 1)) & (factor > 0) & (factor <= 1)
            adjacency = jnp.where(inside, adjacency, jnp.nan)
        xp = namespace(adjacency)
        adjacency = xp.where(xp.eye(num_nodes, dtype=bool), 0.0, adjacency)
        return Graph.from_dense(adjacency / factor if rescale else adjacency, features), positions

    def sparsity_at(self, num_nodes: int) -> float:
        """The factor, in (0, 1], on the chance of each edge in a sample of this size.

        Example:
            >>> import jaxdidm as jd
            >>> jd.graphons.ErdosRenyi(0.5, sparsity=lambda n: n**-0.5).sparsity_at(100)
            0.1
        """
        num_nodes = whole_number(num_nodes, "num_nodes", 1)
        if callable(self.sparsity):
            return checked_share(self.sparsity(num_nodes), f"sparsity({num_nodes})", positive=True)
        return checked_share(self.sparsity, "sparsity", positive=True)

    @abc.abstractmethod
    def to_graph(self, resolution: int | None = None) -> Graph:
        """The limit as a weighted graph with loops, for `distance` and every network.

        The sparsity factor plays no part.

        Args:
            resolution: the cells along each axis; a node stands for a cell, with the kernel and
                the signal of its centre. A block model needs none: a node is a block, exactly.

        Example:
            >>> import jaxdidm as jd
            >>> jd.graphons.Kernel(lambda x, y: x * y).to_graph(2).to_dense().tolist()
            [[0.0625, 0.1875], [0.1875, 0.5625]]
        """

    @abc.abstractmethod
    def locate(self, positions: Any, resolution: int | None = None) -> Array:
        """For each position, the node of `to_graph(resolution)` that stands for it.

        Example:
            >>> import jaxdidm as jd
            >>> limit = jd.graphons.BlockModel([[1, 0], [0, 1]], weights=[1, 3])
            >>> limit.locate([0.2, 0.3, 0.9]).tolist()
            [0, 1, 1]
        """

    @abc.abstractmethod
    def _values(self, first: Array, second: Array) -> Array:
        """The kernel on two equally long lists of positions. Bad traced numbers give NaN."""

    @abc.abstractmethod
    def _features(self, positions: Array) -> Array:
        """The signal at each position, or None."""

    def _ceiling(self) -> Array:
        """A number that the kernel never passes."""
        return 1.0

    @property
    def _position_shape(self) -> tuple[int, ...]:
        return () if self.dimension == 1 else (self.dimension,)

    def _check_sparsity(self) -> None:
        if not callable(self.sparsity):
            self._set("sparsity", self.sparsity_at(1))

    def _checked_positions(self, positions: Any) -> Array:
        positions = as_floats(positions, "positions")
        if positions.ndim == 0 or positions.shape[1:] != self._position_shape:
            wanted = "[n]" if self.dimension == 1 else f"[n, {self.dimension}]"
            raise ValueError(f"positions must have shape {wanted}; got {positions.shape}")
        if not is_traced(positions):
            outside = np.argwhere(~((positions >= 0) & (positions <= 1)))
            if len(outside):
                node = outside[0, 0]
                raise ValueError(f"positions must lie in [0, 1]; node {node} has {positions[node]}")
        return positions

    def _matrix(self, positions: Array) -> Array:
        """The kernel between all the positions, exactly symmetric."""
        size = len(positions)
        if isinstance(positions, jax.Array):
            rows, columns = jnp.indices((size, size)).reshape(2, -1)
            matrix = self._values(positions[rows], positions[columns]).reshape(size, size)
        else:
            # A few rows at a time, so that memory does not grow with the dimension.
            bands = []
            for band in np.array_split(positions, min(size, 1 + size**2 // 2**18)):
                in_band, others = np.indices((len(band), size)).reshape(2, -1)
                bands.append(self._values(band[in_band], positions[others]).reshape(-1, size))
            matrix = namespace(*bands).concatenate(bands)
        gaps = abs(matrix - matrix.T)
        if is_traced(matrix):
            return jnp.where(gaps <= ASYMMETRY, (matrix + matrix.T) / 2, jnp.nan)
        if gaps.max() > ASYMMETRY:
            row, column = np.unravel_index(np.argmax(gaps), gaps.shape)
            raise ValueError(
                f"the kernel must be symmetric, but it is {matrix[row, column]:g} at "
                f"({positions[row]}, {positions[column]}) and {matrix[column, row]:g} in reverse"
            )
        return (matrix + matrix.T) / 2

    def _edges(self, seed: Array, positions: np.ndarray, factor: float, job: str) -> np.ndarray:
        # A few nodes tell whether the kernel is symmetric, and about how many edges there will be.
        few = self._matrix(positions[:: 1 + len(positions) // 64])
        density = factor * (few.sum() - few.trace()) / few.size
        _memory.require_host(int(_EDGE_BYTES * density * len(positions) ** 2 / 2), job)
        return self._toss(seed, positions, factor)

    def _toss(self, seed: Array, positions: np.ndarray, factor: float) -> np.ndarray:
        edges = [np.zeros((0, 2), int)]
        ceiling = factor * float(self._ceiling())
        for rows, columns, thresholds in _draws.candidates(seed, len(positions), ceiling):
            joined = thresholds < factor * self._values(positions[rows], positions[columns])
            edges.append(np.column_stack([rows[joined], columns[joined]]))
        return np.concatenate(edges)


def checked_share(value: Any, name: str, *, positive: bool = False) -> Any:
    number = checked_number(value, name, positive=positive)
    if not is_traced(number) and number > 1:
        raise ValueError(f"{name} must be at most 1; got {value!r}")
    return number


def require_dense_fits(num_nodes: int, job: str) -> None:
    _memory.require_host(_ENTRY_BYTES * num_nodes**2, job)
