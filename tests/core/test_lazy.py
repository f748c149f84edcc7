"""The exact solver's short cuts: the lazy last level, and closed forms for three points."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxdidm as jd
from jaxdidm._cascade import on_colours
from jaxdidm._solvers.exact import solver
from tests import reference
from tests.collections.helpers import METRICS
from tests.core.helpers import edgeless, generic
from tests.strategies import sparse

pytestmark = pytest.mark.usefixtures("float64")

SEEDS = st.integers(0, 2**32 - 1)


def unshared(seed, count):
    return [generic(seed + at, 7 + at, density=0.2, edge_columns=1) for at in range(count)]


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (jd.DIDM(2), reference.didm),
        (jd.DIDM(1, 1.0), lambda g, h: reference.didm(g, h, 1, 1.0)),
        (jd.WL(2, 0.0), reference.wl),
        (jd.TreeMover(2), reference.tree_mover),
    ],
)
def test_continuous_features_are_lazy_and_match_the_definition(metric, expected, monkeypatch):
    plain, postponed, calls = unshared(0, 3), solver.postponed, []
    for graph in plain:
        graph.adjacency, graph.node_weights = np.sign(graph.adjacency), np.ones(graph.size)
    monkeypatch.setattr(solver, "postponed", lambda *given: calls.append(1) or postponed(*given))
    graphs = [jd.Graph.from_dense(x.adjacency, features=x.features) for x in plain]
    plain = [reference.PlainGraph.of(graph) for graph in graphs]
    matrix = jd.pairwise(graphs[:1], graphs[1:], metric=metric, solver=jd.Exact()).value
    assert calls
    np.testing.assert_allclose(matrix[0], [expected(plain[0], h) for h in plain[1:]], rtol=1e-9)


@given(seed=SEEDS, metric=st.sampled_from(METRICS[1:-1]), coarse=st.booleans())
def test_lazy_or_not_the_values_are_the_same(seed, metric, coarse):
    plain, matrices = unshared(seed, 4), []
    for graph in plain:
        graph.node_weights = np.ones(graph.size)
        if coarse or isinstance(metric, jd.TreeMover):  # ties, and shared colours
            graph.adjacency, graph.features = np.sign(graph.adjacency), graph.features.round()
    for lazy in (False, True):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(on_colours, "gains_by_laziness", lambda *_, lazy=lazy: lazy)
            options = {"metric": metric, "solver": jd.Exact()}
            matrices.append(jd.pairwise([sparse(graph) for graph in plain], **options).value)
    np.testing.assert_allclose(*matrices, rtol=1e-11, atol=1e-12)


@given(seed=SEEDS, size=st.integers(1, 7), coarse=st.booleans())
def test_three_points_against_any_number(seed, size, coarse):
    rng = np.random.default_rng(seed)

    def draw(*shape):
        return rng.integers(1, 4 if coarse else 2**20, shape)

    plain = [edgeless(count, draw(count, 2)) for count in (3, size)]
    for graph in plain:
        graph.node_weights = draw(graph.size).astype(float)
    graphs = [sparse(graph) for graph in plain]
    matrix = jd.pairwise(graphs, graphs, metric=jd.DIDM(0), solver=jd.Exact()).value
    expected = reference.didm(*plain, 0)
    np.testing.assert_allclose([matrix[0, 1], matrix[1, 0]], expected, rtol=1e-9, atol=1e-12)
