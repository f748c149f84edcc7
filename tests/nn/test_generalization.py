import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from scipy.optimize import brentq
from scipy.spatial.distance import cdist

import jaxdidm as jd
from tests.nn.helpers import seeds

SETTING = {"lipschitz": 3.0, "num_samples": 10**6, "num_classes": 2}


def fewest_balls(distances, epsilon):
    return next(
        count
        for count in range(1, len(distances) + 1)
        for centres in itertools.combinations(range(len(distances)), count)
        if distances[list(centres)].min(axis=0).max() <= epsilon
    )


@given(seed=seeds)
def test_the_cover_lies_between_the_best_at_epsilon_and_at_half_of_it(seed):
    rng = np.random.default_rng(seed)
    points, epsilon = rng.integers(0, 4, (7, 2)), rng.choice([0, 1, 1.5, 2, 3, 5])
    distances = cdist(points, points)
    count = jd.nn.covering_number(distances, epsilon)
    assert fewest_balls(distances, epsilon) <= count <= fewest_balls(distances, epsilon / 2)


def test_the_bound_is_the_theorems_formula():
    found = jd.nn.generalization_bound(
        lambda epsilon: 1 + 1 / epsilon,
        loss_lipschitz=2,
        loss_at_zero=0.5,
        failure_probability=0.02,
        **SETTING,
    )
    epsilon = brentq(lambda e: (2 + 2 / e) ** 2 * math.log(2 + 2 / e) / e**2 - 10**6 / 4, 1e-6, 1)
    expected = epsilon * (2 * 9 + (9 + 0.5) * (1 + math.sqrt(math.log(2 / 0.01))) / math.sqrt(2))
    assert (found.epsilon, found.gap) == pytest.approx((epsilon, expected))
    assert found.probability == pytest.approx(1 - 2 * 0.01 - 8 / 10**6)
    assert found.vacuous


def test_a_covering_number_may_overflow():
    found = jd.nn.generalization_bound(lambda epsilon: 2.0 ** (2.0 ** (16 / epsilon)), **SETTING)
    kappa = 2 * 2 ** (2 ** (16 / found.epsilon))
    assert kappa**2 * math.log(kappa) / found.epsilon**2 == pytest.approx(10**6 / 4)
    assert found.vacuous


def test_a_matrix_gives_the_bound_of_its_cover():
    # Three far-apart graphs need three balls at any small radius, for each of two classes.
    found = jd.nn.generalization_bound(1 - np.eye(3), **SETTING)
    assert found.epsilon == pytest.approx(math.sqrt(36 * math.log(6) / (10**6 / 4)))
    assert not found.vacuous
    few = jd.nn.generalization_bound(1 - np.eye(3), **SETTING | {"num_samples": 5})
    assert few.vacuous and few.probability == 0


@pytest.mark.parametrize(
    ("covering", "options", "message"),
    [
        (np.zeros((2, 3)), {}, "square matrix"),
        ([[0, np.nan], [1, 0]], {}, r"distances\[0, 1\] is nan"),
        (lambda epsilon: 0, {}, "at least 1"),
        ([[0]], {"failure_probability": 1}, "below 1"),
        ([[0]], {"num_classes": 1}, "num_classes"),
    ],
)
def test_bad_input_is_named(covering, options, message):
    with pytest.raises(ValueError, match=message):
        jd.nn.generalization_bound(covering, **SETTING | options)
