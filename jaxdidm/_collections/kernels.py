"""Kernels that bound one query's distance to many histograms from below."""

import numpy as np

from jaxdidm._compiled import inlined_kernel, kernel
from jaxdidm._solvers.problem import Ragged

# The running sums of this many graphs stay in the processor's nearest cache.
_GRAPHS_AT_ONCE = 128


@kernel
def row_minima(table: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Those of `table - shifts`. NumPy's own is ten times slower on rows this short."""
    least = np.full(len(table), np.inf)
    for row in range(len(table)):
        for column in range(table.shape[1]):
            least[row] = min(least[row], table[row, column] - shifts[column])
    return least


@kernel
def sum_terms(
    offsets: np.ndarray,
    entries: np.ndarray,
    steps: np.ndarray,
    unit: float,
    base: float,
    sums: np.ndarray,
) -> None:
    """The sparse product: `base` and each graph's terms' `steps`, whole numbers of `unit`.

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
            own_sums[k] = base + unit * (running[last] - running[first])


@inlined_kernel
def _second_choices(
    table: np.ndarray,
    potentials: np.ndarray,
    colours: np.ndarray,
    masses: np.ndarray,
    query: Ragged,
    tie: float,
    scratch: np.ndarray,
) -> float:
    """What one side pays beyond the dual value, where its free partners have too little mass.

    `scratch[0]` holds the potentials of the query's points.
    """
    levels, missing, next_best, by_rows = scratch[0], scratch[1], scratch[2], 0.0
    for j in range(len(levels)):
        missing[j], next_best[j] = query.masses[j], np.inf
    for i in range(len(colours)):
        costs, level, mass = table[colours[i]], potentials[colours[i]], masses[i]
        left, least = mass, np.inf
        for j in range(len(levels)):
            reduced = costs[np.uint64(query.points[j])] - level - levels[j]
            is_free = reduced <= tie
            paid = np.inf if is_free else reduced
            left, missing[j] = left - is_free * query.masses[j], missing[j] - is_free * mass
            least, next_best[j] = min(least, paid), min(next_best[j], paid)
        by_rows += max(left, 0.0) * least if least < np.inf else 0.0
    by_columns = 0.0
    for j in range(len(levels)):
        by_columns += max(missing[j], 0.0) * next_best[j] if next_best[j] < np.inf else 0.0
    return max(by_rows, by_columns)


@kernel
def transformed(
    offsets: np.ndarray,
    entries: np.ndarray,
    terms: Ragged,
    table: np.ndarray,
    potentials: np.ndarray,
    shifts: np.ndarray,
    query: Ragged,
    prices: np.ndarray,
    tie: float,
    chosen: np.ndarray,
    limit: float,
    bounds: np.ndarray,
) -> None:
    """The dual value of the `potentials` with their c-transform over each graph's own colours.

    A query's point has a potential between its shift and its surplus price, which is infinite if
    the masses balance. So a sum only grows, and it stops once it is over `limit`.
    """
    at, last, base = np.uint64, len(query.points) - 1, 0.0
    colours, masses, scratch = np.empty(0, np.uint64), np.empty(0), np.empty((3, last + 1))
    for j in range(last + 1):
        base += query.masses[j] * shifts[query.points[j]]
    for k in range(len(chosen)):
        own, bound = entries[offsets[chosen[k]] : offsets[chosen[k] + 1]], base
        if len(colours) < len(own):
            colours, masses = np.empty(2 * len(own), np.uint64), np.empty(2 * len(own))
        for entry in range(len(own)):
            colours[entry], masses[entry] = terms.points[own[entry]], terms.masses[own[entry]]
            bound += masses[entry] * potentials[colours[entry]]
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
                point = first + lane
                if point <= last:
                    bound += query.masses[point] * (least - shifts[at(query.points[point])])
                    scratch[0, point] = least
        if bound <= limit and prices[0] == np.inf:
            own_colours = colours[: len(own)]
            bound += _second_choices(table, potentials, own_colours, masses, query, tie, scratch)
        bounds[k] = bound
