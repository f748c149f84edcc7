"""Values from the authors' own code and matrices, and from the definition of Prokhorov."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest

import jaxdidm as jd
from tests.metrics.helpers import assert_inside, exact

CASES = Path(__file__).parents[1] / "cases"
RELATED = json.loads((CASES / "related.json").read_text())
SMALL = json.loads((CASES / "small.json").read_text())
# Böker et al. published their matrix with fewer digits.
METRICS = {
    "TreeMover(depth=3, weight=0.5)": (jd.TreeMover(3, 0.5), 1e-9),
    "WL(depth=3, laziness=0.6)": (jd.WL(3, 0.6), 1e-9),
    "Boker(depth=3)": (jd.Boker(3), 2e-7),
}


@pytest.fixture(scope="module")
def pair_of(data_folder):
    read = functools.cache(jd.io.read)

    def pair_of(case):
        graphs = read(data_folder / case["dataset"], case["features"]).graphs
        return graphs[case["i"]], graphs[case["j"]]

    return pair_of


@pytest.mark.parametrize("case", RELATED, ids="{0[metric]}-{0[dataset]}-{0[i]}-{0[j]}".format)
def test_the_authors_value_is_matched_and_bracketed(case, pair_of):
    (g, h), (metric, tolerance) = pair_of(case), METRICS[case["metric"]]
    assert exact(g, h, metric) == pytest.approx(case["value"], rel=0, abs=tolerance)
    bracket = jd.pairwise([g], [h], metric=metric, solver=jd.Sinkhorn(rtol=1e-2))
    assert_inside(bracket, case["value"], 1e-6)
    assert bracket.converged.all() and bracket.upper - bracket.lower < 0.011 * case["value"]


@pytest.mark.parametrize("case", SMALL, ids=lambda case: case["name"])
def test_prokhorov(case, float64):
    g, h = (jd.Graph.from_dense(**case[side]) for side in "gh")
    values = [jd.distance(g, h, metric=jd.Prokhorov(depth)) for depth in range(4)]
    np.testing.assert_allclose(values, case["by_depth"]["prokhorov"], rtol=0, atol=1e-9)
