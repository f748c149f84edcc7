"""Where to draw a graph's nodes."""

import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from jaxdidm.plot._scaling import in_plane

_STEPS = 150


def layout(joined: np.ndarray) -> np.ndarray:
    """Points in the unit disc whose distances follow path lengths, by stress majorisation."""
    hops = shortest_path(joined, directed=False, unweighted=True)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 1
    # Scaling puts twin nodes on one spot, and majorisation alone would never part them.
    points = in_plane(hops) + np.random.default_rng(0).normal(0, 0.05, (len(hops), 2))
    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    inverse = np.linalg.inv(np.diag(weights.sum(axis=1)) - weights + 1 / len(hops))
    for _ in range(_STEPS):
        pull = weights * hops / np.maximum(cdist(points, points), 1e-9)
        points = inverse @ (pull.sum(axis=1, keepdims=True) * points - pull @ points)
    return points / (np.linalg.norm(points, axis=1).max() or 1)


def turned_towards(points: np.ndarray, others: np.ndarray, coupling: np.ndarray) -> np.ndarray:
    """`points`, rotated or mirrored so that coupled nodes lie in like places."""
    left, _, right = np.linalg.svd(points.T @ coupling @ others)
    return points @ left @ right
