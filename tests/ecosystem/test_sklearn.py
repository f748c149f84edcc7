import pickle

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import squareform
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

import jaxdidm as jd
from jaxdidm.sklearn import DistanceTransformer, KernelTransformer
from tests.io.files import chain, write_lines

EXACT = jd.Exact()
DENSITIES = [0.3, 0.5] * 12
GRAPHS = [nx.gnp_random_graph(9, density, seed) for seed, density in enumerate(DENSITIES)]
CLASSES = np.array(DENSITIES) > 0.4


def matrix(depth=2):
    return jd.pairwise(GRAPHS, metric=jd.DIDM(depth), solver=EXACT).value


def svm(**options):
    kernel = KernelTransformer(solver=EXACT, **options)
    return Pipeline([("kernel", kernel), ("svm", SVC(kernel="precomputed"))])


def test_a_label_seen_only_in_the_test_set_gives_the_full_matrix(tmp_path):
    train, test = [chain("CCO"), chain("CO"), chain("OCO")], [chain("CNB"), chain("CC")]
    paths = [write_lines(tmp_path / f"{at}.jsonl", *x) for at, x in enumerate([train, test])]
    everything = jd.io.read(write_lines(tmp_path / "all.jsonl", *train, *test))
    full = jd.pairwise(everything.graphs, solver=EXACT).value
    known, new = jd.io.read_together(paths)
    transformer = DistanceTransformer(solver=EXACT)
    np.testing.assert_allclose(transformer.fit_transform(known.graphs), full[:3, :3], atol=1e-12)
    np.testing.assert_allclose(transformer.transform(new.graphs), full[3:, :3], atol=1e-12)


def test_a_search_over_depth_scores_as_the_precomputed_matrices_do():
    voter = KNeighborsClassifier(3, metric="precomputed")
    pipeline = Pipeline([("distances", DistanceTransformer(solver=EXACT)), ("voter", voter)])
    search = GridSearchCV(pipeline, {"distances__metric__depth": [1, 3]}, cv=3, error_score="raise")
    search.fit(GRAPHS, CLASSES)
    expected = [cross_val_score(voter, matrix(depth), CLASSES, cv=3).mean() for depth in (1, 3)]
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], expected)
    best = search.best_estimator_["distances"]
    assert best.metric == jd.DIDM(search.best_params_["distances__metric__depth"])
    assert pipeline["distances"].metric == jd.DIDM()


def test_a_kernel_search_is_the_same_from_graphs_and_from_distances():
    grid = {"kernel__gamma": [0.3, "median"], "kernel__repair": ["clip", "flip"]}
    options = {"cv": StratifiedKFold(2), "error_score": "raise", "scoring": "roc_auc"}
    on_graphs = GridSearchCV(svm(), grid, **options).fit(GRAPHS, CLASSES)
    on_matrix = GridSearchCV(svm(metric="precomputed"), grid, **options).fit(matrix(), CLASSES)
    np.testing.assert_allclose(*(x.cv_results_["mean_test_score"] for x in (on_graphs, on_matrix)))
    stored = pickle.loads(pickle.dumps(on_graphs.best_estimator_))
    np.testing.assert_allclose(
        stored.decision_function(GRAPHS[:5]), on_matrix.decision_function(matrix()[:5]), atol=1e-6
    )
    assert on_graphs.best_score_ > 0.8


@given(seed=st.integers(0, 999), size=st.integers(2, 12), repair=st.sampled_from(["clip", "flip"]))
def test_the_repair_changes_only_negative_eigenvalues_and_extends_to_rows(seed, size, repair):
    distances = squareform(np.random.default_rng(seed).random(size * (size - 1) // 2))
    values, vectors = np.linalg.eigh(np.exp(-2 * distances))
    repaired = np.abs(values) if repair == "flip" else np.maximum(values, 0)
    kernel = KernelTransformer(metric="precomputed", gamma=2, repair=repair)
    fitted = kernel.fit_transform(distances)
    np.testing.assert_allclose(fitted, vectors * repaired @ vectors.T, atol=1e-12)
    np.testing.assert_array_equal(fitted, fitted.T)
    np.testing.assert_allclose(kernel.transform(distances[-1:]), fitted[-1:], atol=1e-12)


def test_the_plain_kernel_is_indefinite_on_mutag(data_folder):
    distances = jd.pairwise(jd.io.read(data_folder / "MUTAG").graphs, solver=EXACT)
    plain = KernelTransformer(metric="precomputed", repair=None)
    kernel = plain.fit_transform(distances)
    pairs = squareform(distances.value)
    np.testing.assert_allclose(kernel, np.exp(-distances.value / np.median(pairs[pairs > 1e-9])))
    assert np.linalg.eigvalsh(kernel)[0] < -1e-6  # rounding is about 1e-13
    repaired = clone(plain).set_params(repair="clip").fit_transform(distances)
    assert np.linalg.eigvalsh(repaired)[0] > -1e-10


@pytest.mark.parametrize("kind", [DistanceTransformer, KernelTransformer])
def test_set_output_gives_a_named_column_for_each_training_graph(kind):
    pandas = pytest.importorskip("pandas")
    plain, framed = kind(solver=EXACT), kind(solver=EXACT).set_output(transform="pandas")
    new = pandas.Series(GRAPHS[3:5], index=["d", "e"])
    for method, graphs in (("fit_transform", GRAPHS[:3]), ("transform", new)):
        frame = getattr(framed, method)(graphs)
        assert list(frame.columns) == [f"{kind.__name__.lower()}{at}" for at in range(3)]
        np.testing.assert_array_equal(frame, getattr(plain, method)(graphs))
    assert list(frame.index) == ["d", "e"]


def test_set_output_on_precomputed_distances():
    pytest.importorskip("pandas")
    model = svm(metric="precomputed").set_output(transform="pandas").fit(matrix(), CLASSES)
    expected = svm(metric="precomputed").fit(matrix(), CLASSES).decision_function(matrix()[:2])
    assert model[0].transform(matrix()[:2]).columns[-1] == "kerneltransformer23"
    np.testing.assert_allclose(model.decision_function(matrix()[:2]), expected)


def test_faults_are_named():
    for transformer in (DistanceTransformer(), KernelTransformer()):
        with pytest.raises(NotFittedError):
            transformer.transform(GRAPHS)
        with pytest.raises(ValueError, match="at least one graph"):
            transformer.fit([])
        with pytest.raises(ValueError, match="cannot set deep of the metric"):
            transformer.set_params(metric__deep=1)
    for options in ({"gamma": -1}, {"gamma": "scale"}, {"repair": "shift"}):
        with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
            KernelTransformer(**options).fit(GRAPHS)
    precomputed = KernelTransformer(metric="precomputed")
    with pytest.raises(ValueError, match="symmetric"):
        precomputed.fit(np.triu(np.ones((3, 3))))
    with pytest.raises(ValueError, match="a column for each of the 3"):
        precomputed.fit(np.zeros((3, 3))).transform(np.zeros((1, 2)))
