"""The paper's generalisation bound, and a covering number measured on data."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxdidm._arrays import as_floats, whole_number
from jaxdidm._settings import checked_number


@dataclasses.dataclass(frozen=True, kw_only=True)
class GeneralizationBound:
    """Theorem 16, evaluated.

    Attributes:
        gap: the bound on the difference between the expected loss and the training loss.
        probability: how likely a training set is, at least, to be one for which it holds.
        epsilon: the radius of the balls that the bound settles on.
        vacuous: whether `probability` is 0, or `gap` is at least the loss of answering all zeros.
    """

    gap: float
    probability: float
    epsilon: float
    vacuous: bool


def covering_number(distances: Any, epsilon: float) -> int:
    """How many balls of radius `epsilon`, centred on the graphs, cover them all.

    Each centre is the graph farthest from the earlier ones, so this may be more than the fewest
    possible. It describes these graphs only: the whole space needs far more balls.

    Args:
        distances: a square matrix, such as the result of `pairwise`.
        epsilon: the radius.

    Example:
        >>> import jaxdidm as jd
        >>> distances = [[0, 1, 5], [1, 0, 4], [5, 4, 0]]
        >>> [jd.nn.covering_number(distances, epsilon) for epsilon in (0.5, 1, 5)]
        [3, 2, 1]
    """
    return _empirical_covering(distances)(checked_number(epsilon, "epsilon"))


def generalization_bound(
    covering: Any,
    *,
    lipschitz: float,
    num_samples: int,
    num_classes: int,
    loss_lipschitz: float = math.sqrt(2),
    loss_at_zero: float | None = None,
    failure_probability: float = 0.05,
) -> GeneralizationBound:
    """Theorem 16's bound on the gap between a classifier's expected loss and its training loss.

    From a distance matrix this is an estimate, not a proof: the theorem asks for the covering
    number of the whole space, and a matrix shows only that of the data. Its proof also takes the
    classes to be equally likely.

    Args:
        covering: a square distance matrix, or a function from a radius to the number of balls that
            cover the graphs, which never grows with the radius. Each class counts as a copy.
        lipschitz: the model's constant, such as `lipschitz_bound`.
        num_samples, num_classes: the size of the training set, and the number of classes.
        loss_lipschitz, loss_at_zero: the loss's constant in the outputs, and its value when they
            are all 0. The defaults are those of softmax cross-entropy.
        failure_probability: the theorem's `p` times the number of classes.

    Example:
        >>> import jaxdidm as jd
        >>> square = lambda epsilon: max(1, 1 / epsilon) ** 2
        >>> for size in (100, 10**12):
        ...     jd.nn.generalization_bound(
        ...         square, lipschitz=2, num_samples=size, num_classes=2
        ...     ).vacuous
        True
        False

    Reference:
        Rauchwerger, Jegelka and Levie, *Generalization, Expressivity, and Universality of Graph
        Neural Networks on Attributed Graphs*, Theorem 16 and Appendix K.
    """
    samples = whole_number(num_samples, "num_samples", 1)
    classes = whole_number(num_classes, "num_classes", 2)
    model = checked_number(lipschitz, "lipschitz")
    loss = checked_number(loss_lipschitz, "loss_lipschitz")
    at_zero = math.log(classes) if loss_at_zero is None else loss_at_zero
    at_zero = checked_number(at_zero, "loss_at_zero")
    failure = checked_number(failure_probability, "failure_probability", positive=True)
    if failure >= 1:
        raise ValueError(f"failure_probability must be below 1; got {failure_probability!r}")
    count = covering if callable(covering) else _empirical_covering(covering)

    epsilon = _inverse_xi(count, classes, samples / (2 * classes))
    # The theorem states the first product and its proof uses the second; the larger serves both.
    slope = max(model * (loss + 1), loss * (model + 1))
    deviation = 1 + math.sqrt(math.log(2 * classes / failure))
    gap = epsilon * (2 * slope + (slope + at_zero) * deviation / math.sqrt(2))
    probability = max(0.0, 1 - failure - 2 * classes**2 / samples)
    return GeneralizationBound(
        gap=gap, probability=probability, epsilon=epsilon, vacuous=gap >= at_zero or not probability
    )


def _inverse_xi(count: Callable[[float], float], classes: int, target: float) -> float:
    """The least epsilon with `kappa^2 log(kappa) / epsilon^2 <= target`."""

    def suffices(epsilon: float) -> bool:
        try:
            balls = count(epsilon)
        except OverflowError:  # the covering number of the whole space is a tower of exponentials
            return False
        if not balls >= 1:
            raise ValueError(f"covering({epsilon:g}) must be at least 1; got {balls!r}")
        log_kappa = math.log(classes) + math.log(balls)  # kappa itself may overflow
        return 2 * (log_kappa - math.log(epsilon)) + math.log(log_kappa) <= math.log(target)

    high = 1.0
    while not suffices(high):
        high *= 2
        if math.isinf(high):
            return high
    while suffices(high / 2):
        high /= 2
    low = high / 2
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high


def _empirical_covering(distances: Any) -> Callable[[float], int]:
    matrix = as_floats(distances, "distances")
    if matrix.ndim != 2 or not 0 < len(matrix) == matrix.shape[1]:
        raise ValueError(f"distances must be a square matrix; got shape {matrix.shape}")
    wrong = ~((matrix >= 0) & (matrix < np.inf))
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"distances[{row}, {column}] is {matrix[row, column]}; "
            "distances must be finite and not negative"
        )
    # radii[k] is the radius at which the first k + 1 centres cover everything.
    nearest, radii = np.full(len(matrix), np.inf), np.empty(len(matrix))
    centre = int(matrix.max(axis=1).argmin())
    for index in range(len(matrix)):
        np.minimum(nearest, matrix[centre], out=nearest)
        nearest[centre] = 0.0
        centre = int(nearest.argmax())
        radii[index] = nearest[centre]
    return lambda epsilon: 1 + int(np.count_nonzero(radii > epsilon))
