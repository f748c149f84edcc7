"""The matrix of distances within one collection, or between two."""

import dataclasses
import os
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxdidm import _memory
from jaxdidm._arrays import working_dtype
from jaxdidm._cascade.pair import Solver
from jaxdidm._cascade.solve import chosen_solver, solver_name
from jaxdidm._collections.executors import require_executor
from jaxdidm._collections.inputs import listed_sides
from jaxdidm._collections.job import Job
from jaxdidm._collections.recipe import Recipe
from jaxdidm._graph.graph import GraphLike
from jaxdidm._metrics.base import Metric
from jaxdidm._metrics.didm import DEFAULT_METRIC
from jaxdidm._solvers.exact.solver import Exact


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class DistanceMatrix:
    """Distances between graphs, as NumPy arrays. `np.asarray` gives `value`.

    Attributes:
        value: the distances, between `lower` and `upper`.
        lower, upper: bounds on the exact distances. From `Exact` they are read-only views of
            `value`, which saves two copies of a large matrix.
        converged: for each pair, whether the solver met its tolerance. From `Exact` it is a
            read-only view of one True.
        solver: `"exact"` or `"sinkhorn"`.
    """

    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    converged: np.ndarray
    solver: str

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.value, dtype=dtype, copy=copy)


def pairwise(
    graphs: Iterable[GraphLike] | GraphLike,
    others: Iterable[GraphLike] | GraphLike | None = None,
    *,
    metric: Metric = DEFAULT_METRIC,
    solver: Solver | None = None,
    memory_budget: int | str = "1GiB",
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    executor: Any = None,
) -> DistanceMatrix:
    """The distance from each of `graphs` to each of `others`, or to each other.

    It runs on the host, outside jit. With `Exact` it computes in float64 whatever JAX's setting;
    `Sinkhorn` uses all local devices. Without `others` the result is exactly symmetric, with a zero
    diagonal. It warns once, with a count, if pairs did not converge.

    Args:
        graphs, others: lists or stacks of graphs.
        metric: which distance.
        solver: None means `Exact()` on a CPU, and `Sinkhorn()` on a GPU or TPU.
        memory_budget: working memory, in bytes or as text such as `"500MB"`; with several devices
            or workers, that of each. The graphs and the result come on top of it.
        progress: whether to show a bar on standard error. None means on a terminal only.
        checkpoint: a folder for finished tiles. The same call again does only what is missing;
            other graphs or settings are refused. Without `out`, a result over half of the machine's
            memory goes to `distances.npy` there.
        out: a `.npy` file for the values, which the result then maps read-only in place of holding
            them. `Sinkhorn` adds `NAME.lower.npy`, `NAME.upper.npy` and `NAME.converged.npy`.
        executor: a `dask.distributed.Client` or a `concurrent.futures.Executor` to solve the tiles.

    Example:
        >>> import jaxdidm as jd
        >>> graphs = [jd.Graph.from_edges([(0, 1)]), jd.Graph.from_edges([], num_nodes=2)]
        >>> jd.pairwise(graphs, solver=jd.Exact()).value
        array([[0., 1.],
               [1., 0.]])
    """
    solver = chosen_solver(metric, solver)
    budget = _memory.parse_size(memory_budget, "memory_budget")
    require_executor(executor)
    rows, columns = listed_sides(metric, solver, graphs=graphs, others=others)
    dtype = np.dtype(np.float64) if isinstance(solver, Exact) else working_dtype()
    recipe = Recipe(metric._validated(), solver._validated(), budget, dtype)
    shape = len(rows), len(rows if columns is None else columns)

    job = Job.checked(recipe, shape, checkpoint, out)
    parts = job.run(rows, columns, executor, progress)
    if job.unconverged:
        warnings.warn(
            f"{job.unconverged:,} pair{'s' * (job.unconverged != 1)} did not converge. "
            "The bounds still hold; raise Sinkhorn's max_steps or rtol, or use Exact().",
            RuntimeWarning,
            stacklevel=2,
        )
    if isinstance(solver, Exact):
        parts["lower"] = parts["upper"] = np.broadcast_to(parts["value"], shape)
        parts["converged"] = np.broadcast_to(True, shape)
    return DistanceMatrix(**parts, solver=solver_name(solver))
