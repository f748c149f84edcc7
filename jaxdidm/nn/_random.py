"""The random-MPNN distance: gaps between the outputs of untrained networks."""

import dataclasses
from collections.abc import Callable, Iterable

import equinox as eqx
import jax
import numpy as np

from jaxdidm import _memory
from jaxdidm._arrays import Array, usual_settings, whole_number
from jaxdidm._graph.graph import Graph
from jaxdidm.nn._embed import Packed, checked_graphs, pack, run_packed
from jaxdidm.nn._limits import concrete_graphs
from jaxdidm.nn._mpnn import MPNN, require_mpnn

_AT_ONCE = 10  # networks under one vmap, which bounds the memory whatever their number


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class RandomDistances:
    """Matrices of output gaps, in NumPy: of the first network, and the mean and max over all."""

    single: np.ndarray
    mean: np.ndarray
    max: np.ndarray


@usual_settings()
def random_distances(
    build: Callable[[Array], MPNN],
    graphs: Iterable[Graph] | Graph,
    others: Iterable[Graph] | Graph | None = None,
    *,
    key: Array,
    num_models: int = 100,
) -> RandomDistances:
    """A cheap proxy for `pairwise`: the Euclidean gaps between random networks' outputs.

    The networks run once for each graph, not for each pair. The proxy has its own scale, and may
    be small where DIDM is not.

    Args:
        build: makes a network from a key. It is vmapped over `jax.random.split(key, num_models)`.
        graphs, others: lists or stacks of graphs, as for `pairwise`.
        key: a JAX key.
        num_models: the size of the ensemble.

    Example:
        >>> import jax
        >>> import jaxdidm as jd
        >>> graphs = [jd.Graph.from_edges([(0, 1)]), jd.Graph.from_edges([(0, 1), (1, 2)])]
        >>> build = lambda key: jd.nn.GraphConv(1, 8, depth=2, key=key)
        >>> gaps = jd.nn.random_distances(build, graphs, key=jax.random.key(0), num_models=10)
        >>> bool(0 < gaps.mean[0, 1] <= gaps.max[0, 1])
        True

    Reference:
        Rauchwerger, Jegelka and Levie, *Generalization, Expressivity, and Universality of Graph
        Neural Networks on Attributed Graphs*, Appendix M.2.3.
    """
    from scipy.spatial.distance import cdist

    keys = jax.random.split(key, whole_number(num_models, "num_models", 1))
    outline = eqx.filter_eval_shape(build, key)
    require_mpnn(outline, "what build returns")
    rows = checked_graphs(outline, concrete_graphs(graphs, "graphs"), "graphs")
    columns = [] if others is None else concrete_graphs(others, "others")
    columns = checked_graphs(outline, columns, "others")
    shape = len(rows), len(columns or rows)
    _memory.require_host(32 * shape[0] * shape[1], f"three {shape[0]:,} x {shape[1]:,} matrices")

    packed = pack(outline, rows + columns)
    single, total, largest = None, np.zeros(shape), np.zeros(shape)
    at_once = min(_AT_ONCE, num_models)
    for start in range(0, num_models, at_once):
        batch = keys[np.arange(start, start + at_once) % num_models]  # one shape, one compilation
        outputs = np.asarray(_ensemble_outputs(eqx.filter_vmap(build)(batch), packed), np.float64)
        if not np.isfinite(outputs).all():
            index = np.argmin(np.isfinite(outputs).all(axis=(0, 2)))
            name = f"graphs[{index}]" if index < len(rows) else f"others[{index - len(rows)}]"
            raise ValueError(f"a network's output on {name} is not finite")
        for vectors in outputs[: num_models - start]:
            gaps = cdist(vectors[: len(rows)], vectors[-shape[1] :])
            single = gaps if single is None else single
            total += gaps
            np.maximum(largest, gaps, out=largest)
    total /= num_models
    return RandomDistances(single=np.asarray(single), mean=total, max=largest)


@eqx.filter_jit
def _ensemble_outputs(models: MPNN, packed: Packed) -> Array:
    return eqx.filter_vmap(lambda model: run_packed(model, packed))(models)
