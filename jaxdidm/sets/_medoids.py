"""A few graphs that stand for a whole set."""

import dataclasses
from typing import Any, Literal

import numpy as np

from jaxdidm._arrays import checked_matrix, is_one_collection, whole_number
from jaxdidm._metrics.base import Metric
from jaxdidm._metrics.didm import DEFAULT_METRIC
from jaxdidm._optional import require
from jaxdidm._solvers.exact.solver import Exact
from jaxdidm.sets._space import Space

# FasterPAM finds a local optimum, in a small part of the time that the matrix takes.
_STARTS = 5
# A medoid of this many sampled graphs is nearly as central as that of its whole cluster.
_SAMPLED_PER_MEDOID = 30
# A sample this small takes under a minute, so there is no reason to take a smaller one.
_LEAST_SAMPLE = 2000


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Medoids:
    """What `medoids` returns.

    Attributes:
        indices: `[k]` positions of the representatives in the set, in order.
        assignment: for each graph, its nearest representative, as a position in `indices`.
        weights: `[k]` shares of the graphs that each one stands for. They add up to 1.
        distances: for each graph, its distance to its representative.
    """

    indices: np.ndarray
    assignment: np.ndarray
    weights: np.ndarray
    distances: np.ndarray


def medoids(
    graphs: Any,
    k: int,
    *,
    metric: Metric | Literal["precomputed"] = DEFAULT_METRIC,
    seed: int = 0,
    sample_size: int | None = None,
    solver: Exact | None = None,
    memory_budget: int | str = "1GiB",
    progress: bool | None = None,
) -> Medoids:
    """Choose k of the graphs so that the mean distance to the nearest of them is small.

    It runs FasterPAM, from the package `kmedoids`, on the matrix of the set or of a random sample.
    Every graph then goes to its nearest medoid, exactly, and a medoid to itself.

    Args:
        graphs: a list or a stack.
        k: how many representatives.
        metric: which distance. With `"precomputed"`, `graphs` is their matrix, which is used whole.
        seed: for the sample and the starting medoids.
        sample_size: the most graphs to choose among. None means all if their matrix fits half the
            budget, and otherwise `max(2000, 30 * k)`, or as many as fit.
        solver, memory_budget, progress: as for `nearest`.

    Example:
        >>> import jaxdidm as jd
        >>> points = [jd.Graph.from_edges([], features=[x]) for x in (0, 1, 2, 50)]
        >>> found = jd.sets.medoids(points, 2)
        >>> found.indices, found.assignment, found.weights
        (array([1, 3]), array([0, 0, 0, 1]), array([0.75, 0.25]))

    Reference:
        Jain et al., *Subsampling Graphs with GNN Performance Guarantees*. Schubert and Rousseeuw,
        *Fast and Eager k-Medoids Clustering*.
    """
    k = whole_number(k, "k", 1)
    random = np.random.default_rng(whole_number(seed, "seed", 0))
    if sample_size is not None:
        sample_size = whole_number(sample_size, "sample_size", k)
    require("kmedoids", "choosing medoids")
    if metric == "precomputed":
        matrix = checked_matrix(graphs)
        if not is_one_collection(matrix):
            raise ValueError("a precomputed matrix must be symmetric, with a zero diagonal")
        _require_enough(len(matrix), k)
        return _of_matrix(matrix, k, random)
    space = Space(metric, solver, memory_budget, least=1, graphs=graphs)
    count, fitting = len(space.graphs), space.largest_matrix
    _require_enough(count, k)
    if k > fitting:
        raise ValueError(
            f"k is {k:,}, but the memory budget holds the distances of only {fitting:,} graphs; "
            "raise the budget"
        )
    if sample_size is None:
        sample_size = count if count <= fitting else max(_LEAST_SAMPLE, _SAMPLED_PER_MEDOID * k)
    if count <= min(sample_size, fitting):
        return _of_matrix(space.matrix(np.arange(count), progress), k, random)
    sample = np.sort(random.permutation(count)[: min(sample_size, fitting)])
    indices = sample[_of_matrix(space.matrix(sample, progress), k, random).indices]
    found = space.index(indices).nearest(space.take(space.examples), k=1, **space.options(progress))
    return _assigned(indices, found.indices[space.kinds, 0], found.distances[space.kinds, 0])


def _require_enough(count: int, k: int) -> None:
    if k > count:
        raise ValueError(f"k is {k:,}, but the set has only {count:,} graph{'s' * (count != 1)}")


def _of_matrix(matrix: np.ndarray, k: int, random: np.random.Generator) -> Medoids:
    fasterpam = require("kmedoids", "choosing medoids").fasterpam
    # With more threads, its result would depend on how many there are.
    runs = (
        fasterpam(matrix, k, random_state=int(start), n_cpu=1)
        for start in random.integers(2**31 - 1, size=_STARTS)
    )
    indices = np.sort(min(runs, key=lambda run: run.loss).medoids).astype(np.int64)
    assignment = np.array([row[indices].argmin() for row in matrix])
    return _assigned(indices, assignment, matrix[np.arange(len(matrix)), indices[assignment]])


def _assigned(indices: np.ndarray, assignment: np.ndarray, distances: np.ndarray) -> Medoids:
    """A medoid goes to itself, even if another is at distance 0."""
    assignment[indices], distances[indices] = np.arange(len(indices)), 0.0
    weights = np.bincount(assignment) / len(assignment)
    return Medoids(indices=indices, assignment=assignment, weights=weights, distances=distances)
