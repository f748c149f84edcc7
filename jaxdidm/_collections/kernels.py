"""Kernels that bound one query's distance to many histograms from below."""

import numpy as np

from jaxdidm._compiled import kernel
from jaxdidm._solvers.problem import Ragged

# The running sums of this many graphs stay in the processor's nearest cache.
_GRAPHS_AT_ONCE = 128


@kernel
def row_minima(table: np.ndarray) -> np.ndarray:
    """NumPy's own is ten times slower on rows this short."""
    least = np.full(len(table), np.inf)
    for row in range(len(table)):
        for column in range(table.shape[1]):
            least[row] = min(least[row], table[row, column])
    return least


@kernel
def sum_terms(
    offsets: np.ndarray, entries: np.ndarray, steps: np.ndarray, unit: float, sums: np.ndarray
) -> None:
    """The sparse product: each graph's sum of its terms' `steps`, whole numbers of `unit`.

    Whole numbers let one running sum pass over the ends of the graphs, with no branch at each.
    """
    running = np.zeros(1, np.int64)
    for start in range(0, len(sums), _GRAPHS_AT_ONCE):
        ends = offsets[start : start + _GRAPHS_AT_ONCE + 1]
        own, own_sums, total = entries[ends[0] : ends[-1]], sums[start:], 0
        if len(running) <= len(own):
            running = np.zeros(2 * len(own), np.int64)
        for entry in range(len(own)):
            total += steps[own[entry]]
            running[entry + 1] = total
        for k in range(len(ends) - 1):
            first, last = np.uint64(ends[k] - ends[0]), np.uint64(ends[k + 1] - ends[0])
            own_sums[k] = unit * (running[last] - running[first])


@kernel
def transformed(
    offsets: np.ndarray,
    entries: np.ndarray,
    terms: Ragged,
    table: np.ndarray,
    potentials: np.ndarray,
    query: Ragged,
    prices: np.ndarray,
    chosen: np.ndarray,
    limit: float,
    bounds: np.ndarray,
) -> None:
    """The dual value of the `potentials` with their c-transform over each graph's own colours.

    No potential of a query's point exceeds its surplus price. A sum stops once it is over `limit`.
    """
    at, last = np.uint64, len(query.points) - 1
    colours = np.empty(0, np.uint64)
    for k in range(len(chosen)):
        own, bound = entries[offsets[chosen[k]] : offsets[chosen[k] + 1]], 0.0
        if len(colours) < len(own):
            colours = np.empty(2 * len(own), np.uint64)
        for entry in range(len(own)):
            colours[entry] = terms.points[own[entry]]
            bound += terms.masses[own[entry]] * potentials[colours[entry]]
        # Four of the query's points at a time, so that their minima stay in registers.
        for first in range(0, last + 1, 4):
            if bound > limit:
                break
            a, b = at(query.points[first]), at(query.points[min(first + 1, last)])
            c, d = at(query.points[min(first + 2, last)]), at(query.points[min(first + 3, last)])
            to_a, to_b, to_c, to_d = prices[a], prices[b], prices[c], prices[d]
            for entry in range(len(own)):
                row = colours[entry]
                level = potentials[row]
                to_a, to_b = min(to_a, table[row, a] - level), min(to_b, table[row, b] - level)
                to_c, to_d = min(to_c, table[row, c] - level), min(to_d, table[row, d] - level)
            for lane, least in enumerate((to_a, to_b, to_c, to_d)):
                if first + lane <= last:
                    bound += query.masses[first + lane] * least
        bounds[k] = bound
