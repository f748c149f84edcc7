"""Many graphs as histograms over their last colours, in four bytes for each entry."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int64, UInt32

from jaxdidm._colours.colouring import Colouring, join, split
from jaxdidm._solvers.problem import Ragged, gathered


@dataclasses.dataclass(frozen=True)
class Histograms:
    """Graph k is the sum of the terms `entries[offsets[k] : offsets[k + 1]]`.

    A term is a colour with a mass. It is kept as a graph of one node, so that all that renumbers a
    colouring's colours serves the terms too.
    """

    terms: Colouring
    offsets: Int64[np.ndarray, " ends"]
    entries: UInt32[np.ndarray, " entries"]
    _common: dict = dataclasses.field(default_factory=dict, init=False)

    @classmethod
    def of(cls, colouring: Colouring) -> "Histograms":
        terms, entries = _distinct_terms(colouring)
        return cls(terms, colouring.graphs.offsets, entries)

    @classmethod
    def joined(cls, parts: Sequence["Histograms"]) -> "Histograms":
        terms, numbers = _distinct_terms(join([part.terms for part in parts]))
        starts = np.cumsum([0, *(part.terms.graphs.size for part in parts)])
        entries = [numbers[start:][x.entries] for start, x in zip(starts, parts, strict=False)]
        widths = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
        return cls(terms, widths.cumsum(), np.concatenate(entries))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @functools.cached_property
    def widths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def measures(self, chosen: np.ndarray) -> Ragged:
        offsets, places = gathered(self.offsets, chosen)
        terms = self.entries[places]
        return Ragged(offsets, self.terms.graphs.points[terms], self.terms.graphs.masses[terms])

    def colouring(self, chosen: np.ndarray) -> Colouring:
        """The chosen graphs, with only their own colours."""
        measures = self.measures(chosen)
        return self.terms.of(measures, measures)

    def common_colours(self, uses: int) -> np.ndarray:
        """Those in about this many graphs, or more, with repeats. A sample decides."""
        if uses not in self._common:
            sample = self.terms.graphs.points[self.entries[:: uses // 2 + 1]]
            self._common[uses] = np.flatnonzero(np.bincount(sample) > 1)
        return self._common[uses]

    def take(self, chosen: np.ndarray) -> "Histograms":
        return Histograms.of(self.colouring(chosen))

    def at_depth(self, depth: int) -> "Histograms":
        """After fewer rounds, where a colour may occur several times in a graph."""
        if depth == len(self.terms.parents):
            return self
        return dataclasses.replace(self, terms=self.terms.at_depth(depth))


def _distinct_terms(colouring: Colouring) -> tuple[Colouring, np.ndarray]:
    """The distinct entries of its graphs, and each entry's number among them."""
    each = colouring.graphs._replace(offsets=np.arange(len(colouring.graphs.points) + 1))
    numbers, firsts = split(each)
    terms = each.take(firsts)
    return dataclasses.replace(colouring, nodes=terms, graphs=terms), numbers.astype(np.uint32)
