"""Small sets of graphs to train and check on, in which each graph has some that are like it.

A predictor leans on a graph's near neighbours, and a random batch of a large set holds none.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from jaxdidm._colours.colouring import Colouring

# Tables grow with the square of a batch's colours, so large graphs come in smaller batches.
_COLOURS_PER_GRAPH, _LEAST_GRAPHS = 32, 8
# Deeper colours are too rare to say which graphs are alike.
_DEEPEST_LEVEL = 2


class Sampler:
    """Graphs count as alike by the colours that they share, which takes no transport."""

    def __init__(self, colouring: Colouring, size: int, random: np.random.RandomState) -> None:
        self._size, self._random, self._widths = size, random, colouring.graphs.widths
        blocks = []
        for level in range(min(len(colouring.parents), _DEEPEST_LEVEL) + 1):
            graphs = colouring.at_depth(level).graphs
            shares = graphs.masses / np.repeat(graphs.totals(), graphs.widths)
            blocks.append(sparse.csr_array((np.sqrt(shares), graphs.points, graphs.offsets)))
        self._profiles = sparse.hstack(blocks, format="csr")

    def training(self, among: np.ndarray) -> np.ndarray:
        """The graphs most like a random one. Several smaller clusters learned worse metrics."""
        neighbours = self._neighbours(self._random.choice(among, 1), among)
        chosen = np.fromiter(neighbours, int, min(self._size, len(among)))
        return chosen[: self._affordable(chosen)]

    def checking(self, held_out: np.ndarray, training: np.ndarray) -> Iterator[np.ndarray]:
        """All the held-out graphs, each followed by a training graph that is like it."""
        while len(held_out):
            own = held_out[: min(self._size // 2, len(training))]
            pairs = np.column_stack(
                [own, np.fromiter(self._neighbours(own, training), int, len(own))]
            )
            count = self._affordable(pairs.ravel()) // 2
            yield pairs[:count].ravel()
            held_out = held_out[count:]

    def _neighbours(self, centres: np.ndarray, among: np.ndarray) -> Iterator[int]:
        """For each centre in turn, the graph most like it that has not come yet."""
        among = self._random.permutation(among)  # so that chance breaks ties
        likeness = (self._profiles @ self._profiles[centres].T).toarray()[among].T
        for turn in range(len(among)):
            best = likeness[turn % len(centres)].argmax()
            likeness[:, best] = -1
            yield among[best]

    def _affordable(self, chosen: np.ndarray) -> int:
        fitting = np.cumsum(self._widths[chosen]) <= _COLOURS_PER_GRAPH * self._size
        return max(_LEAST_GRAPHS, int(fitting.sum()))
