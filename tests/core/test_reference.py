"""The reference is itself held against stored values, a linear program and a closed form."""

import numpy as np
import pytest
from scipy.optimize import linprog

from tests import reference
from tests.core.helpers import SMALL_CASES, VARIANTS, pair_of


@pytest.mark.parametrize("case", SMALL_CASES, ids=lambda case: case["name"])
def test_stored_values(case):
    g, h = pair_of(case)
    for name, by_depth in case["by_depth"].items():
        if name == "prokhorov":
            value = reference.prokhorov(g, h, 2)
        else:
            value = reference.didm(g, h, 2, **VARIANTS[name])
        assert value == pytest.approx(by_depth[2], rel=1e-11, abs=1e-11), name


@pytest.mark.parametrize("seed", range(5))
def test_the_reservoir_is_a_capacity(seed):
    rng = np.random.default_rng(seed)
    cost, light, heavy = 5 * rng.random((4, 6)), rng.random(4) / 4, rng.random(6) + 0.2
    row_sums, column_sums = np.kron(np.eye(4), np.ones(6)), np.kron(np.ones(4), np.eye(6))
    expected = linprog(cost.ravel(), column_sums, heavy, row_sums, light).fun
    expected += heavy.sum() - light.sum()
    assert reference.unbalanced(cost, light, heavy) == pytest.approx(expected)
    assert reference.unbalanced(cost.T, heavy, light) == pytest.approx(expected)


@pytest.mark.parametrize("epsilon", [0.1, 1.0])
def test_entropic_value_of_two_points(epsilon):
    masses = np.array([1.5, 1.5])
    expected = -3 * epsilon * np.log((1 + np.exp(-1 / epsilon)) / 2)
    assert reference.balanced(1 - np.eye(2), masses, masses, epsilon) == pytest.approx(expected)
