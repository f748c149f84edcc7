"""Classical multidimensional scaling into the plane."""

import numpy as np
from scipy.sparse.linalg import eigsh

_MOST_SOLVED_WHOLE = 300


def in_plane(distances: np.ndarray) -> np.ndarray:
    """`[n, 2]` points whose distances approximate the given ones."""
    size, unit = len(distances), distances.max()
    points = np.zeros((size, 2))
    if unit == 0:
        return points
    gram = distances / unit
    gram *= gram
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    gram *= -0.5
    if size <= _MOST_SOLVED_WHOLE:
        values, vectors = np.linalg.eigh(gram)
    else:
        start = np.random.default_rng(0).normal(size=size)
        values, vectors = eigsh(gram, k=2, which="LA", v0=start)
    top = np.argsort(values)[:-3:-1]
    # An axis that holds only rounding errors would show structure where there is none.
    lengths = np.sqrt(np.where(values[top] > 1e-12 * values.max(), values[top], 0))
    points = unit * vectors[:, top] * lengths
    return points * np.where(points.max(axis=0) < -points.min(axis=0), -1, 1)
