"""Kernel ridge regression on distances, with every setting chosen by leave-one-out."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

# In units of one over the mean training distance. The least gives a kernel that is linear in the
# distance, and so the Tanimoto, min-max and WL-OA kernels as they are usually used.
GAMMAS = (0.01, 0.5, 1.5, 4.0)
PENALTIES = np.logspace(-3, 1, 13)  # in units of the kernel's mean eigenvalue


class Fit(NamedTuple):
    error: float  # from the training graphs alone; the only field that a choice may read
    predictions: np.ndarray


def best_fit(
    candidates: Iterable[np.ndarray], y: np.ndarray, train: np.ndarray, test: np.ndarray
) -> Fit:
    """Over matrices of distances, gammas and penalties. It reads `y` at `train` only."""
    fits = []
    for distances in candidates:
        within, across = distances[np.ix_(train, train)], distances[np.ix_(test, train)]
        for gamma in np.divide(GAMMAS, within.mean()):
            fits += ridges(np.exp(-gamma * within), np.exp(-gamma * across), y[train])
    return min(fits, key=lambda fit: fit.error)


def ridges(kernel: np.ndarray, rows: np.ndarray, y: np.ndarray) -> list[Fit]:
    """One for each penalty, with a free intercept. Negative eigenvalues are clipped."""
    means = kernel.mean(axis=0)
    kernel, rows = (x - means - (x - means).mean(axis=1, keepdims=True) for x in (kernel, rows))
    values, vectors = np.linalg.eigh(kernel)
    kept = values > 1e-10 * values[-1]
    unit, values, vectors = values[kept].sum() / len(y), values[kept], vectors[:, kept]
    parts, rows, squares, fits = (y - y.mean()) @ vectors, rows @ vectors, vectors**2, []
    for penalty in unit * PENALTIES:
        shrunk = values / (values + penalty)
        misses = (y - y.mean() - vectors @ (shrunk * parts)) / (1 - 1 / len(y) - squares @ shrunk)
        fits.append(Fit(np.mean(misses**2), y.mean() + rows @ (parts / (values + penalty))))
    return fits
