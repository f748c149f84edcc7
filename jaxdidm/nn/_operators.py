"""Neural operators that work in the eigenfunctions of S."""

import abc
import warnings
from collections.abc import Callable
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxdidm._arrays import Array, is_traced, usual_settings, whole_number
from jaxdidm._graph.graph import Graph
from jaxdidm.nn._shifts import checked_shift
from jaxdidm.nn._spectrum import SPECTRAL_SHIFTS, TOLERANCE, Spectrum, checked_tolerance, spectrum


class _ModalOperator(eqx.Module):
    """Diagonalises, refuses what is outside the theory, and leaves the rest to `_apply`."""

    mlps: tuple[eqx.nn.MLP, ...]
    num_modes: int = eqx.field(static=True)
    out_size: int = eqx.field(static=True)
    shift: str = eqx.field(static=True)
    tolerance: float = eqx.field(static=True)

    _needs_signs: ClassVar[bool] = False

    def __init__(
        self,
        num_modes: int,
        hidden_size: int,
        *,
        depth: int,
        key: Array,
        out_size: int = 1,
        shift: str = "adjacency",
        tolerance: float = TOLERANCE,
        activation: Callable[[Array], Array] = jax.nn.relu,
    ) -> None:
        self.num_modes = whole_number(num_modes, "num_modes", 1)
        self.out_size = whole_number(out_size, "out_size", 1)
        self.shift = checked_shift(shift, SPECTRAL_SHIFTS)
        self.tolerance = checked_tolerance(tolerance)
        if not callable(activation):
            raise ValueError(f"activation must be a function; got {activation!r}")
        width, depth = whole_number(hidden_size, "hidden_size", 1), whole_number(depth, "depth", 1)
        shapes = self._mlp_shapes()
        self.mlps = tuple(
            eqx.nn.MLP(*shape, width, depth, activation, key=key)
            for shape, key in zip(shapes, jax.random.split(key, len(shapes)), strict=True)
        )

    @usual_settings()
    def __call__(self, graph: Graph | Spectrum) -> jax.Array:
        """`[n, out_size]`: the output function, and zeros on padding.

        Passing the graph's `spectrum` saves diagonalising it again, and its `tolerance` applies.
        A mode outside the theory raises a ValueError, or gives NaN if the input is traced.
        """
        modes = self._modes(graph)
        report(modes, signs=self._needs_signs)
        return _output(self, modes)

    def _modes(self, graph: Graph | Spectrum) -> Spectrum:
        if not isinstance(graph, Spectrum):
            return spectrum(graph, self.num_modes, shift=self.shift, tolerance=self.tolerance)
        if graph.eigenvalues.ndim != 1:
            raise ValueError("expected one spectrum, got a stack of them; use jax.vmap")
        if (len(graph.eigenvalues), graph.shift) != (self.num_modes, self.shift):
            raise ValueError(
                f"the model takes {self.num_modes} modes of the {self.shift}, "
                f"but the spectrum has {len(graph.eigenvalues)} of the {graph.shift}"
            )
        return graph

    @abc.abstractmethod
    def _mlp_shapes(self) -> list[tuple[int, int]]:
        """The input and output size of each MLP."""

    @abc.abstractmethod
    def _apply(self, coefficients: Array, functions: Array) -> Array:
        """The output, from `[m]` coefficients and `[n, m]` eigenfunctions of any signs."""


class SpectralOperator(_ModalOperator):
    """`sum_j MLP_j(<f, phi_1>, ..., <f, phi_m>) phi_j`, with signs that make `<f, phi_j>` > 0.

    It is universal on signals that stay in one orthant. Calling it on a graph with one feature
    column, or on its `spectrum`, gives an `[n, out_size]` array. Repeated eigenvalues, modes beyond
    the rank and coefficients near 0 raise a ValueError, or give NaN if traced.

    Args:
        num_modes: m, the number of leading eigenfunctions.
        hidden_size, depth, activation: the MLP's width, hidden layers and activation.
        key: a JAX key for the initial weights.
        out_size: the number of output functions.
        shift, tolerance: as for `spectrum`.

    Example:
        >>> import jax
        >>> import jaxdidm as jd
        >>> limit = jd.graphons.BlockModel([[0.8, 0.1], [0.1, 0.5]], signal=[0.0, 1.0]).to_graph()
        >>> jd.nn.SpectralOperator(2, 16, depth=2, key=jax.random.key(0))(limit).shape
        (2, 1)

    Reference:
        Cordonnier, Keriven, Tremblay and Vaiter, *Seeking universal approximation for continuous
        limits of GNNs on large random graphs*.
    """

    _needs_signs: ClassVar[bool] = True

    def _mlp_shapes(self) -> list[tuple[int, int]]:
        return [(self.num_modes, self.num_modes * self.out_size)]

    def _apply(self, coefficients: Array, functions: Array) -> Array:
        weights = self.mlps[0](abs(coefficients)).reshape(self.num_modes, self.out_size)
        return (jnp.sign(coefficients) * functions) @ weights


class SignInvariantOperator(_ModalOperator):
    """An MLP at each node x of the products `<f, phi_j> phi_j(x)` and the sizes `|<f, phi_j>|`.

    Neither depends on an eigenfunction's sign, so the signal may lie in any orthant and its
    coefficients may be 0. In all else it is used as `SpectralOperator` is.

    Example:
        >>> import jax
        >>> import jaxdidm as jd
        >>> limit = jd.graphons.BlockModel([[0.8, 0.1], [0.1, 0.8]], signal=[1.0, 1.0]).to_graph()
        >>> jd.nn.SignInvariantOperator(2, 16, depth=2, key=jax.random.key(0))(limit).shape
        (2, 1)
    """

    def _mlp_shapes(self) -> list[tuple[int, int]]:
        return [(2 * self.num_modes, self.out_size)]

    def _apply(self, coefficients: Array, functions: Array) -> Array:
        sizes = jnp.broadcast_to(abs(coefficients), functions.shape)
        return jax.vmap(self.mlps[0])(jnp.concatenate([coefficients * functions, sizes], axis=1))


class SignNetOperator(_ModalOperator):
    """The spectral operator, with `MLP(t) + MLP(-t)` for each coefficient and each `phi_j(x)`.

    It is a baseline: it gives f and -f the same output, so it cannot learn the identity. It is used
    as `SignInvariantOperator` is.

    Example:
        >>> import jax
        >>> import jaxdidm as jd
        >>> limit = jd.graphons.BlockModel([[0.8, 0.1], [0.1, 0.5]], signal=[0.0, 1.0]).to_graph()
        >>> model = jd.nn.SignNetOperator(2, 16, depth=2, key=jax.random.key(0))
        >>> bool((model(limit) == model(limit.replace(features=-limit.features))).all())
        True

    Reference:
        The outlook of Cordonnier, Keriven, Tremblay and Vaiter, *Seeking universal approximation
        for continuous limits of GNNs on large random graphs*.
    """

    def _mlp_shapes(self) -> list[tuple[int, int]]:
        return [(1, 1), (1, 1), (self.num_modes, self.num_modes * self.out_size)]

    def _apply(self, coefficients: Array, functions: Array) -> Array:
        def even(mlp: eqx.nn.MLP, values: Array) -> Array:
            column = values.reshape(-1, 1)
            return (jax.vmap(mlp)(column) + jax.vmap(mlp)(-column)).reshape(values.shape)

        of_coefficients, of_functions, mixer = self.mlps
        weights = mixer(even(of_coefficients, coefficients)).reshape(self.num_modes, self.out_size)
        return even(of_functions, functions) @ weights


def report(modes: Spectrum, *, signs: bool) -> None:
    """Refuse concrete modes that are outside the theory, and warn of those that may be."""
    flags = _flags(modes)
    if is_traced(flags):
        return
    values = np.asarray(modes.eigenvalues)
    beyond_rank, repeated, near_zero, noisy = np.asarray(flags)
    if beyond_rank.any():
        raise ValueError(
            f"{len(values)} modes are more than the rank of the graph, which is "
            f"{np.sum(~beyond_rank)} at tolerance {modes.tolerance:g}; use fewer modes"
        )
    if repeated.any():
        mode = np.argmax(repeated)
        raise ValueError(
            f"the eigenvalue of mode {mode}, {values[mode]:.4g}, is repeated, or ties in magnitude "
            "with one that was left out, so its eigenfunction is not determined"
        )
    if signs:
        require_signs(near_zero)
    if noisy.any():
        warnings.warn(
            f"modes {np.flatnonzero(noisy).tolist()} are no further from other eigenvalues than "
            "chance can move them. If the graph is a sample, they may be repeated or beyond "
            "the rank in its limit; use fewer modes or more nodes",
            RuntimeWarning,
            stacklevel=4,
        )


def require_signs(near_zero: Array) -> None:
    if near_zero.any():
        raise ValueError(
            f"the signal's coefficient on mode {np.argmax(near_zero)} is near 0, so it cannot fix "
            "that eigenfunction's sign; SignInvariantOperator needs no signs"
        )


@jax.jit
def _flags(modes: Spectrum) -> Array:
    return jnp.stack([modes.beyond_rank, modes.repeated, modes.near_zero, modes.noisy])


@eqx.filter_jit
def _output(model: _ModalOperator, modes: Spectrum) -> Array:
    outside = modes.beyond_rank | modes.repeated | (modes.near_zero & model._needs_signs)
    with jax.default_matmul_precision("highest"):
        outputs = model._apply(modes.coefficients, modes.eigenfunctions)
    outputs = jnp.where(modes.measure[:, None] != 0, outputs, 0.0)
    return outputs * jnp.where(outside.any(), jnp.nan, 1.0)
