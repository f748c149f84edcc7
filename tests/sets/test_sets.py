"""`compare`, `medoids` and `split` against their definitions, mostly on points of a plane."""

import itertools
import sys
import tracemalloc

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import jaxdidm as jd
from jaxdidm.sets import compare, medoids, split
from tests import reference, strategies
from tests.io.files import chain, write_lines

# Small whole numbers make copies and ties.
POINTS = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3)), min_size=2, max_size=9)
# At distance 0 from each other, but not of the same colours in the same amounts.
FLAT = jd.DIDM(level_weights=(1, 0, 0))


def as_graphs(points):
    """Graphs of one node, whose distances are those of the points."""
    return [jd.Graph.from_edges([], features=np.reshape(point, (1, -1))) for point in points]


def energy(matrix, first):
    across = matrix[first][:, ~first].mean()
    return 2 * across - matrix[first][:, first].mean() - matrix[~first][:, ~first].mean()


def sides(count, size):
    return [np.isin(range(count), chosen) for chosen in itertools.combinations(range(count), size)]


@given(POINTS, POINTS, st.integers(1, 3))
def test_compare_follows_its_definitions(real, generated, neighbours):
    found = compare(as_graphs(real), as_graphs(generated), neighbours=neighbours, permutations=9)

    def covered(centres, others):
        radii = np.sort(cdist(centres, centres))[:, min(neighbours, len(centres) - 1)]
        return np.mean([(row <= radii + 1e-9).any() for row in cdist(others, centres)])

    matrix = cdist(real + generated, real + generated)
    assert found.statistic == pytest.approx(energy(matrix, np.arange(len(matrix)) < len(real)))
    assert (found.precision, found.recall) == (covered(real, generated), covered(generated, real))
    assert found.uniqueness == len(set(generated)) / len(generated)
    assert found.novelty == np.mean([point not in real for point in generated])
    np.testing.assert_allclose(found.real_gaps, cdist(real, generated).min(axis=1))
    np.testing.assert_allclose(found.generated_gaps, cdist(real, generated).min(axis=0))


@pytest.mark.parametrize("values", [[0, 0.1, 0.3, 0.2, 0.7, 0.9, 0.3], [0.1] * 3 + [0.3] * 3])
def test_the_p_value_is_that_of_all_permutations_with_their_ties(values):
    matrix = np.abs(np.subtract.outer(values, values))
    statistics = np.round([energy(matrix, side) for side in sides(len(values), 3)], 9)
    share, graphs = np.mean(statistics >= statistics[0]), as_graphs(values)
    found = compare(graphs[:3], graphs[3:], permutations=20_000)
    low, high = stats.binom.interval(0.9999, 20_000, share)
    assert low <= found.p_value * 20_001 - 1 <= high


def test_copies_are_not_novel_and_the_same_means_at_distance_0(precision):
    real = [nx.cycle_graph(6), nx.star_graph(4), nx.lollipop_graph(3, 4)]
    copies = [nx.to_scipy_sparse_array(graph, list(graph)[::-1]) for graph in real]
    found = compare(real, copies)
    assert (found.statistic, found.p_value, found.novelty, found.uniqueness) == (0, 1, 0, 1)
    assert found.precision == found.recall == 1
    lookalikes = [nx.disjoint_union(*[nx.cycle_graph(3)] * 2), nx.cycle_graph(6)]
    found = compare(real, lookalikes)
    assert (found.novelty, found.uniqueness) == (0, 0.5)
    found = compare(*(map(jd.refinement.with_structure, side) for side in (real, lookalikes)))
    assert (found.novelty, found.uniqueness) == (0.5, 1)
    found = compare(real[:2], [nx.path_graph(3), nx.path_graph(4)], metric=FLAT)
    assert (found.novelty, found.uniqueness, found.p_value) == (0, 0.5, 1)


def test_sets_that_were_read_apart_are_refused_if_their_labels_differ(tmp_path):
    paths = [tmp_path / "real.jsonl", tmp_path / "generated.jsonl"]
    write_lines(paths[0], chain("CC"), chain("CN"))
    write_lines(paths[1], chain("OO"), chain("OS"))
    with pytest.raises(ValueError, match="read_together"):
        compare(*map(jd.io.read, paths))
    assert compare(*map(jd.io.read, paths), metric=jd.Boker()).novelty == 0
    assert compare(*jd.io.read_together(paths)).novelty == 1


@given(st.lists(strategies.graphs(max_nodes=3), min_size=4, max_size=4))
def test_the_statistic_of_weighted_graphs_is_that_of_the_reference(plain):
    matrix = np.zeros((4, 4))
    for i, j in itertools.combinations(range(4), 2):
        matrix[i, j] = matrix[j, i] = reference.tree_mover(plain[i], plain[j], depth=1)
    graphs = [strategies.dense(graph) for graph in plain]
    found = compare(graphs[:2], jd.stack(graphs[2:]), metric=jd.TreeMover(1), permutations=1)
    assert found.statistic == pytest.approx(energy(matrix, np.arange(4) < 2), abs=1e-7)


@pytest.mark.parametrize("limit", [{"sample_size": 10}, {"memory_budget": 2 * 8 * 20**2}])
def test_large_sets_are_sampled_but_novelty_reads_every_graph(limit):
    real, generated = as_graphs(range(60)), as_graphs(range(45, 75))
    found, again, other = (compare(real, generated, seed=seed, **limit) for seed in (1, 1, 2))
    assert found.distances.shape == (20, 20) and found.novelty == 0.5
    values = np.append(found.real_sample, 45 + found.generated_sample)
    np.testing.assert_allclose(found.distances, np.abs(np.subtract.outer(values, values)))
    assert repr(found) == repr(again) != repr(other)


@given(POINTS, st.integers(1, 9), st.booleans())
def test_medoids_assign_each_graph_to_its_nearest(points, k, sampled):
    k, matrix = min(k, len(points)), cdist(points, points)
    found = medoids(as_graphs(points), k, sample_size=k + 1 if sampled else None)
    assert len(set(found.indices)) == k and found.weights.min() > 0
    np.testing.assert_allclose(found.distances, matrix[found.indices].min(axis=0))
    np.testing.assert_allclose(found.distances, matrix[found.indices[found.assignment]].diagonal())
    np.testing.assert_allclose(found.weights, np.bincount(found.assignment) / len(points))
    for out, into in np.ndindex(k, 0 if sampled else len(points)):  # no swap helps
        swapped = np.append(np.delete(found.indices, out), into)
        assert matrix[swapped].min(axis=0).sum() >= found.distances.sum() - 1e-9


def test_medoids_of_a_precomputed_matrix_are_those_of_its_graphs():
    graphs = as_graphs(np.random.default_rng(0).normal(size=(30, 2)))
    found, known = medoids(graphs, 4), medoids(jd.pairwise(graphs), 4, metric="precomputed")
    np.testing.assert_equal(vars(known), vars(found))


def test_medoids_and_split_keep_to_a_budget_that_the_matrix_would_pass():
    random = np.random.default_rng(0)
    clusters = random.choice(3, size=600, p=[0.48, 0.48, 0.04])
    graphs = as_graphs(100 * clusters + random.normal(size=600))
    medoids(graphs[:3], 2, sample_size=2)  # imports and compiles
    tracemalloc.start()
    try:
        found = medoids(graphs, 3, memory_budget="200kB")
        parts = split(graphs, test_size=int(np.sum(clusters == 2)), memory_budget="1MB")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 600**2 / 2
    np.testing.assert_array_equal(clusters[found.indices][found.assignment], clusters)
    np.testing.assert_array_equal(parts.test, np.flatnonzero(clusters == 2))
    np.testing.assert_array_equal(medoids(graphs, 3, memory_budget="200kB").indices, found.indices)


@given(POINTS, st.integers(1, 8), st.sampled_from([0, 0.5]), st.sampled_from([1000, "1GiB"]))
def test_no_split_has_a_wider_gap(points, size, tolerance, budget):
    count, matrix = len(points), cdist(points, points)
    size = min(size, count - 1)
    gaps = {n: max(matrix[s][:, ~s].min() for s in sides(count, n)) for n in range(1, count)}
    smaller = min(size, count - size)
    off = min((abs(n - size) for n in gaps if gaps[n] > 0), default=2 * count)
    options = {"test_size": size, "tolerance": tolerance, "memory_budget": budget}
    if off > max(1, int(tolerance * smaller)):
        with pytest.raises(ValueError, match=r"cannot .* at distance 0"):
            split(as_graphs(points), **options)
        return
    found, off = split(as_graphs(points), **options), max(off, int(tolerance * smaller))
    assert sorted([*found.train, *found.test]) == list(range(count))
    assert abs(len(found.test) - size) <= off
    assert found.gap == pytest.approx(matrix[np.ix_(found.train, found.test)].min())
    assert found.gap == pytest.approx(max(gaps[n] for n in gaps if abs(n - size) <= off))


@pytest.mark.parametrize("share", [0.1, 0.5, 0.8])
def test_a_larger_split_is_that_of_single_linkage(share):
    points = np.random.default_rng(0).normal(size=(300, 2))
    found = split(as_graphs(points), test_size=share)
    assert len(found.test) == round(300 * share)
    assert found.gap == pytest.approx(cdist(points[found.train], points[found.test]).min())
    wider = hierarchy.fcluster(hierarchy.linkage(pdist(points)), found.gap * (1 + 1e-9), "distance")
    totals = {0}
    for size in np.bincount(wider):
        totals |= {total + size for total in totals}
    assert len(found.test) not in totals


def test_graphs_at_distance_0_never_part_and_the_seed_chooses_among_equals():
    shapes = [(0, 1)], [(0, 1), (1, 2)]
    graphs = [jd.Graph.from_edges(edges, [x] * 3) for x in range(10) for edges in shapes]
    found = [split(graphs, test_size=5, metric=FLAT, seed=seed) for seed in (0, 0, 1, 2)]
    for parts in found:
        assert parts.gap == pytest.approx(1) and not set(parts.train // 2) & set(parts.test // 2)
    tests = [tuple(parts.test) for parts in found]
    assert tests[0] == tests[1] and len(set(tests)) > 1


def test_a_split_serves_as_cv():
    values = np.array([0, 1, 2, 3, 4, 5, 20, 21])
    graphs, labels = as_graphs(values), values > 2
    parts = split(graphs, test_size=0.25)
    classifier = KNeighborsClassifier(1, metric="precomputed")
    model = make_pipeline(jd.sklearn.DistanceTransformer(), classifier)
    assert cross_val_score(model, graphs, labels, cv=parts).tolist() == [1]
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, cv=parts)
    assert search.fit(values[:, None], labels).n_splits_ == 1
    with pytest.raises(ValueError, match="of 8 graphs, but X has 7"):
        cross_val_predict(model, graphs[1:], labels[1:], cv=parts)


FOUR = as_graphs(range(4))
DIRECTED = jd.Graph.from_dense([[0, 1], [0, 0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compare([], FOUR), "real must hold at least 2 graphs; got 0"),
        (lambda: compare(FOUR, FOUR[:1]), "generated must hold at least 2 graphs; got 1"),
        (lambda: compare(FOUR, as_graphs([(0, 1)] * 2)), "feature widths differ"),
        (lambda: compare(FOUR, [FOUR[0], DIRECTED], metric=jd.WL()), r"generated\[1\]: WL needs"),
        (lambda: compare(FOUR, FOUR, permutations=0), "permutations must be"),
        (lambda: compare(FOUR, FOUR, seed=-1), "seed must be"),
        (lambda: compare(FOUR, FOUR, solver=jd.Sinkhorn()), "exact solver"),
        (lambda: compare(FOUR, FOUR, memory_budget=200), "do not fit the memory budget"),
        (lambda: compare(FOUR, FOUR, memory_budget=10), "over the memory budget of 10 bytes"),
        (lambda: medoids([], 1), "at least 1 graph; got 0"),
        (lambda: medoids(FOUR, 0), "k must be"),
        (lambda: medoids(FOUR, 5), "k is 5, but the set has only 4 graphs"),
        (lambda: medoids(FOUR, 3, sample_size=2), "sample_size must be"),
        (lambda: medoids(FOUR, 4, memory_budget=200), "only 3 graphs; raise the budget"),
        (lambda: medoids(np.eye(2), 1, metric="precomputed"), "symmetric, with a zero diagonal"),
        (lambda: medoids([[0, -1], [-1, 0]], 1, metric="precomputed"), r"entry \(0, 1\) is -1"),
        (lambda: medoids([[0]], 2, metric="precomputed"), "the set has only 1 graph$"),
        (lambda: medoids(FOUR, 2, metric="precomputed"), "expected a matrix of distances"),
        (lambda: split(FOUR[:1], test_size=0.5), "at least 2 graphs"),
        (lambda: split(FOUR, test_size=1.0), "test_size must be a share"),
        (lambda: split(FOUR, test_size=True), "test_size must be"),
        (lambda: split(FOUR, test_size=0.9), "leaves none of the 4 graphs"),
        (lambda: split(FOUR, test_size=1, tolerance=1), "tolerance must be a share below 1"),
        (lambda: split(FOUR[:1] * 9, test_size=1), "all of them are at distance 0"),
        (lambda: split(FOUR[:1] * 19 + FOUR[3:], test_size=0.4), "the nearest size is 1"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_medoids_name_their_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "kmedoids", None)
    with pytest.raises(ImportError, match=r"pip install 'kmedoids'.*\[medoids\]"):
        medoids(FOUR, 2)


@pytest.mark.parametrize("progress", [True, False])
def test_progress(capsys, progress):
    compare(FOUR, FOUR, progress=progress)
    assert ("pair" in capsys.readouterr().err) == progress
    medoids(FOUR, 2, progress=progress)
    assert ("pair" in capsys.readouterr().err) == progress
    split(FOUR, test_size=1, progress=progress)
    assert ("query" in capsys.readouterr().err) == progress
