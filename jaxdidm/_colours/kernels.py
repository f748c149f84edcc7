"""Kernels of colour refinement."""

import numpy as np

from jaxdidm._compiled import kernel
from jaxdidm._solvers.problem import Ragged


@kernel
def merge_by_colour(measures: Ragged, colours: np.ndarray) -> tuple[np.ndarray, ...]:
    """The same measures over colours in place of nodes, each sorted by colour."""
    count = colours.max() + 1 if len(colours) else 0
    sums, lost = np.zeros(count), np.zeros(count)
    offsets = np.zeros_like(measures.offsets)
    points, masses = np.empty_like(measures.points), np.empty_like(measures.masses)
    used = 0
    for k in range(len(offsets) - 1):
        for entry in range(measures.offsets[k], measures.offsets[k + 1]):
            colour = colours[measures.points[entry]]
            if sums[colour] == 0:
                points[used] = colour
                used += 1
            term = measures.masses[entry] - lost[colour]  # compensated: thirds add up to one
            grown = sums[colour] + term
            lost[colour] = (grown - sums[colour]) - term
            sums[colour] = grown
        start, offsets[k + 1] = offsets[k], used
        if used - start > 32:
            points[start:used].sort()
        for entry in range(start + 1, used):  # numba's sort allocates, which short rows feel
            while entry > start and points[entry - 1] > points[entry]:
                points[entry - 1], points[entry] = points[entry], points[entry - 1]
                entry -= 1
        for entry in range(start, used):
            masses[entry] = sums[points[entry]]
            sums[points[entry]] = lost[points[entry]] = 0.0
    return offsets, points[:used], masses[:used]


@kernel
def split_colours(colours: np.ndarray, measures: Ragged) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct pairs of colour and measure; return the numbers and their first nodes.

    The hash only picks a slot. Two nodes share a number if their entries are equal, bit for bit.
    """
    offsets, points, bits = measures.offsets, measures.points, measures.masses.view(np.int64)
    size = 2 * len(colours) + 1
    table = np.full(size, -1)
    refined, first_nodes, count = np.empty_like(colours), np.empty_like(colours), 0
    for node in range(len(colours)):
        start, width = offsets[node], offsets[node + 1] - offsets[node]
        digest = colours[node] * 0x2545F4914F6CDD1D
        for entry in range(start, start + width):
            digest = (digest ^ (digest >> 29) ^ points[entry]) * 0x2545F4914F6CDD1D
            digest = (digest ^ (digest >> 29) ^ bits[entry]) * 0x2545F4914F6CDD1D
        slot = (digest ^ (digest >> 29)) % size
        while table[slot] >= 0:
            other = table[slot]
            same = colours[other] == colours[node] and offsets[other + 1] - offsets[other] == width
            for k in range(width if same else 0):
                mine, theirs = start + k, offsets[other] + k
                same &= points[mine] == points[theirs] and bits[mine] == bits[theirs]
            if same:
                break
            slot = (slot + 1) % size
        if table[slot] < 0:
            table[slot], first_nodes[count], refined[node] = node, node, count
            count += 1
        else:
            refined[node] = refined[table[slot]]
    return refined, first_nodes[:count]
