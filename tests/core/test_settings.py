"""Metrics and solvers: checked, immutable, comparable, and pytrees of their numbers."""

import dataclasses

import jax
import numpy as np
import pytest

import jaxdidm as jd

EDGE = jd.Graph.from_edges([(0, 1)], [0, 1])


def with_cost(cost):
    return jd.distance(EDGE, EDGE, metric=jd.DIDM(cost=cost), solver=jd.Exact())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jd.DIDM(-1), "depth must be a whole number"),
        (lambda: jd.DIDM(1.5), "depth must be a whole number"),
        (lambda: jd.DIDM(True), "depth must be a whole number"),
        (lambda: jd.DIDM(normalize="mean"), 'normalize must be "nodes", "degree"'),
        (lambda: jd.DIDM(normalize=0), "normalize must be a finite number, above 0"),
        (lambda: jd.DIDM(normalize=None), "normalize must be"),
        (lambda: jd.DIDM(truncate=2), "truncate must be True or False"),
        (lambda: jd.DIDM(edge_features="yes"), "edge_features must be True or False"),
        (lambda: jd.DIDM(cost="euclidean"), "cost must be a function"),
        (lambda: jd.DIDM(2, level_weights=[1]), "needs 3 numbers at depth 2"),
        (lambda: jd.DIDM(2, level_weights=[1, -1]), "level_weights must be a finite number"),
        (lambda: jd.DIDM(2, level_weights=1), "level_weights must be a sequence"),
        (lambda: jd.Sinkhorn(rtol=-1), "rtol must be"),
        (lambda: jd.Sinkhorn(rtol=[0.1, 0.2]), "rtol must be one number"),
        (lambda: jd.Sinkhorn(atol=np.nan), "atol must be"),
        (lambda: jd.Sinkhorn(epsilon=0), "epsilon must be a finite number, above 0"),
        (lambda: jd.Sinkhorn(max_steps=0), "max_steps must be"),
        (lambda: jd.Exact(threads=0), "threads must be"),
        (lambda: with_cost(lambda u, v: (u - v).sum()), "cost must be finite and not negative"),
        (lambda: with_cost(lambda u, v: np.ones(2)), "cost must return one number"),
    ],
)
def test_mistakes_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("option", [{"metric": jd.DIDM}, {"solver": "exact"}, {"solver": jd.Exact}])
def test_a_class_or_a_word_is_no_setting(option):
    with pytest.raises(TypeError, match=f"{next(iter(option))} must be"):
        jd.distance(EDGE, EDGE, **option)


def test_a_pair_that_cannot_fit_is_refused_before_the_work(solver):
    huge = jd.Graph.from_edges([], np.arange(1_000_000))
    with pytest.raises(ValueError, match=r"needs about .* of memory"):
        jd.distance(huge, huge, solver=solver)


@pytest.mark.parametrize(
    "settings", [jd.DIDM(3, 2, level_weights=np.ones(3)), jd.Sinkhorn(epsilon=1), jd.Exact()]
)
def test_settings_are_values(settings):
    rebuilt = jax.tree.map(lambda leaf: leaf, settings)
    assert rebuilt == settings and hash(rebuilt) == hash(settings)
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(settings, dataclasses.fields(settings)[0].name, 1)


def test_numbers_are_leaves_and_the_rest_is_structure():
    structure = jax.tree.structure
    assert structure(jd.DIDM(normalize=1)) == structure(jd.DIDM(normalize=2.5))
    assert structure(jd.Sinkhorn(epsilon=1)) == structure(jd.Sinkhorn(0.5, epsilon=0.1))
    assert structure(jd.DIDM(2)) != structure(jd.DIDM(3))
    assert structure(jd.DIDM(normalize="nodes")) != structure(jd.DIDM(normalize="degree"))
