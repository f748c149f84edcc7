"""The training and test sets that lie furthest apart, found without the matrix.

The links found so far give an upper bound on the gap. A component that is too large for the smaller
side needs no more links, so only the graphs outside it are searched, each as far as that bound.
When none is left, the bound is the widest gap there is.
"""

import dataclasses
import math
import numbers
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jaxdidm._arrays import whole_number
from jaxdidm._collections.index import Index
from jaxdidm._collections.inputs import progress_bar
from jaxdidm._graph.graph import GraphLike
from jaxdidm._metrics.base import Metric
from jaxdidm._metrics.didm import DEFAULT_METRIC
from jaxdidm._settings import checked_number
from jaxdidm._solvers.exact.solver import Exact
from jaxdidm.sets._forest import Cut, Forest, choose_side
from jaxdidm.sets._space import Space

# Graphs at distance 0 may move the smaller side's size by this share before it is an error.
_MOST_FORCED = 0.25
# Bytes for each link of a batch: the search's result, its sorted copies and SciPy's.
_LINK_BYTES = 128
# A batch searches this share of the set: a larger one repeats work that the last would have saved.
_BATCH_SHARE, _LEAST_BATCH = 1 / 128, 16
# The first radius is one that leaves this share of the smaller side without a neighbour, in a pilot
# of this many graphs. Small components fill the rest, so the gap is usually a little below it.
_LONELY_SHARE, _PILOT = 0.4, 256


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Split:
    """What `split` returns. It can serve as `cv` in scikit-learn, with one fold.

    Attributes:
        train, test: positions in the set, in order.
        gap: the least distance between a training graph and a test graph.
    """

    train: np.ndarray
    test: np.ndarray
    gap: float

    def split(
        self, X: Any = None, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The one fold, as scikit-learn asks for it."""
        count = len(self.train) + len(self.test)
        given = count if X is None else X.shape[0] if hasattr(X, "shape") else len(X)
        if given != count:
            raise ValueError(f"this split is of {count:,} graphs, but X has {given:,}")
        return iter([(self.train, self.test)])

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Always 1."""
        return 1


def split(
    graphs: Iterable[GraphLike] | GraphLike,
    *,
    test_size: float | int,
    metric: Metric = DEFAULT_METRIC,
    seed: int = 0,
    tolerance: float = 0.0,
    solver: Exact | None = None,
    memory_budget: int | str = "1GiB",
    progress: bool | None = None,
) -> Split:
    """Split a set so that the least distance between training and test graphs is greatest.

    No other split of that size has a wider gap. Graphs at distance 0 never part; where that rules
    out the size, the nearest one is taken, unless the smaller side would be off by over a quarter.

    Args:
        graphs: a list or a stack.
        test_size: a share between 0 and 1, which is rounded up to whole graphs, or their number.
        metric: which distance.
        seed: chooses among the splits with the widest gap.
        tolerance: the share by which the smaller side's size may be off, if that widens the gap.
            It lets a cluster of nearly the right size stay whole.
        solver, memory_budget, progress: as for `nearest`.

    Example:
        >>> import jaxdidm as jd
        >>> points = [jd.Graph.from_edges([], features=[x]) for x in (0, 1, 9, 2, 10)]
        >>> jd.sets.split(points, test_size=0.4)
        Split(train=array([0, 1, 3]), test=array([2, 4]), gap=7.0)
    """
    random = np.random.default_rng(whole_number(seed, "seed", 0))
    if (tolerance := checked_number(tolerance, "tolerance")) >= 1:
        raise ValueError(f"tolerance must be a share below 1; got {tolerance:g}")
    space = Space(metric, solver, memory_budget, least=2, graphs=graphs)
    count = len(space.graphs)
    tested = _test_count(test_size, count)
    wanted = min(tested, count - tested)
    slack = math.floor(tolerance * wanted)
    cut = _widest_cut(space, wanted, slack, random, progress)
    smaller = choose_side(cut, wanted, random)[space.kinds]
    size = int(smaller.sum())
    if abs(size - wanted) > max(1, slack, _MOST_FORCED * wanted):
        raise ValueError(
            f"cannot hold out {tested:,} of {count:,} graphs without parting graphs at distance 0: "
            f"the nearest size is {size if tested == wanted else count - size:,}. "
            "Remove copies, or use features or a metric that tell more graphs apart"
        )
    in_test = smaller == (tested == wanted)
    return Split(train=np.flatnonzero(~in_test), test=np.flatnonzero(in_test), gap=cut.gap)


def _test_count(test_size: Any, count: int) -> int:
    if isinstance(test_size, numbers.Integral):
        tested = whole_number(test_size, "test_size", 1)
    elif isinstance(test_size, numbers.Real) and 0 < float(test_size) < 1:
        tested = math.ceil(float(test_size) * count * (1 - 1e-12))  # 0.07 * 100 is above 7
    else:
        raise ValueError(
            f"test_size must be a share between 0 and 1, or a number of graphs; got {test_size!r}"
        )
    if tested >= count:
        raise ValueError(f"test_size={test_size} leaves none of the {count:,} graphs for training")
    return tested


def _widest_cut(
    space: Space, wanted: int, slack: int, random: np.random.Generator, progress: bool | None
) -> Cut:
    forest, count = Forest(np.bincount(space.kinds)), len(space.examples)
    order, searched = random.permutation(count), np.full(count, -1.0)
    batch_size = max(_LEAST_BATCH, int(_BATCH_SHARE * count))
    batch_size = max(1, min(batch_size, space.room // (_LINK_BYTES * count)))
    with progress_bar(progress, count, "query") as bar:
        # The bound starts far too high, and wide searches prune little, so a guess caps them.
        index = space.index(space.examples)
        guess = _guess(space, index, wanted, random)
        caps = [guess, 2 * guess, np.inf]
        while True:
            cut = forest.widest_cut(wanted, slack)
            radius = min(cut.gap, caps[0], np.finfo(float).max / 2)
            is_open = (cut.sizes[cut.component] < cut.allowed.stop) & (searched < radius)
            if not is_open.any():
                if cut.gap <= caps.pop(0):
                    return cut
                continue
            bar.total = bar.n + int(is_open.sum())
            batch = order[is_open[order]][:batch_size]
            queries = space.take(space.examples[batch])
            found = index.within(queries, radius=radius, **space.options(False))
            forest.add(np.array([batch[found.queries], found.indices]), found.distances)
            searched[batch] = radius
            bar.update(len(batch))


def _guess(space: Space, index: Index, wanted: int, random: np.random.Generator) -> float:
    if len(space.examples) <= _PILOT:
        return np.inf
    pilot = random.choice(space.examples, _PILOT, replace=False)
    to_nearest = index.nearest(space.take(pilot), k=2, **space.options(False)).distances[:, 1]
    return float(np.quantile(to_nearest, 1 - _LONELY_SHARE * wanted / len(space.graphs)))
