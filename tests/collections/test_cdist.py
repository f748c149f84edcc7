"""`cdist` against the definition, `pairwise` and central differences."""

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import jaxdidm as jd
from jaxdidm._metrics.learned_cost import LearnedCost
from jaxdidm._metrics.learned_didm import LearnedDIDM

EXACT = jd.Exact()


def some_graphs(count, seed=0):
    """Few kinds of nodes and edges, so that colours are shared. Some nodes are isolated."""
    random = np.random.default_rng(seed)
    kinds, graphs = random.normal(size=(3, 2)), []
    for size in random.integers(3, 6, count):
        edges = np.argwhere(np.triu(random.random((size, size)) < 0.5, 1))
        features, bonds = kinds[random.integers(3, size=size)], random.integers(2, size=len(edges))
        graphs.append(jd.Graph.from_edges(edges, features, edge_features=bonds))
    return graphs


GRAPHS = some_graphs(7)


def didm(p, **options):
    def cost(x, y):
        return jnp.sum(p[:2] * abs(x - y))

    return jd.DIDM(2, p[2], cost=cost, level_weights=p[3:], **options)


START = np.array([0.7, 1.3, 2.3, 0.9, 0.6, 1.7])
FAMILY = {
    "didm": didm,
    "edges": lambda p: didm(p, edge_features=True, truncate=True),
    "tree mover": lambda p: jd.TreeMover(2, p[:2]),
    "learned": lambda p: LearnedDIDM(
        1, p[2], True, cost=LearnedCost(p[:2]), level_weights=p[3:5], knee=p[5], counts=True
    ),
    "wl": lambda p: jd.WL(1, p[0]),
}


def central_differences(function, at, step=1e-6):
    steps = step * np.eye(len(at))
    return np.array([function(at + own) - function(at - own) for own in steps]) / (2 * step)


@pytest.mark.parametrize(
    ("name", "square"), [*((name, True) for name in FAMILY), ("didm", False)], ids=str
)
def test_the_gradient_in_the_metric_is_that_of_pairwise(name, square, float64):
    sides = (GRAPHS,) if square else (GRAPHS[:3], GRAPHS[2:])
    weights = np.random.default_rng(1).normal(size=(len(sides[0]), len(sides[-1])))

    def total(matrix_of, p):
        return (weights * matrix_of(*sides, metric=FAMILY[name](p), solver=EXACT)).sum()

    def on_host(p):
        return total(lambda *given, **options: jd.pairwise(*given, **options).value, p)

    value, slope = jax.jit(jax.value_and_grad(lambda p: total(jd.cdist, p)))(START)
    np.testing.assert_allclose(value, on_host(START), rtol=1e-12)
    np.testing.assert_allclose(slope, central_differences(on_host, START), rtol=1e-6, atol=1e-7)


def test_sinkhorn_in_float32_is_near_the_exact_gradient():
    def total(p, solver):
        return jd.cdist(GRAPHS, metric=jd.DIDM(1, p[0], level_weights=p[1:]), solver=solver).sum()

    at = jnp.array([2.0, 0.7, 1.2])
    exact, rough = (
        ravel_pytree(jax.jit(jax.value_and_grad(total))(at, solver))[0]
        for solver in (EXACT, jd.Sinkhorn(rtol=1e-3))
    )
    np.testing.assert_allclose(rough, exact, rtol=1e-2)


def test_traced_stacks_and_lists_give_the_matrix_and_its_gradient(float64):
    stack, first = jd.stack(GRAPHS[:3]), GRAPHS[0]
    square = jax.jit(jd.cdist)(stack)
    np.testing.assert_allclose(square, jd.pairwise(GRAPHS[:3]).value, atol=1e-12)
    assert (square == square.T).all()

    def total(shift):
        moved = first.replace(features=first.features + shift[None])
        return jd.cdist([moved, GRAPHS[1]], GRAPHS[2:4]).sum()

    at = np.array([0.31, -0.17])
    slope = jax.jit(jax.grad(total))(at)
    np.testing.assert_allclose(slope, central_differences(total, at), rtol=1e-6)


def test_a_traced_metric_may_be_mapped_and_bad_numbers_spoil_their_own_matrix():
    def matrix(scale):
        return jd.cdist(GRAPHS[:3], metric=jd.DIDM(1, scale))

    good, bad = jax.vmap(matrix)(jnp.array([2.0, -1.0]))
    np.testing.assert_allclose(good, matrix(2.0), rtol=1e-5)
    assert np.isnan(bad).all()


def test_other_containers_and_empty_lists():
    paths = [nx.path_graph(3), nx.complete_graph(3)]
    assert isinstance(jd.cdist(paths), jax.Array)
    np.testing.assert_allclose(jax.jit(lambda: jd.cdist(paths))()[0, 1], 14 / 27, rtol=1e-6)
    assert jd.cdist([], paths).shape == (0, 2)


def test_refusals():
    with pytest.raises(ValueError, match="feature widths differ"):
        jd.cdist(GRAPHS, [nx.path_graph(3)])
    with pytest.raises(ValueError, match="wrap one graph in a list"):
        jd.cdist(GRAPHS[0])
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        jax.grad(jax.grad(lambda s: jd.cdist(GRAPHS[:3], metric=jd.DIDM(1, s))[0, 1]))(2.0)
