import jax
import numpy as np
import pytest

import jaxdidm as jd
from tests.metrics.helpers import KINDS, exact, name

EDGE = jd.Graph.from_edges([(0, 1)], [0.0, 0.5])
ARROW = jd.Graph.from_dense([[0, 1], [0, 0]])


@pytest.mark.parametrize("kind", KINDS, ids=name)
@pytest.mark.parametrize("depth", [-1, 1.5, "2", True, None])
def test_a_bad_depth(kind, depth):
    with pytest.raises(ValueError, match="depth must be a whole number"):
        kind(depth)


@pytest.mark.parametrize(
    "weight", [-1, np.nan, np.inf, "heavy", None, [], [1], [1, 2, 3], [1, -2], [[1, 2]]], ids=str
)
def test_a_bad_weight(weight):
    with pytest.raises(ValueError, match="weight"):
        jd.TreeMover(2, weight)


@pytest.mark.parametrize("laziness", [-0.1, 1.1, np.nan, "very", None, [0.5, 0.5]], ids=str)
def test_a_bad_laziness(laziness):
    with pytest.raises(ValueError, match="laziness"):
        jd.WL(2, laziness)


@pytest.mark.parametrize("kind", [jd.TreeMover, jd.WL], ids=name)
def test_a_bad_traced_setting_spoils_its_own_pair_alone(kind):
    other = EDGE.replace(features=[1.0, 3.0])

    def distance(setting):
        return jd.distance(EDGE, other, metric=kind(1, setting), solver=jd.Exact(threads=1))

    values = jax.jit(jax.vmap(distance))(np.array([0.5, -0.5, np.nan, 1.5]))
    assert values[0] == pytest.approx(exact(EDGE, other, kind(1, 0.5)))
    assert np.isnan(values[1:]).tolist() == [True, True, kind is jd.WL]


def test_wl_names_a_directed_graph(solver):
    with pytest.raises(ValueError, match="the second graph: WL needs a symmetric"):
        jd.distance(EDGE, ARROW, metric=jd.WL(), solver=solver)
    with pytest.raises(ValueError, match=r"graphs\[1\]: WL needs a symmetric"):
        jd.pairwise([EDGE, ARROW], metric=jd.WL(), solver=solver)


def test_a_traced_directed_graph_gives_nan_under_wl():
    distance = jax.jit(lambda g: jd.distance(g, EDGE, metric=jd.WL(1), solver=jd.Exact()))
    assert np.isnan(distance(ARROW))


def test_prokhorov_refuses_sinkhorn():
    options = dict(metric=jd.Prokhorov(), solver=jd.Sinkhorn())
    for verb, graphs in ((jd.distance, EDGE), (jd.solve, EDGE), (jd.pairwise, [EDGE])):
        with pytest.raises(ValueError, match=r"Prokhorov has no Sinkhorn form; use .*Exact"):
            verb(graphs, graphs, **options)


@pytest.mark.parametrize(
    "transform", [jax.grad, jax.jacfwd, lambda f: jax.jit(jax.grad(f))], ids=["grad", "jvp", "jit"]
)
def test_prokhorov_refuses_a_gradient(transform):
    def distance(features):
        return jd.distance(EDGE.replace(features=features), EDGE, metric=jd.Prokhorov())

    with pytest.raises(NotImplementedError, match="Prokhorov has no gradient"):
        transform(distance)(np.array([0.1, 0.3]))


def test_only_boker_takes_features_of_different_widths():
    wide = jd.Graph.from_edges([], np.eye(2))
    assert exact(EDGE, wide, jd.Boker()) == 0.5
    for kind in (jd.TreeMover, jd.WL, jd.Prokhorov):
        with pytest.raises(ValueError, match="feature widths differ"):
            jd.distance(EDGE, wide, metric=kind())


def test_a_tree_mover_too_deep_for_float64_is_an_error():
    clique = jd.Graph.from_dense(np.ones((20, 20)))
    with pytest.raises(ValueError, match="overflow"):
        jd.pairwise([clique, EDGE], metric=jd.TreeMover(300), solver=jd.Exact())
