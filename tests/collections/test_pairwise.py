import functools
import tracemalloc

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import squareform

import jaxdidm as jd
from tests import reference, strategies
from tests.collections.helpers import (
    FIELDS,
    SMALL_EXACT,
    SMALL_SINKHORN,
    assert_same_bits,
    molecule,
    molecules,
    points,
    specks,
)


def by_definition(graphs, others, distance=reference.didm, **options):
    rows, columns = ([reference.PlainGraph.of(g) for g in side] for side in (graphs, others))
    return np.array([[distance(g, h, **options) for h in columns] for g in rows])


def assert_brackets(result, exact):
    slack = 100 * np.finfo(result.value.dtype).eps * exact.max()
    assert (result.lower <= exact + slack).all() and (exact <= result.upper + slack).all()
    assert (result.lower <= result.value).all() and (result.value <= result.upper).all()


@given(
    st.lists(strategies.graphs(max_nodes=3, directed=True), min_size=1, max_size=3),
    strategies.didm_options(max_depth=2),
    st.sampled_from([600, "1GiB"]),
)
def test_exact_is_the_definition(plain, options, budget):
    graphs = list(map(strategies.dense, plain))
    expected = by_definition(graphs, graphs, **options)
    run = functools.partial(
        jd.pairwise, metric=jd.DIDM(**options), solver=jd.Exact(), memory_budget=budget
    )
    np.testing.assert_allclose(run(graphs), expected, atol=1e-9)
    np.testing.assert_allclose(run(graphs[:2], graphs), expected[:2], atol=1e-9)


@pytest.mark.parametrize(
    "metric",
    [jd.DIDM(3), jd.DIDM(edge_features=True), jd.TreeMover(), jd.WL(), jd.Boker(), jd.Prokhorov()],
    ids=repr,
)
def test_many_tiles_give_each_pair_its_own_distance(metric, solved, float64):
    graphs = molecules(14, bonds=True)
    budget = "20kB" if isinstance(metric, jd.Boker) else "60kB"  # no features, so fewer colours
    result = jd.pairwise(graphs, metric=metric, solver=jd.Exact(), memory_budget=budget)
    assert len(solved) > 5
    expected = [
        jd.distance(g, h, metric=metric, solver=jd.Exact())
        for at, g in enumerate(graphs)
        for h in graphs[at + 1 :]
    ]
    # squareform refuses a matrix that is not exactly symmetric with a zero diagonal.
    np.testing.assert_allclose(squareform(result.value), np.array(expected), atol=1e-12)


def test_exact_is_float64_and_its_own_bounds(precision):
    result = jd.pairwise(points(0, 1 + 1e-12), solver=jd.Exact())
    assert np.asarray(result).tolist() == [[0, 1 + 1e-12], [1 + 1e-12, 0]]
    assert (result.lower == result.value).all() and (result.upper == result.value).all()
    assert result.converged.tolist() == [[True] * 2] * 2 and result.solver == "exact"


def test_the_number_of_threads_changes_no_bit():
    one, *more = (
        jd.pairwise(molecules(30), solver=jd.Exact(threads=threads), memory_budget="200kB")
        for threads in (1, 3, 8)
    )
    for result in more:
        assert_same_bits(result, one)


def test_padding_storage_and_stacking_change_nothing():
    graphs = molecules(6)
    expected = jd.pairwise(graphs, solver=jd.Exact()).value
    dense = [g.replace(adjacency=g.to_dense()) for g in graphs]
    on_device = jax.device_put(jd.stack(graphs))
    for same in (jd.stack(graphs), jd.stack(dense), on_device, iter(graphs[:3] + dense[3:])):
        np.testing.assert_allclose(jd.pairwise(same, solver=jd.Exact()), expected, atol=1e-14)


def test_sinkhorn_brackets_the_definition(precision, solved):
    graphs = specks(8)
    exact = by_definition(graphs, graphs, depth=2)
    square = jd.pairwise(graphs, **SMALL_SINKHORN)
    block = jd.pairwise(graphs[:3], graphs, **SMALL_SINKHORN)
    assert len(solved) > 10
    for result, expected in ((square, exact), (block, exact[:3])):
        assert_brackets(result, expected)
        assert result.converged.all() and result.solver == "sinkhorn"
        assert result.value.dtype == precision
        np.testing.assert_allclose(result.value, expected, rtol=1e-2, atol=1e-4)
    for name in FIELDS[:3]:
        assert squareform(getattr(square, name)).shape == (28,)


def test_sinkhorn_on_dense_graphs_in_several_blocks(solved):
    rng = np.random.default_rng(0)
    graphs = [jd.Graph.from_dense(rng.random((n, n)), rng.random(n)) for n in (14, 12, 13, 11)]
    options = {"metric": jd.DIDM(1), "memory_budget": "200kB"}
    result = jd.pairwise(graphs, solver=jd.Sinkhorn(), **options)
    assert len(solved) == 3
    assert_brackets(result, jd.pairwise(graphs, solver=jd.Exact(), **options).value)
    assert squareform(result.converged & ~np.eye(4, dtype=bool)).all()


def test_sizes_5_to_60_compile_a_few_programs():
    compiled = []

    def listener(event, *_, **__):
        compiled.append(event == "/jax/core/compile/backend_compile_duration")

    def run(sizes, seed):
        rng, compiled[:] = np.random.default_rng(seed), []
        graphs = [molecule(rng, size) for size in sizes]
        result = jd.pairwise(graphs, metric=jd.DIDM(1), solver=jd.Sinkhorn(rtol=0.1))
        assert_brackets(result, jd.pairwise(graphs, metric=jd.DIDM(1), solver=jd.Exact()).value)
        return sum(compiled)

    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        jax.jit(lambda x: x + 1)(0)
        assert sum(compiled) == 1  # the listener hears them
        assert run(range(5, 61), seed=0) <= 6
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)


@pytest.mark.parametrize("others", [None, specks(3, seed=1)], ids=["square", "block"])
def test_one_warning_counts_the_pairs_that_did_not_converge(others, tmp_path):
    graphs, solver = specks(8), jd.Sinkhorn(rtol=1e-6, max_steps=1)
    for _ in ("solved", "read from the checkpoint"):
        with pytest.warns(RuntimeWarning) as caught:
            result = jd.pairwise(
                graphs, others, solver=solver, memory_budget="16kB", checkpoint=tmp_path
            )
        missed = np.count_nonzero(
            np.triu(~result.converged) if others is None else ~result.converged
        )
        assert missed > 1 and len(caught) == 1 and caught[0].filename == __file__
        assert str(caught[0].message).startswith(f"{missed} pairs did not converge")
    assert_brackets(result, jd.pairwise(graphs, others, solver=jd.Exact()).value)


@pytest.mark.parametrize("bonds", [False, True], ids=["nodes", "edges"])
def test_a_600_node_star_stays_within_the_budget(bonds):
    rng, budget = np.random.default_rng(0), 4 * 10**6
    small = [g.replace(features=rng.random(g.num_nodes)) for g in molecules(200, bonds=True)]
    spokes = [(0, leaf) for leaf in range(1, 600)]
    star = jd.Graph.from_edges(spokes, rng.random(600), edge_features=rng.random(599))
    metric = jd.DIDM(edge_features=bonds)
    row = jd.pairwise([star], small, metric=metric, solver=jd.Exact()).value[0]
    tracemalloc.start()
    try:
        result = jd.pairwise([*small, star], metric=metric, solver=jd.Exact(), memory_budget=budget)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < budget + result.value.nbytes
    np.testing.assert_allclose(result.value[-1, :-1], row, atol=1e-12)


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (False, False), (None, False)])
def test_progress_counts_pairs_on_standard_error(progress, shown, capsys):
    jd.pairwise(molecules(30), progress=progress, **SMALL_EXACT)
    out, err = capsys.readouterr()
    assert out == "" and ("/435 " in err if shown else err == "")


def test_no_graphs_and_one_graph(solver, tmp_path):
    for out in (None, tmp_path / "d.npy"):
        assert jd.pairwise([], solver=solver, out=out).value.shape == (0, 0)
        assert jd.pairwise(points(1), [], solver=solver, out=out).converged.shape == (1, 0)
        alone = jd.pairwise(points(1), solver=solver, out=out)
        assert (alone.value.tolist(), alone.converged.tolist()) == ([[0]], [[True]])


def test_an_error_names_its_graph():
    graphs = points(*range(300))
    not_finite = jax.tree.map(lambda x: x * np.nan if x.ndim == 2 else x, graphs[1])
    with pytest.raises(ValueError, match=r"others\[300\]: the features of node 0"):
        jd.pairwise(graphs[:1], [*graphs, not_finite])
    with pytest.raises(ValueError, match=r"graphs\[300\]: .* positive weight"):
        jd.pairwise([*graphs, jax.tree.map(np.zeros_like, graphs[1])])
    with pytest.raises(ValueError, match=r"graphs\[0\] has 1 and others\[0\] has 3"):
        jd.pairwise(graphs, molecules(1))
    with pytest.raises(ValueError, match=r"graphs\[1\] has no edge features"):
        jd.pairwise(points(0) + specks(1), metric=jd.DIDM(edge_features=True))
    with pytest.raises(ValueError, match="vmap distance over a stack"):
        jax.jit(jd.pairwise)(graphs[:2])


def test_a_metric_without_features_takes_any_widths():
    graphs = specks(2) + molecules(2)
    result = jd.pairwise(graphs[:3], graphs[2:], metric=jd.Boker(), solver=jd.Exact())
    expected = by_definition(graphs[:3], graphs[2:], reference.boker, depth=2)
    np.testing.assert_allclose(result, expected, atol=1e-12)


def test_an_error_on_a_thread_reaches_the_caller():
    with pytest.raises(ValueError, match="overflow"):
        jd.pairwise(points(*range(30), 1e301), solver=jd.Exact(threads=4), memory_budget=2000)
