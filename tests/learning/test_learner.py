"""`MetricLearner` on graphs whose labels follow a known rule."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import jaxdidm as jd
from jaxdidm._colours.colouring import pack
from jaxdidm.sklearn import MetricLearner, _likelihood
from jaxdidm.sklearn._start import starting_metrics
from jaxdidm.sklearn._targets import Targets

RANDOM = np.random.default_rng(0)
# Rings of six nodes. Column 1 carries the labels; column 2 is noise in far larger units.
FEATURES = RANDOM.integers(2, size=(90, 6, 3)) * np.array([1, 1, 1000])
RING = [(x, (x + 1) % 6) for x in range(6)]
GRAPHS = [jd.Graph.from_edges(RING, own) for own in FEATURES]
SHARE = FEATURES[..., 1].mean(axis=1)
TRAIN, TEST = slice(60), slice(60, None)
DATA = jd.io.Dataset(
    graphs=GRAPHS[TRAIN],
    labels=SHARE[TRAIN],
    names=[],
    features="attributes",
    encoding=None,
    unused=(),
    feature_names=("a", "$b$", "c"),
)


def learner(**options):
    return MetricLearner(**{"metric": jd.DIDM(1), "random_state": 0, "batch_size": 16} | options)


def fitted_to(y, **options):
    return learner(**options).fit(GRAPHS[TRAIN], y[TRAIN])


def voter():
    return KNeighborsRegressor(1, metric="precomputed")


@pytest.fixture(scope="module")
def fitted():
    return learner().fit(DATA, DATA.labels)


def test_it_finds_the_column_that_matters_and_predicts_new_graphs(fitted):
    def score(metric):
        matrix = jd.pairwise(GRAPHS, GRAPHS[TRAIN], metric=metric).value
        return voter().fit(matrix[TRAIN], SHARE[TRAIN]).score(matrix[TEST], SHARE[TEST])

    assert fitted.feature_importances_[1] > 0.8
    assert score(fitted.metric_) > 0.9 > 0.5 > score(fitted.metric)
    assert min(fitted.validation_loss_) < fitted.validation_loss_[0]


def test_float64_and_other_units_learn_the_same_thing(float64):
    graphs = [jd.Graph.from_edges(RING, own * [1, 1e-4, 1]) for own in FEATURES[TRAIN]]
    assert learner().fit(graphs, 1e200 * SHARE[TRAIN]).feature_importances_[1] > 0.8


def test_it_finds_the_level_that_matters(fitted):
    own = FEATURES[..., 1]
    like_neighbours = (own == np.roll(own, 1, axis=1)).mean(axis=1)
    assert fitted_to(like_neighbours).level_importances_[1] > fitted.level_importances_[1]


@pytest.mark.parametrize("counts", [False, True])
def test_size_counts_where_the_labels_say_so(counts):
    random = np.random.default_rng(0)
    features = [random.integers(2, size=size) for size in random.integers(2, 12, 60)]
    graphs = [jd.Graph.from_edges([], own) for own in features]
    y = [own.sum() if counts else own.mean() for own in features]
    found = learner(metric=jd.DIDM(0), task="numbers", max_steps=40).fit(graphs, y)
    assert found.metric_.counts == counts


def test_only_the_default_metric_deepens_and_only_while_colours_are_shared():
    def depth(graphs, metric=None, deepen=True):
        metric = metric or jd.DIDM()
        packed = pack(graphs, metric, "X[{}]")
        return starting_metrics(metric, packed, None, deepen)[0].depth

    paths = [jd.Graph.from_edges([(x, x + 1) for x in range(size)]) for size in range(10, 20)]
    assert depth(paths) == depth(paths, metric=jd.TreeMover(1)) == 4
    assert (
        depth(GRAPHS) == depth([jd.Graph.from_edges(RING)] * 9) == depth(paths, deepen=False) == 2
    )
    assert MetricLearner(max_steps=1).fit(paths, np.arange(10) / 3).metric_.depth == 4


def test_the_loss_is_a_gaussian_likelihood_with_its_leave_one_out_errors(float64, usual_promotion):
    points, y = np.array([0, 0.3, 1, 1.2, 2]), np.array([1, 2, np.nan, 0.5, -1])
    distances, present = np.pad(abs(points[:, None] - points), (0, 1)), np.arange(6) < 5
    labels = Targets.of(y, 5, "numbers").products(np.arange(5), 6)
    process = _likelihood.Process(np.log(2.0), np.log([0.1]), np.log([3.0]))
    loss, errors = _likelihood.judged(distances, process, present, *labels)
    known = np.flatnonzero(~np.isnan(y))
    z = (y[known] - y[known].mean()) / y[known].std()
    kernel = np.exp(-2 * distances[np.ix_(known, known)] / distances[:5, :5].mean())
    covariance = 1 + 3 * (kernel + 0.201 * np.eye(4))
    expected = -multivariate_normal(cov=covariance).logpdf(z) / 4 - np.log(2 * np.pi) / 2
    assert loss == pytest.approx(expected)
    predicted = covariance[0, 1:] @ np.linalg.solve(covariance[1:, 1:], z[1:])
    assert errors[0, 0] == pytest.approx((z[0] - predicted) ** 2)


def test_classes_and_several_targets_with_missing_labels():
    classes = np.where(SHARE > 0.5, "high", "low").astype(object)
    classes[::5] = None
    assert fitted_to(classes).feature_importances_.argmax() == 1
    both = np.column_stack([FEATURES[..., 0].mean(axis=1), SHARE, np.full(90, np.nan)])
    both[::3, 0] = both[1::3, 1] = np.nan
    assert fitted_to(both).feature_importances_[2] < 0.1


def test_noise_stops_it_early_and_progress_shows(capsys):
    noise = np.random.default_rng(1).normal(size=90)
    assert fitted_to(noise, max_steps=1000, progress=True).n_iter_ < 1000
    assert "step" in capsys.readouterr().err


def test_the_metric_is_an_ordinary_one(fitted, tmp_path):
    jd.save_metric(fitted.metric_, tmp_path / "metric.json")
    metric = jd.load_metric(tmp_path / "metric.json")
    assert metric == fitted.metric_
    matrix = fitted.transform(GRAPHS[TEST])
    jd.Index(GRAPHS[TRAIN], metric=metric).save(tmp_path / "index")
    found = jd.Index.load(tmp_path / "index").nearest(GRAPHS[TEST], k=3)
    np.testing.assert_allclose(found.distances, np.sort(matrix)[:, :3], atol=1e-12)
    kernel = jd.sklearn.KernelTransformer(metric=metric, gamma=1, repair=None).fit(DATA)
    np.testing.assert_allclose(kernel.transform(GRAPHS[TEST]), np.exp(-matrix))
    # It is the plain distance between graphs whose columns are scaled.
    scaled = [g.replace(features=g.features * metric.cost.weights) for g in GRAPHS]
    plain = jd.pairwise(scaled[TEST], scaled[TRAIN], metric=dataclasses.replace(metric, cost=None))
    np.testing.assert_allclose(matrix, plain.value, atol=1e-9)


def test_a_seed_fixes_the_result_and_graphs_without_labels_are_kept(fitted):
    assert learner().fit(DATA, DATA.labels).metric_ == fitted.metric_
    y = np.ma.masked_array(SHARE[TRAIN], np.arange(60) % 2)
    frame = learner(max_steps=1).set_output(transform="pandas").fit_transform(DATA, y)
    assert frame.shape == (60, 60) and frame.columns[0] == "metriclearner0"


def test_a_grid_search_over_a_pipeline():
    model = make_pipeline(learner(max_steps=40), voter())
    grid = {"metriclearner__metric__depth": [0, 1]}
    search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(GRAPHS, SHARE)
    assert search.best_estimator_[0].metric_.depth == next(iter(search.best_params_.values()))
    assert search.best_score_ > 0.8


@pytest.mark.parametrize(
    "metric",
    [jd.TreeMover(1), jd.DIDM(1, cost=lambda x, y: jnp.abs(x - y)[1])],
    ids=["tree", "own"],
)
def test_without_a_learned_cost_the_levels_are_learned(metric):
    found = fitted_to(SHARE, metric=metric, max_steps=20)
    assert found.metric_.rule().cost is metric.rule().cost and not found.feature_importances_.size
    assert found.metric_.level_weight(1) != metric.level_weight(1)
    assert len(jd.plot.importances(found).axes) == 1


def test_the_plot_shows_the_shares_by_name(fitted):
    features, levels = jd.plot.importances(fitted).axes
    assert features.get_yticklabels()[0].get_text() == "$b$"
    widths = [[bar.get_width() for bar in axes.patches] for axes in (features, levels)]
    np.testing.assert_allclose(widths[0], 100 * np.sort(fitted.feature_importances_)[::-1])
    np.testing.assert_allclose(widths[1], 100 * fitted.level_importances_)
    with pytest.raises(ValueError, match="has been fitted"):
        jd.plot.importances(learner())


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a"] * 8, "only one class"),
        ([np.nan] * 8, "all labels in y are missing"),
        ([None] * 8, "all labels in y are missing"),
        ([0, 1] * 3, "length 6, but there are 8 graphs"),
        (None, "y is None"),
        ([0, 1, *[None] * 6], "2 labels, and needs 4"),
        ([0.5, 1, 2, np.inf] * 2, "infinite"),
        ([0.5, 1, 2, "<3"] * 2, "'<3' where a number is expected"),
        (list("abcdefgh"), "may hold names"),
        ([[0, 1], [0]] * 4, "differ in length"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        learner().fit(GRAPHS[:8], y)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": jd.WL()},
        {"task": "rank"},
        {"deepen": 3},
        {"max_steps": 0},
        {"batch_size": 2},
        {"learning_rate": 0},
        {"validation_fraction": 1},
    ],
    ids=str,
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        fitted_to(SHARE, **options)


def test_other_columns_are_refused(fitted):
    with pytest.raises(NotFittedError):
        learner().transform(GRAPHS)
    with pytest.raises(ValueError, match="'c' in feature column 2, where X has 'd'"):
        fitted.transform(dataclasses.replace(DATA, feature_names=("a", "$b$", "d")))
    with pytest.raises(ValueError, match="learned on 3 feature columns"):
        jd.pairwise([jd.Graph.from_edges(RING)] * 2, metric=fitted.metric_)
