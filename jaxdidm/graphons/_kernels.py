"""Graphons given by a function of two positions in the unit cube."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxdidm._arrays import Array, is_traced, namespace, usual_settings, whole_number, working_dtype
from jaxdidm._graph.graph import Graph
from jaxdidm._settings import checked_number
from jaxdidm.graphons._graphon import Graphon, Sparsity, require_dense_fits


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class _OnCube(Graphon):
    signal: Callable[[Array], Array] | None = None
    dimension: int = 1
    sparsity: Sparsity = 1.0

    _static: ClassVar = ("dimension",)

    def __post_init__(self) -> None:
        self._set("dimension", whole_number(self.dimension, "dimension", 1))
        self._check_sparsity()
        if self.signal is not None:
            shape = self._result_shape(self.signal, "signal", arguments=1)
            if len(shape) > 1 or 0 in shape:
                raise ValueError(f"signal must return a number or a vector; got shape {shape}")

    @usual_settings()
    def to_graph(self, resolution: int | None = None) -> Graph:
        cells = self._grid_shape(resolution)
        require_dense_fits(cells[0] ** self.dimension, f"a grid of resolution {resolution:,}")
        corners = np.indices(cells).reshape(self.dimension, -1).T
        centres = (corners.reshape(-1, *self._position_shape) + 0.5) / cells[0]
        return Graph.from_dense(self._matrix(centres), self._features(centres))

    @usual_settings()
    def locate(self, positions: Any, resolution: int | None = None) -> Array:
        cells, positions = self._grid_shape(resolution), self._checked_positions(positions)
        corners = (positions.reshape(-1, self.dimension) * cells[0]).astype(int)
        return namespace(corners).ravel_multi_index(tuple(corners.T), cells, mode="clip")

    def _grid_shape(self, resolution: int | None) -> tuple[int, ...]:
        if resolution is None:
            raise ValueError(
                f"{type(self).__name__} is not a step function, so it needs a resolution: "
                "the number of cells along each axis"
            )
        return (whole_number(resolution, "resolution", 1),) * self.dimension

    def _features(self, positions: Array) -> Array:
        return None if self.signal is None else _at_each(self.signal, positions)

    def _squared_distances(self, first: Array, second: Array) -> Array:
        return ((first - second) ** 2).reshape(-1, self.dimension).sum(axis=1)

    @usual_settings()
    def _result_shape(self, function: Any, name: str, arguments: int) -> tuple[int, ...]:
        position = jax.ShapeDtypeStruct(self._position_shape, working_dtype())
        try:
            result = jax.eval_shape(lambda x: jnp.asarray(function(*[x] * arguments)), position)
        except (TypeError, ValueError, IndexError) as error:
            takes = "one position" if arguments == 1 else "two positions"
            kind = "a number" if self.dimension == 1 else f"a vector of length {self.dimension}"
            raise ValueError(
                f"{name} must be a function of {takes}, written with jax.numpy; "
                f"a position is {kind}: {error}"
            ) from error
        if jnp.issubdtype(result.dtype, jnp.complexfloating):
            raise ValueError(f"{name} must return real numbers, not {result.dtype}")
        return result.shape


@dataclasses.dataclass(frozen=True, eq=False)
class Kernel(_OnCube):
    """The graphon of any kernel function. Positions are uniform on the unit cube.

    Args:
        function: a symmetric JAX function of two positions that returns a number in [0, 1].
        signal: a JAX function from a position to a number or a vector. None means a constant.
        dimension: of the cube. A position is a number at 1, and a vector above.
        sparsity: a factor in (0, 1] on the chances, or a function from the number of nodes to one.

    Example:
        >>> import jax.numpy as jnp
        >>> import jaxdidm as jd
        >>> jd.graphons.Kernel(jnp.minimum, signal=jnp.cos).to_graph(16)
        Graph(16 nodes, 1 feature column, dense)
    """

    function: Callable[[Array, Array], Array]

    def __post_init__(self) -> None:
        super().__post_init__()
        shape = self._result_shape(self.function, "the kernel", arguments=2)
        if shape != ():
            raise ValueError(f"the kernel must return one number; got shape {shape}")

    def _values(self, first: Array, second: Array) -> Array:
        values = _at_each(self.function, first, second)
        valid = (values >= 0) & (values <= 1)
        if is_traced(values):
            return jnp.where(valid, values, jnp.nan)
        if not valid.all():
            pair = np.argmin(valid)
            raise ValueError(
                f"the kernel must lie in [0, 1], but it is {values[pair]} "
                f"at ({first[pair]}, {second[pair]})"
            )
        return values


@dataclasses.dataclass(frozen=True, eq=False)
class GaussianKernel(_OnCube):
    """The graphon `exp(-|x - y|^2 / (2 * bandwidth^2))` on the unit cube.

    Args:
        bandwidth: a number above 0.
        signal, dimension, sparsity: as for `Kernel`.

    Example:
        >>> import jaxdidm as jd
        >>> jd.graphons.GaussianKernel(0.2, dimension=2).to_graph(8)
        Graph(64 nodes, 1 feature column, dense)
    """

    bandwidth: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("bandwidth", checked_number(self.bandwidth, "bandwidth", positive=True))

    def _values(self, first: Array, second: Array) -> Array:
        squares = self._squared_distances(first, second)
        xp = jnp if is_traced(self.bandwidth) else namespace(squares)
        bandwidth = xp.asarray(self.bandwidth)
        return xp.where(bandwidth > 0, xp.exp(-squares / bandwidth / bandwidth / 2), xp.nan)


@dataclasses.dataclass(frozen=True, eq=False)
class EpsilonGraph(_OnCube):
    """The random geometric graph on the unit cube: positions within `radius` are joined.

    Args:
        radius: a Euclidean distance above 0.
        signal, dimension, sparsity: as for `Kernel`.

    Example:
        >>> import jaxdidm as jd
        >>> jd.graphons.EpsilonGraph(0.4).to_graph(3).to_dense().tolist()
        [[1.0, 1.0, 0.0], [1.0, 1.0, 1.0], [0.0, 1.0, 1.0]]
    """

    radius: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("radius", checked_number(self.radius, "radius", positive=True))

    def _values(self, first: Array, second: Array) -> Array:
        squares = self._squared_distances(first, second)
        xp = jnp if is_traced(self.radius) else namespace(squares)
        # Cell centres are often exactly `radius` apart, and rounding must not join only some.
        reach = xp.asarray(self.radius) * (1 + 1e-9)
        return xp.where(reach > 0, xp.sqrt(squares) <= reach, xp.nan)

    def _toss(self, seed: Array, positions: np.ndarray, factor: float) -> np.ndarray:
        if factor < 1:
            return super()._toss(seed, positions, factor)
        from scipy.spatial import KDTree

        # Nothing is left to chance, so a tree finds the edges without trying every pair.
        tree = KDTree(positions.reshape(-1, self.dimension))
        return tree.query_pairs(float(self.radius) * (1 + 1e-9), output_type="ndarray")


def _at_each(function: Callable[..., Array], *positions: Array) -> Array:
    """A user's function of positions, over lists of them."""
    if any(isinstance(array, jax.Array) for array in positions):
        return _mapped(function, *positions)
    count = len(positions[0])
    size = max(4096, 1 << (count - 1).bit_length())  # few shapes mean few compilations
    padded = np.minimum(np.arange(size), count - 1)
    values = _mapped(function, *(array[padded] for array in positions))
    return (values if is_traced(values) else np.asarray(values, np.float64))[:count]


@eqx.filter_jit
def _mapped(function: Callable[..., Array], *positions: Array) -> Array:
    return jax.vmap(lambda *point: jnp.asarray(function(*point), working_dtype()))(*positions)
