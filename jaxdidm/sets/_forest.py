"""What the distances found so far say about a split.

A split with a gap of g keeps together all graphs that a chain of shorter distances joins. So only
the minimum spanning forest of the distances matters, and a side is a union of its components.
"""

import bisect
import dataclasses
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from jaxdidm._collections.ladder import tie_limit


def components(count: int, ends: np.ndarray) -> np.ndarray:
    """For each of `count` points, the number of its component under the `[2, links]` ends."""
    links = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (count, count))
    return csgraph.connected_components(links, directed=False)[1]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cut:
    """The components that are left when all links from some length up are taken out."""

    gap: float  # the shortest link taken out; infinite if there is none
    component: np.ndarray  # of each point
    sizes: np.ndarray  # of each component, in graphs
    allowed: range  # the sizes that the smaller side may have


class Forest:
    """A minimum spanning forest, shortest link first, on points that each hold some graphs."""

    def __init__(self, counts: np.ndarray) -> None:
        self.counts, self.ends, self.lengths = counts, np.zeros((2, 0), np.int32), np.zeros(0)

    def add(self, ends: np.ndarray, lengths: np.ndarray) -> None:
        count, lengths = len(self.counts), np.append(self.lengths, lengths)
        order = np.argsort(lengths, kind="stable")
        ends = np.hstack([self.ends, ends.astype(np.int32)])[:, order]
        # SciPy adds up repeated links and drops those of length 0, so it gets each once, by rank.
        _, ranks = np.unique(ends[0].astype(np.int64) * count + ends[1], return_index=True)
        links = sparse.csr_array((ranks + 1.0, tuple(ends[:, ranks])), (count, count))
        kept = np.sort(csgraph.minimum_spanning_tree(links).data).astype(np.int64) - 1
        self.ends, self.lengths = ends[:, kept], lengths[order[kept]]

    def widest_cut(self, wanted: int, slack: int) -> Cut:
        """The widest gap that leaves a side of `wanted` graphs, give or take `slack`.

        The slack grows where graphs at distance 0 allow no such side. The true gap is no wider,
        since links that are still unknown can only join more.
        """
        zeros = int(np.searchsorted(self.lengths, tie_limit(0), "right"))
        sizes = self._components(zeros)[1]
        if len(sizes) == 1:
            raise ValueError("cannot split the graphs: all of them are at distance 0")
        totals = _totals(sizes)
        while not _reached(totals, allowed := range(max(1, wanted - slack), wanted + slack + 1)):
            slack += 1

        def is_too_joined(links: int) -> bool:
            return not _reached(_totals(self._components(links)[1]), allowed)

        if is_too_joined(links := len(self.lengths)):
            links = bisect.bisect(range(links), False, zeros, key=is_too_joined) - 1
        component, sizes = self._components(links)
        gap = float(self.lengths[links]) if links < len(self.lengths) else np.inf
        return Cut(gap=gap, component=component, sizes=sizes, allowed=allowed)

    def _components(self, links: int) -> tuple[np.ndarray, np.ndarray]:
        component = components(len(self.counts), self.ends[:, :links])
        return component, np.bincount(component, self.counts).astype(np.int64)


def choose_side(cut: Cut, wanted: int, random: np.random.Generator) -> np.ndarray:
    """For each point, whether it is on a side of the allowed size that is nearest to `wanted`."""
    bundles, totals = list(_bundles(cut.sizes)), [1]
    random.shuffle(bundles)
    for size, count in bundles:
        totals.append(totals[-1] | totals[-1] << size * count)
    nearest_first = sorted(cut.allowed, key=lambda total: abs(total - wanted))
    left = next(total for total in nearest_first if totals[-1] >> total & 1)
    taken: dict[int, int] = {}
    for (size, count), without in zip(bundles[::-1], totals[-2::-1], strict=True):
        if not without >> left & 1:
            taken[size], left = taken.get(size, 0) + count, left - size * count
    chosen = np.zeros(len(cut.sizes), bool)
    for size, count in taken.items():
        chosen[random.choice(np.flatnonzero(cut.sizes == size), count, replace=False)] = True
    return chosen[cut.component]


def _bundles(sizes: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each size's components in bundles of 1, 2, 4, ..., from which any count can be made."""
    for size, left in np.transpose(np.unique(sizes, return_counts=True)).tolist():
        count = 1
        while left:
            yield size, (count := min(count, left))
            left, count = left - count, 2 * count


def _totals(sizes: np.ndarray) -> int:
    """Bit t is set if some of the sizes add up to t."""
    totals = 1
    for size, count in _bundles(sizes):
        totals |= totals << size * count
    return totals


def _reached(totals: int, allowed: range) -> bool:
    return bool(totals >> allowed.start & (1 << len(allowed)) - 1)
