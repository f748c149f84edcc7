"""Sampling from graphons, and turning them into graphs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxdidm as jd
from experiments._block_models import sample_block_model
from jaxdidm.graphons import BlockModel, EpsilonGraph, ErdosRenyi, GaussianKernel, Kernel

TABLE = np.array([[0.8, 0.1], [0.1, 0.4]])
BLOCKS = BlockModel(TABLE, weights=[1, 3], signal=[[0, 1], [2, 3]])


def key(seed=0):
    return jax.random.key(seed)


def gaps(positions):
    points = positions.reshape(len(positions), -1)
    return np.linalg.norm(points[:, None] - points, axis=-1)


def block_chances(positions):
    blocks = (positions >= 0.25).astype(int)
    return TABLE[np.ix_(blocks, blocks)]


# Each model, with the chance of each edge worked out from the positions.
CASES = {
    "blocks": (BLOCKS, block_chances),
    "constant": (ErdosRenyi(0.03), lambda x: 0.03 + 0 * gaps(x)),
    "gaussian": (GaussianKernel(0.3, dimension=2), lambda x: np.exp(-(gaps(x) ** 2) / 0.18)),
    "epsilon": (EpsilonGraph(0.3, dimension=2), lambda x: 1.0 * (gaps(x) <= 0.3)),
    "thin epsilon": (EpsilonGraph(0.3, sparsity=0.3), lambda x: 0.3 * (gaps(x) <= 0.3)),
    "kernel": (
        Kernel(jnp.multiply, signal=jnp.sin, sparsity=lambda n: 5 / n**0.5),
        lambda x: np.outer(x, x) * 5 / len(x) ** 0.5,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_edges_have_their_chances(name):
    model, chances_at = CASES[name]
    size = 800  # more than one chunk of pairs
    graph, positions = model.sample(key(), size)
    adjacency, chances = graph.to_dense(), chances_at(positions) * (1 - np.eye(size))
    assert (adjacency == adjacency.T).all() and np.isin(adjacency, [0, 1]).all()
    assert not adjacency[chances == 0].any() and adjacency[chances == 1].all()
    variances = chances * (1 - chances)
    for part in chances > chances.mean(), chances <= chances.mean():
        assert abs((adjacency - chances)[part].sum()) <= 4 * np.sqrt(2 * variances[part].sum())
    assert (abs((adjacency - chances).sum(1)) <= 5 * np.sqrt(variances.sum(1)) + 2).all()

    weighted, same_positions = model.sample(key(), size, weighted=True)
    np.testing.assert_array_equal(positions, same_positions)
    np.testing.assert_allclose(weighted.to_dense(), chances, atol=1e-7)


def test_every_pair_of_a_small_graph_is_tossed_independently():
    tosses = np.array(
        [ErdosRenyi(0.2).sample(key(s), 4)[0].to_dense()[np.triu_indices(4, 1)] for s in range(400)]
    )
    np.testing.assert_allclose(tosses.mean(axis=0), 0.2, atol=4 * 0.4 / 20)
    np.testing.assert_allclose(np.corrcoef(tosses.T), np.eye(6), atol=4 / 20)


def test_positions_are_uniform_and_carry_the_signal():
    graph, positions = BLOCKS.sample(key(), 400)
    assert abs(np.sort(positions) - np.linspace(0, 1, 400)).max() < 2 / 400**0.5
    np.testing.assert_array_equal(graph.features[:, 0], 2 * (positions >= 0.25))
    np.testing.assert_array_equal(BLOCKS.locate(positions), positions >= 0.25)
    graph, positions = CASES["kernel"][0].sample(key(), 400)
    np.testing.assert_allclose(graph.features[:, 0], np.sin(positions), atol=1e-6)


@pytest.mark.parametrize("name", ["blocks", "epsilon"])
def test_a_key_gives_one_graph_under_jit_and_vmap(name):
    model, keys = CASES[name][0], jnp.stack([key(0), key(1)])
    draw = jax.jit(jax.vmap(lambda model, key: model.sample(key, 30, rescale=True), (None, 0)))
    graphs, positions = draw(model, keys)
    assert (graphs.to_dense()[0] != graphs.to_dense()[1]).any()
    for seed in range(2):
        graph, places = model.sample(key(seed), 30, rescale=True)
        np.testing.assert_array_equal(positions[seed], places)
        np.testing.assert_allclose(graphs.to_dense()[seed], graph.to_dense(), rtol=1e-6)
        np.testing.assert_allclose(graphs.features[seed], graph.features, rtol=1e-6)


def test_precision_and_the_kind_of_key_change_no_sample():
    expected = BLOCKS.sample(key(), 30)[0].to_dense()
    np.testing.assert_array_equal(BLOCKS.sample(jax.random.PRNGKey(0), 30)[0].to_dense(), expected)
    with jax.enable_x64(True):
        np.testing.assert_array_equal(BLOCKS.sample(key(), 30)[0].to_dense(), expected)


def test_a_large_sparse_sample_never_lists_its_pairs():
    size = 200_000  # 2e10 pairs
    graph, _ = ErdosRenyi(0.5, sparsity=lambda n: 4 / n).sample(key(), size, rescale=True)
    weights = graph._edge_weights
    np.testing.assert_allclose(weights, size / 4)
    assert abs(len(weights) / 2 - size) < 4 * size**0.5


@given(st.lists(st.integers(0, 3), min_size=1, max_size=4).filter(any), st.integers(0, 99))
def test_a_block_model_is_exactly_its_graph(sizes, seed):
    """A graph with `sizes[b]` copies of block b is the same graphon."""
    rng = np.random.default_rng(seed)
    table, signal = rng.random((len(sizes),) * 2), rng.random(len(sizes))
    limit = BlockModel((table + table.T) / 2, weights=sizes, signal=signal)
    blocks = np.repeat(np.arange(len(sizes)), sizes)
    copies = jd.Graph.from_dense(limit.probabilities[np.ix_(blocks, blocks)], signal[blocks])
    assert jd.pairwise([limit.to_graph()], [copies], solver=jd.Exact()).value.item() < 1e-12
    centres = (np.arange(len(blocks)) + 0.5) / len(blocks)
    assert limit.locate([0, *centres, 1]).tolist() == [blocks[0], *blocks, blocks[-1]]


def test_a_grid_holds_the_values_at_its_cells_centres():
    limit = GaussianKernel(0.5, dimension=2, signal=lambda position: position)
    grid = limit.to_graph(4)
    np.testing.assert_allclose(grid.to_dense(), np.exp(-2 * gaps(grid.features) ** 2))
    positions = np.vstack([np.random.default_rng(0).random((50, 2)), [0, 1]])
    assert abs(grid.features[limit.locate(positions, 4)] - positions).max() <= 1 / 8
    degrees = EpsilonGraph(0.3).to_graph(10).to_dense().sum(axis=1)
    assert degrees.tolist() == [4, 5, 6, 7, 7, 7, 7, 6, 5, 4]


def test_gradients_reach_a_models_numbers():
    def total(table, bandwidth, factor):
        limits = BlockModel(table), GaussianKernel(bandwidth), Kernel(lambda x, y: factor * x * y)
        return sum(limit.to_graph(2).to_dense()[0, 1] for limit in limits)

    of_table, of_bandwidth, of_factor = jax.jit(jax.grad(total, (0, 1, 2)))(TABLE, 0.5, 1.0)
    np.testing.assert_allclose(of_table, [[0, 0.5], [0.5, 0]])
    np.testing.assert_allclose([of_bandwidth, of_factor], [2 * np.exp(-0.5), 3 / 16], rtol=1e-6)


def test_bad_traced_numbers_give_nan():
    draw = jax.jit(lambda p, factor: ErdosRenyi(p, sparsity=factor).sample(key(), 3)[0].to_dense())
    assert draw(1.0, 1.0).sum() == 6 and draw(0.0, 1.0).sum() == 0
    assert np.isnan(draw(1.5, 1.0)).any() and np.isnan(draw(0.5, 2.0)).any()


def test_the_experiments_blocks_have_one_size_and_are_in_order():
    graph = sample_block_model(np.random.default_rng(0), np.eye(3), 7, np.arange(21))
    np.testing.assert_array_equal(graph.to_dense(), np.kron(np.eye(3), 1 - np.eye(7)))
    np.testing.assert_array_equal(graph.features[:, 0], np.arange(21))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BlockModel([[0.5, 0.1]]), "square"),
        (lambda: BlockModel([[0.5, 0.1], [0.2, 0.5]]), r"symmetric; entry \[0, 1\]"),
        (lambda: BlockModel([[np.nan]]), r"lie in \[0, 1\]"),
        (lambda: BlockModel(TABLE, weights=[1]), "one for each block"),
        (lambda: BlockModel(TABLE, weights=[0, 0]), "not all 0"),
        (lambda: BlockModel(TABLE, signal=[1, 2, 3]), "one row for each block"),
        (lambda: BlockModel(TABLE, signal=[1, np.inf]), "block 1 is not finite"),
        (lambda: ErdosRenyi(1.2), "probability must be at most 1"),
        (lambda: ErdosRenyi(0.5, sparsity=0), "sparsity must be"),
        (lambda: ErdosRenyi(0.5, sparsity=lambda n: 8 / n).sample(key(), 4), r"sparsity\(4\)"),
        (lambda: GaussianKernel(0), "bandwidth"),
        (lambda: EpsilonGraph(0.1, dimension=0), "dimension"),
        (lambda: EpsilonGraph(0.1).to_graph(), "needs a resolution"),
        (lambda: EpsilonGraph(0.1, dimension=3).to_graph(1000), "memory"),
        (lambda: EpsilonGraph(0.1, signal=[1, 2]), "signal must be a function"),
        (lambda: Kernel(lambda x, y: np.exp(x - y)), "jax.numpy"),
        (lambda: Kernel(jnp.multiply, dimension=2), "one number"),
        (lambda: Kernel(jnp.add).to_graph(4), r"lie in \[0, 1\], but it is 1.25"),
        (lambda: Kernel(lambda x, y: x).sample(key(), 9), "symmetric"),
        (lambda: BLOCKS.sample(0, 5), "JAX key"),
        (lambda: BLOCKS.sample(key(), 0), "num_nodes"),
        (lambda: BLOCKS.sample(key(), 10**6), "memory"),
        (lambda: BLOCKS.sample(key(), 10**6, weighted=True), "memory"),
        (lambda: BLOCKS.sample(key(), 3, positions=[0.1, 0.2]), "2 positions"),
        (lambda: BLOCKS.sample(key(), 2, positions=[0, 2]), "node 1 has 2"),
        (lambda: BLOCKS.locate([[0.5, 0.5]]), "shape"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
