"""The cut norm, against its definition."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxdidm as jd
from jaxdidm.graphons import BlockModel, ErdosRenyi, GaussianKernel, cut_distance_bound, cut_norm


def random_graph(rng, weights, columns=2):
    size = len(weights)
    features = rng.normal(size=(size, columns))
    return jd.Graph.from_dense(rng.random((size, size)), features, node_weights=weights)


def renumbered(graph, order, node_weights=None):
    adjacency = graph.to_dense()[np.ix_(order, order)]
    return jd.Graph.from_dense(adjacency, graph.features[order], node_weights=node_weights)


def by_definition(first, second):
    """For equally many nodes of equal weight: every pair of sets is tried."""
    size = first.num_nodes
    sets = np.array(list(itertools.product([0, 1 / size], repeat=size)))
    of_kernel = abs(sets @ (first.to_dense() - second.to_dense()) @ sets.T).max()
    return of_kernel + np.linalg.norm(sets @ (first.features - second.features), axis=1).max()


@given(st.integers(0, 999), st.integers(1, 5), st.integers(1, 5), st.sampled_from([1, 2, 9]))
def test_unequal_blocks_match_the_definition(seed, first_size, second_size, columns):
    rng = np.random.default_rng(seed)
    sizes = [rng.multinomial(6, np.ones(size) / size) for size in (first_size, second_size)]
    graphs = [random_graph(rng, weights, columns) for weights in sizes]
    sixths = [
        renumbered(g, np.repeat(range(len(w)), w)) for g, w in zip(graphs, sizes, strict=True)
    ]
    result = cut_norm(*graphs)
    assert result.exact and result.lower == result.upper == pytest.approx(by_definition(*sixths))


@given(st.integers(0, 999), st.integers(2, 8), st.integers(1, 3))
def test_the_bounds_hold_the_exact_value(seed, size, columns):
    """Splitting blocks changes no cut norm, but takes it past the size that is listed."""
    rng = np.random.default_rng(seed)
    graphs = [random_graph(rng, np.ones(size), columns) for _ in range(2)]
    result = cut_norm(*(renumbered(graph, np.repeat(range(size), 11)) for graph in graphs))
    exact = by_definition(*graphs)
    assert 0.9 * exact <= result.lower <= exact + 1e-12
    assert exact - 1e-12 <= result.upper <= 1.8 * exact


def test_twenty_pieces_are_listed():
    rng = np.random.default_rng(0)
    graphs = [random_graph(rng, np.ones(5)) for _ in range(2)]
    result = cut_norm(*(renumbered(graph, np.repeat(range(5), 4)) for graph in graphs))
    assert result.exact and result.upper == pytest.approx(by_definition(*graphs))


def test_a_difference_of_one_sign_is_exact_at_any_size():
    clique = jd.Graph.from_dense(np.ones((100, 100)), np.linspace(0, 2, 100))
    result = cut_norm(clique, ErdosRenyi(0.25))
    assert result.exact
    assert result.upper == pytest.approx(0.75 + np.maximum(clique.features - 1, 0).mean())
    assert cut_norm(clique, clique) == jd.graphons.CutNorm(lower=0, upper=0, exact=True)


def test_didm_is_coarser_than_the_cut_distance():
    cliques, half = BlockModel(np.eye(2)), ErdosRenyi(0.5)
    assert cut_norm(cliques, half).lower == cut_distance_bound(cliques, half) == 1 / 8
    assert jd.distance(cliques.to_graph(), half.to_graph(), metric=jd.DIDM(depth=5)) == 0


@given(st.integers(0, 999), st.integers(1, 4))
def test_the_least_over_permutations(seed, size):
    rng = np.random.default_rng(seed)
    first, second = (random_graph(rng, np.ones(size)) for _ in range(2))
    orders = map(list, itertools.permutations(range(size)))
    least = min(by_definition(first, renumbered(second, order)) for order in orders)
    assert cut_distance_bound(first, second) == pytest.approx(least)


@pytest.mark.parametrize(
    ("weights", "order"), [([1] * 8, [3, 7, 0, 1, 6, 2, 5, 4]), ([3, 1, 2, 3, 1], [3, 4, 2, 0, 1])]
)
def test_a_renumbering_is_undone(weights, order):
    graph = random_graph(np.random.default_rng(0), weights)
    other = renumbered(graph, order, weights)
    assert cut_distance_bound(graph, other) == 0 < cut_norm(graph, other).lower


def test_bad_input_is_named():
    half, nine = ErdosRenyi(0.5), BlockModel(np.eye(9))
    with pytest.raises(ValueError, match="9 of them equally wide, are too many"):
        cut_distance_bound(half, nine)
    with pytest.raises(ValueError, match="second is not a step function"):
        cut_norm(half, GaussianKernel(0.2))
    with pytest.raises(ValueError, match="feature widths differ"):
        cut_norm(half, ErdosRenyi(0.5, signal=[1, 2]))
    with pytest.raises(ValueError, match="memory"):
        cut_norm(half, jd.Graph.from_edges([], num_nodes=10**6))
    with pytest.raises(TypeError, match="Graph"):
        cut_norm(np.eye(2), half)
