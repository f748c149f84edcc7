"""The largest sum over a cut of a matrix, or over a subset of vectors: by listing, or bounded."""

import numpy as np

_RANK = 16  # of the relaxation's vectors
_SWEEPS = 150
_CLIMBS = 30


def exact(kernel: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """Both largest sums, added, for `[..., k, k]` and `[..., k, d]`. It lists all sets of rows."""
    size = kernel.shape[-1]
    if signal.shape[-1] > size:  # the same norms from fewer columns
        signal = np.matrix_transpose(np.linalg.qr(signal.mT, mode="r"))
    of_kernel = of_signal = np.zeros(kernel.shape[:-2])
    for numbers in np.arange(2**size).reshape(-1, min(2**size, 2**12)):
        subsets = (numbers[:, None] >> np.arange(size) & 1).astype(float)
        sums = subsets @ kernel
        # The best columns are all the positive ones, or all the negative ones.
        best = (np.abs(sums).sum(axis=-1) + np.abs(sums.sum(axis=-1))) / 2
        of_kernel = np.maximum(of_kernel, best.max(axis=-1))
        of_signal = np.maximum(of_signal, np.linalg.norm(subsets @ signal, axis=-1).max(axis=-1))
    return of_kernel + of_signal


def kernel_bounds(kernel: np.ndarray) -> tuple[float, float]:
    """Bounds from the semidefinite relaxation of Alon and Naor, solved at low rank."""
    one_sign = max(kernel.clip(min=0).sum(), -kernel.clip(max=0).sum())
    if kernel.min() >= 0 or kernel.max() <= 0:
        return one_sign, one_sign
    # With a row and a column that bring all sums to 0, the cut norm is a quarter of the largest
    # `s @ bordered @ t` over signs s and t.
    bordered = np.vstack([kernel, -kernel.sum(axis=0)])
    bordered = np.column_stack([bordered, -bordered.sum(axis=1)]) / one_sign
    generator = np.random.default_rng(0)
    right = generator.normal(size=(len(bordered), _RANK))
    for _ in range(_SWEEPS):
        left, row_prices = _directions(bordered @ right)
        right, column_prices = _directions(bordered.T @ left)
    # Cauchy-Schwarz makes this a bound for any positive prices, converged or not.
    scaled = bordered / np.sqrt(np.outer(row_prices, column_prices))
    relaxed = np.linalg.norm(scaled, 2) * np.sqrt(row_prices.sum() * column_prices.sum()) / 4

    sides = right @ generator.normal(size=(_RANK, _RANK)) > 0
    starts = (sides[:-1] != sides[-1]).astype(float)
    lower = max(_climb(kernel, starts), _climb(-kernel, starts))
    return lower, one_sign * min(1.0, relaxed)


def signal_bounds(signal: np.ndarray) -> tuple[float, float]:
    """Bounds on the longest sum of a subset of the rows. They meet for one column."""
    total, norms = signal.sum(axis=0), np.linalg.norm(signal, axis=1)
    axes = np.linalg.svd(signal, full_matrices=False).Vh
    sums = np.vstack([total, axes[:_RANK], -axes[:_RANK]]).T
    for _ in range(_CLIMBS):
        sums = signal.T @ (signal @ sums > 0)
    lower = np.linalg.norm(sums, axis=0).max()

    along = signal @ axes.T
    by_axis = np.linalg.norm(np.abs(along).sum(axis=0) + np.abs(along.sum(axis=0))) / 2
    # A subset's sum is half of the total plus half of a sum with signs.
    scaled = signal / np.sqrt(np.where(norms > 0, norms, 1.0))[:, None]
    signed = np.linalg.norm(scaled, 2) * np.sqrt(norms.sum())
    return lower, min(by_axis, (np.linalg.norm(total) + signed) / 2)


def _directions(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.linalg.norm(vectors, axis=1) + 1e-15
    return vectors / lengths[:, None], lengths


def _climb(kernel: np.ndarray, columns: np.ndarray) -> float:
    """From each set of columns, take the best rows for it, then the best columns, and so on."""
    for _ in range(_CLIMBS):
        sums = kernel.T @ (kernel @ columns > 0)
        columns = sums > 0
    return sums.clip(min=0).sum(axis=0).max()
