"""Whether two sets differ, and how: an energy test, precision, recall, uniqueness and novelty."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from jaxdidm._arrays import whole_number
from jaxdidm._collections.ladder import tie_limit
from jaxdidm._collections.origin import Origin
from jaxdidm._graph.graph import GraphLike
from jaxdidm._metrics.base import Metric
from jaxdidm._metrics.didm import DEFAULT_METRIC
from jaxdidm._solvers.exact.solver import Exact
from jaxdidm.sets._forest import components
from jaxdidm.sets._space import Space

# Permutations in one matrix product: enough to make it fast, and few beside the matrix's rows.
_AT_ONCE = 64
# Two statistics tie if they differ by less than this share of the mean distance.
_TIE = 1e-10


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Comparison:
    """What `compare` returns. "The same" means at distance 0.

    Attributes:
        statistic: the energy distance: twice the mean distance across the sets, less the mean
            within each. It is 0 for equal sets, and can be negative if the metric does not embed.
        p_value: the chance of so large a statistic if both sets come from one source.
        precision: the share of generated graphs that lie in some real graph's neighbourhood.
        recall: the share of real graphs that lie in some generated graph's neighbourhood.
        uniqueness: the number of different generated graphs, over the number generated.
        novelty: the share of generated graphs that are not the same as any real one.
        real_sample, generated_sample: the positions, in order, of the graphs behind the first four
            figures. They are all of them unless a set is large.
        distances: the matrix of those graphs, with the real ones first.
    """

    statistic: float
    p_value: float
    precision: float
    recall: float
    uniqueness: float
    novelty: float
    real_sample: np.ndarray = dataclasses.field(repr=False)
    generated_sample: np.ndarray = dataclasses.field(repr=False)
    distances: np.ndarray = dataclasses.field(repr=False)

    @property
    def real_gaps(self) -> np.ndarray:
        """For each graph of `real_sample`, its distance to the nearest of `generated_sample`."""
        return self.distances[: len(self.real_sample), len(self.real_sample) :].min(axis=1)

    @property
    def generated_gaps(self) -> np.ndarray:
        """For each graph of `generated_sample`, its distance to the nearest of `real_sample`."""
        return self.distances[: len(self.real_sample), len(self.real_sample) :].min(axis=0)


def compare(
    real: Iterable[GraphLike] | GraphLike,
    generated: Iterable[GraphLike] | GraphLike,
    *,
    metric: Metric = DEFAULT_METRIC,
    seed: int = 0,
    permutations: int = 999,
    neighbours: int = 5,
    sample_size: int = 2000,
    solver: Exact | None = None,
    memory_budget: int | str = "1GiB",
    progress: bool | None = None,
) -> Comparison:
    """Test whether two sets of graphs come from one source, and measure how they differ.

    The p-value comes from shuffling the graphs between the sets, so it is valid for any metric. To
    see cycles as well as what the 1-WL test sees, pass graphs through `refinement.with_structure`.

    Args:
        real, generated: lists, stacks or `Dataset`s of at least two graphs each.
        metric: which distance.
        seed: for the permutations, and for the samples of large sets.
        permutations: how many shuffles. The least p-value is `1 / (1 + permutations)`.
        neighbours: a graph's neighbourhood is the ball that reaches this many others of its own
            set, or all of them if there are fewer.
        sample_size: the most graphs of each set for the test, precision and recall; fewer if their
            matrix would pass half the budget. Uniqueness and novelty always use every graph.
        solver, memory_budget, progress: as for `nearest`.

    Example:
        >>> import jaxdidm as jd
        >>> real = [jd.Graph.from_edges([], features=[x]) for x in range(8)]
        >>> found = jd.sets.compare(real, real[:2] * 4)
        >>> found.p_value < 0.05, found.precision, found.recall, found.uniqueness, found.novelty
        (True, 1.0, 0.375, 0.25, 0.0)

    Reference:
        Székely and Rizzo, *Testing for Equal Distributions in High Dimension*. Kynkäänniemi et al.,
        *Improved Precision and Recall Metric for Assessing Generative Models*.
    """
    random = np.random.default_rng(whole_number(seed, "seed", 0))
    permutations = whole_number(permutations, "permutations", 1)
    neighbours = whole_number(neighbours, "neighbours", 1)
    sample_size = whole_number(sample_size, "sample_size", 2)
    space = Space(metric, solver, memory_budget, least=2, real=real, generated=generated)
    _require_one_encoding(Origin.of(real), Origin.of(generated), space.metric)
    sizes = [min(size, sample_size) for size in space.sizes]
    if space.largest_matrix < 4:
        raise ValueError("the distances of four graphs do not fit the memory budget; raise it")
    most = max(space.largest_matrix // 2, space.largest_matrix - min(sizes))
    samples = [
        np.sort(random.permutation(whole)[: min(size, most)])
        for whole, size in zip(space.sizes, sizes, strict=True)
    ]
    distances = space.matrix(np.append(samples[0], space.sizes[0] + samples[1]), progress)
    first, second = slice(len(samples[0])), slice(len(samples[0]), None)
    statistic, p_value = _energy_test(distances, len(samples[0]), permutations, random)
    real_groups, groups = np.split(_groups(space, distances, progress), space.sizes[:1])
    return Comparison(
        statistic=statistic,
        p_value=p_value,
        precision=_covered(distances[first, first], distances[first, second], neighbours),
        recall=_covered(distances[second, second], distances[second, first], neighbours),
        uniqueness=len(np.unique(groups)) / len(groups),
        novelty=float(np.isin(groups, real_groups, invert=True).mean()),
        real_sample=samples[0],
        generated_sample=samples[1],
        distances=distances,
    )


def _require_one_encoding(real: Origin | None, generated: Origin | None, metric: Metric) -> None:
    """Two `Dataset`s that were read apart may give one column to different labels."""
    rule = metric.rule()
    if real and generated:
        nodes = (real.features, real.encoding) != (generated.features, generated.encoding)
        edges = real.edge_encoding != generated.edge_encoding
        if (rule.features and nodes) or (rule.edge_features and edges):
            raise ValueError(
                "the feature columns of real and generated mean different things; "
                "read both with io.read_together"
            )


def _energy_test(
    distances: np.ndarray, count: int, permutations: int, random: np.random.Generator
) -> tuple[float, float]:
    """The statistic of the first `count` graphs against the rest, and its p-value."""
    rest = len(distances) - count
    signs = np.repeat([1 / count, -1 / rest], [count, rest])
    statistic, slack = -signs @ distances @ signs, tie_limit(0) + _TIE * distances.mean()
    as_large = 0
    for done in range(0, permutations, _AT_ONCE):
        shuffled = random.permuted(np.tile(signs, (min(_AT_ONCE, permutations - done), 1)), axis=1)
        statistics = -np.vecdot(shuffled @ distances, shuffled)
        as_large += int(np.count_nonzero(statistics >= statistic - slack))
    return float(statistic) if abs(statistic) > slack else 0.0, (1 + as_large) / (1 + permutations)


def _covered(within: np.ndarray, across: np.ndarray, neighbours: int) -> float:
    """The share of the columns of `across` that lie in the neighbourhood of some row."""
    rank, inside = min(neighbours, len(within) - 1), np.zeros(across.shape[1], bool)
    for own, others in zip(within, across, strict=True):
        inside |= others <= tie_limit(np.partition(own, rank)[rank])  # rank 0 is the graph itself
    return float(inside.mean())


def _groups(space: Space, distances: np.ndarray, progress: bool | None) -> np.ndarray:
    """A number for each graph. A generated one shares it with just the graphs at distance 0."""
    if len(distances) == len(space.graphs):
        return np.array([np.argmax(row <= tie_limit(0)) for row in distances])
    generated = np.unique(space.kinds[space.sizes[0] :])
    queries = space.take(space.examples[generated])
    same = space.index(space.examples).within(queries, radius=0, **space.options(progress))
    ends = np.array([generated[same.queries], same.indices])
    return components(len(space.examples), ends)[space.kinds]
