"""Derivatives against central differences of the definition."""

import dataclasses

import jax
import numpy as np
import pytest

import jaxdidm as jd
from tests.metrics.helpers import WITH_SINKHORN, defined, name, random_graph
from tests.reference import PlainGraph
from tests.strategies import dense

RANDOM = np.random.default_rng(0)
G, H = random_graph(RANDOM, 4, density=1.0), random_graph(RANDOM, 3, density=1.0)
STEP, EPSILON = 1e-6, 0.3


def moved(steps, metric):
    """G's arrays and the metric, each after its own step in a fixed random direction."""
    random = np.random.default_rng(1)
    edges = random.normal(size=G.adjacency.shape)
    arrays = (
        G.adjacency + steps[0] * (edges + edges.T),
        G.features + steps[1] * random.normal(size=G.features.shape),
        G.node_weights + steps[2] * random.normal(size=G.size),
    )
    metric = jax.tree.map(lambda number: number + steps[3] * random.normal(), metric)
    return arrays, dataclasses.replace(metric)


def differences(metric, **options):
    def at(steps):
        arrays, changed = moved(steps, metric)
        return defined(PlainGraph(*arrays), H, changed, **options)

    return at(np.zeros(4)), [(at(step) - at(-step)) / (2 * STEP) for step in STEP * np.eye(4)]


def derivatives(metric, solver):
    def at(steps):
        (adjacency, features, node_weights), changed = moved(steps, metric)
        g = jd.Graph.from_dense(adjacency, features, node_weights=node_weights)
        return jd.distance(g, dense(H), metric=changed, solver=solver)

    return jax.jit(jax.value_and_grad(at))(np.zeros(4))


@pytest.mark.parametrize("metric", WITH_SINKHORN, ids=name)
def test_exact(metric, precision):
    _, slopes = differences(metric)
    assert np.count_nonzero(slopes) == (2 if isinstance(metric, jd.Boker) else 4)
    tolerance = {"float32": 1e-4, "float64": 1e-7}[precision]
    _, gradient = derivatives(metric, jd.Exact(threads=1))
    np.testing.assert_allclose(gradient, slopes, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("metric", WITH_SINKHORN, ids=name)
def test_entropic(metric, float64):
    expected, slopes = differences(metric, epsilon=EPSILON)
    value, gradient = derivatives(metric, jd.Sinkhorn(epsilon=EPSILON))
    assert value == pytest.approx(expected, rel=1e-8)
    np.testing.assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("metric", WITH_SINKHORN, ids=name)
def test_edgeless_graphs_and_padding_have_finite_gradients(metric):
    graphs = [
        jd.Graph.from_dense(np.zeros((2, 2)), np.zeros((2, 2))),
        jd.Graph.from_dense([[0, 1, 0], [1, 0, 0], [0, 0, 0]], np.eye(3, 2)),
    ]
    slope = jax.grad(lambda g: jd.distance(g, graphs[1], metric=metric, solver=jd.Exact(threads=1)))
    gradient = jax.jit(jax.vmap(slope))(jd.stack(graphs))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))
    assert not gradient.features[0, 2].any() and not gradient.to_dense()[0, 2].any()
