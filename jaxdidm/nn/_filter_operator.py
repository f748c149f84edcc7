"""The spectral operator as an actual GNN: polynomial filters, norms and pooling."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxdidm._arrays import Array, divide_or_zero, is_traced, usual_settings, whole_number
from jaxdidm._graph.foreign import as_graph
from jaxdidm._graph.graph import Graph
from jaxdidm.nn._operators import SpectralOperator, report, require_signs
from jaxdidm.nn._shifts import Shift, root
from jaxdidm.nn._spectrum import is_usable, require_undirected, spectrum, with_one_signal


class FilterOperator(eqx.Module):
    """`sum_j MLP_j(|Q_1(S) f|, ..., |Q_m(S) f|) Q_j(S) f / |Q_j(S) f|`, with no eigenvectors.

    The polynomial Q_j passes a band around the j-th eigenvalue of `limit`. As the degree grows, the
    output approaches `operator`'s on each graph that has just one eigenvalue in each band. Calling
    it costs `degree` sums over the edges, and gives an `[n, out_size]` array. A filtered signal
    near 0 raises a ValueError, or gives NaN if traced.

    Args:
        operator: supplies the MLP, trained or not, and the settings.
        limit: a concrete graph whose eigenvalues place the bands: a graphon's `to_graph`, or a
            large sample.
        degree: of the polynomials.

    Example:
        >>> import jax
        >>> import jaxdidm as jd
        >>> limit = jd.graphons.BlockModel([[0.8, 0.1], [0.1, 0.4]], signal=[0.0, 1.0]).to_graph()
        >>> spectral = jd.nn.SpectralOperator(2, 16, depth=2, key=jax.random.key(0))
        >>> filtered = jd.nn.FilterOperator(spectral, limit, degree=100)
        >>> bool(abs(filtered(limit) - spectral(limit)).max() < 1e-4)
        True

    Reference:
        Cordonnier, Keriven, Tremblay and Vaiter, *Seeking universal approximation for continuous
        limits of GNNs on large random graphs*.
    """

    operator: SpectralOperator
    degree: int = eqx.field(static=True)
    # For each mode: the next eigenvalue below, its own, and the next above. Static, so not trained.
    _bands: tuple[tuple[float, ...], ...] = eqx.field(static=True)

    @usual_settings()
    def __init__(self, operator: SpectralOperator, limit: Graph, *, degree: int) -> None:
        if not isinstance(operator, SpectralOperator):
            raise ValueError(f"operator must be a SpectralOperator; got {type(operator).__name__}")
        self.operator, self.degree = operator, whole_number(degree, "degree", 1)
        limit = as_graph(limit, edge_features=False)
        limit = limit.replace(features=np.ones(limit.num_nodes))  # its signal is not used
        modes = spectrum(
            limit, operator.num_modes, shift=operator.shift, tolerance=operator.tolerance
        )
        if is_traced(modes):
            raise ValueError("limit fixes the filters, so build a FilterOperator outside jit")
        report(modes, signs=False)
        values, remainder = np.asarray(modes.eigenvalues).tolist(), float(modes.remainder)
        beyond = 3 * max(map(abs, values))  # so the outermost bands reach to twice the largest
        marks = sorted([-beyond, -remainder, remainder, beyond, *values])
        self._bands = tuple(tuple(marks[at - 1 : at + 2]) for at in map(marks.index, values))

    @usual_settings()
    def __call__(self, graph: Graph) -> jax.Array:
        """`[n, out_size]`: the output function, and zeros on padding."""
        graph = with_one_signal(graph)
        require_undirected(graph)
        outputs, near_zero = _output(self, graph)
        if not is_traced(near_zero):
            require_signs(np.asarray(near_zero))
        return outputs


@eqx.filter_jit
def _output(model: FilterOperator, graph: Graph) -> tuple[Array, Array]:
    operator = model.operator
    shift = Shift.of(graph, operator.shift)
    signal, pool = shift.measures.graph.features, shift.measures.pool
    # Chebyshev polynomials explode past the interval, so it must hold this graph's whole spectrum.
    reach = shift.measures.masses.max() if operator.shift == "adjacency" else 1.0
    reach = jnp.maximum(reach, max(abs(band[1]) for band in model._bands))
    coefficients = _chebyshev_coefficients(np.array(model._bands) / reach, model.degree)

    def add_term(carry: tuple, coefficient: Array) -> tuple[tuple, None]:
        previous, current, total = carry
        following = 2 * shift(current) / reach - previous
        return (current, following, total + current * coefficient), None

    start = signal, shift(signal) / reach, signal * coefficients[0]
    (_, _, filtered), _ = jax.lax.scan(add_term, start, coefficients[1:])
    norms = root(pool(filtered**2))
    near_zero = norms <= operator.tolerance * root(pool(signal**2))
    with jax.default_matmul_precision("highest"):
        outputs = operator._apply(norms, divide_or_zero(filtered, norms))
    usable = is_usable(shift.measures.graph) & ~near_zero.any()
    return shift.result(outputs) * jnp.where(usable, 1.0, jnp.nan), near_zero


def _chebyshev_coefficients(bands: Array, degree: int) -> Array:
    """`[degree + 1, m]`, for windows on [-1, 1] that end halfway to the next eigenvalues."""
    count = 2 * (degree + 1)
    points = np.cos(np.pi * (np.arange(count) + 0.5) / count)[:, None]

    def step_between(lower: Array, upper: Array) -> Array:
        # This width balances the step's own tail against the error of cutting its series short.
        width = jnp.sqrt((upper - lower) / (2 * degree))
        return jax.scipy.special.ndtr((points - (lower + upper) / 2) / width)

    below, own, above = bands.T
    windows = step_between(below, own) - step_between(own, above)
    series = jax.scipy.fft.dct(windows, axis=0)[: degree + 1] / count
    return series.at[0].multiply(0.5)
