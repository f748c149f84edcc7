"""Classifiers on a distance matrix, tuned on a training set and scored on held-out graphs."""

from typing import NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from jaxdidm.sklearn import KernelTransformer

INNER_FOLDS = 3
GAMMAS = (0.3, 1.0, 3.0)  # in units of one over the mean training distance
PENALTIES = (0.1, 1.0, 10.0, 100.0)
GRID = INNER_FOLDS, GAMMAS, PENALTIES


class Score(NamedTuple):
    inner: float  # from the training graphs alone; the only one that a choice may read
    held_out: float


def nearest_neighbour(
    distances: np.ndarray, labels: np.ndarray, train: np.ndarray, test: np.ndarray
) -> Score:
    """1-NN, with leave-one-out as its inner score. Ties go to the first graph in `train`."""
    distances = distances.round(10)  # so that rounding errors break no tie
    within = distances[np.ix_(train, train)]
    np.fill_diagonal(within, np.inf)
    known = labels[train]
    return Score(
        inner=np.mean(known[within.argmin(axis=1)] == known),
        held_out=np.mean(known[distances[np.ix_(test, train)].argmin(axis=1)] == labels[test]),
    )


def support_vectors(
    distances: np.ndarray,
    labels: np.ndarray,
    train: np.ndarray,
    test: np.ndarray,
    weights: np.ndarray | None = None,
) -> Score:
    """An SVM on `exp(-gamma * distance)`, with gamma and the penalty chosen within `train`.

    The training graphs count by their `weights`, both in the fit and in the choice.
    """
    weights = np.ones(len(train)) if weights is None else weights / weights.mean()
    within, across = distances[np.ix_(train, train)], distances[np.ix_(test, train)]
    known, unit = labels[train], within.mean() or 1.0
    folds = list(StratifiedKFold(INNER_FOLDS).split(train, known))
    best = None
    for gamma in GAMMAS:
        # The repair reads no label, so the inner folds share one.
        transformer = KernelTransformer(metric="precomputed", gamma=gamma / unit, repair="clip")
        kernel, rows = transformer.fit_transform(within), transformer.transform(across)
        hits = np.zeros(len(PENALTIES))
        for fit, check in folds:
            blocks = kernel[np.ix_(fit, fit)], kernel[np.ix_(check, fit)]
            guesses = [_predict(*blocks, known[fit], weights[fit], c) for c in PENALTIES]
            hits += np.equal(guesses, known[check]) @ weights[check]
        if best is None or hits.max() > best[0]:
            best = hits.max(), kernel, rows, PENALTIES[hits.argmax()]
    most, kernel, rows, penalty = best
    guesses = _predict(kernel, rows, known, weights, penalty)
    return Score(most / len(train), np.mean(guesses == labels[test]))


def _predict(
    kernel: np.ndarray, rows: np.ndarray, known: np.ndarray, weights: np.ndarray, penalty: float
) -> np.ndarray:
    # On the small sets, the checks would take longer than the fit.
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return SVC(C=penalty, kernel="precomputed").fit(kernel, known, weights).predict(rows)
