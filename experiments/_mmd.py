"""The usual baselines for graph generators: MMDs on degree, clustering and spectrum histograms."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import pdist, squareform

PERMUTATIONS = 999
CLUSTERING_BINS, SPECTRUM_BINS = 100, 200


def histograms(adjacency: np.ndarray, most_nodes: int) -> dict[str, np.ndarray]:
    degrees = adjacency.sum(axis=1)
    closed = (adjacency @ adjacency * adjacency).sum(axis=1)
    clustering = closed / np.maximum(degrees * (degrees - 1), 1)
    scale = np.maximum(degrees, 1) ** -0.5
    laplacian = np.diag(degrees > 0) - scale[:, None] * adjacency * scale
    # Rounded, since common eigenvalues such as 1 lie on the edge of a bin.
    spectrum = np.linalg.eigvalsh(laplacian).round(9).clip(0, 2)
    counts = {
        "degree": np.bincount(degrees.astype(int), minlength=most_nodes),
        "clustering": np.histogram(clustering, CLUSTERING_BINS, (0, 1))[0],
        "spectrum": np.histogram(spectrum, SPECTRUM_BINS, (0, 2))[0],
    }
    return {name: own / len(adjacency) for name, own in counts.items()}


def p_values(real: Sequence[np.ndarray], generated: Sequence[np.ndarray], seed: int) -> dict:
    """Permutation tests on adjacency matrices, for each histogram under two Gaussian kernels.

    "TV" is on the total variation with width 1; "EMD" on the earth mover's distance, with the
    median as its width.
    """
    graphs = [*real, *generated]
    described = [histograms(graph, max(map(len, graphs))) for graph in graphs]
    signs = np.repeat([1 / len(real), -1 / len(generated)], [len(real), len(generated)])
    shuffled = np.random.default_rng(seed).permuted(np.tile(signs, (PERMUTATIONS, 1)), axis=1)
    found = {}
    for name in described[0]:
        rows = np.array([own[name] for own in described])
        moved = pdist(rows.cumsum(axis=1), "cityblock")
        width = np.median(moved[moved > 1e-12]) if moved.max() > 1e-12 else 1
        for kind, scaled in (("TV", pdist(rows, "cityblock") / 2), ("EMD", moved / width)):
            kernel = np.exp(-(squareform(scaled) ** 2) / 2)
            as_large = np.vecdot(shuffled @ kernel, shuffled) >= signs @ kernel @ signs - 1e-12
            found[f"{name} {kind}"] = (1 + as_large.sum()) / (1 + PERMUTATIONS)
    return found
