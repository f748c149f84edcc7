"""The two classification experiments: their protocols and their quick modes."""

import csv

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

import jaxdidm as jd
from experiments import _nested, classification, table1
from tests import reference


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def run(experiment, folder, data_folder):
    experiment.main(["--quick", "--output", str(folder), "--data", str(data_folder)])
    (figure,) = folder.glob("*.png")
    assert figure.read_bytes().startswith(b"\x89PNG")


def test_the_protocol_gives_bokers_published_figure(data_folder):
    data = jd.io.read(data_folder / "MUTAG", "constant")
    scores = table1.accuracies(table1.matrix_of(jd.Boker(3))(data.graphs), data.labels, 10)
    assert (scores[:, 0].mean(), scores[:, 0].std()) == pytest.approx((87.89, 4.11), abs=0.005)


def test_when_all_distances_tie_the_tie_break_decides():
    scores = table1.accuracies(np.ones((20, 20)), np.arange(20) % 2, 5)
    assert (scores[:, 1:] == [0, 100]).all()


def test_the_two_derived_rows(data_folder):
    graphs = jd.io.read(data_folder / "MUTAG", "degree").graphs[:4]
    g, h = map(reference.PlainGraph.of, graphs[1:3])
    depth = 3 + jd.refinement.rounds_until_stable(graphs[1:3])
    past_stable = table1.boker_past_stable(graphs)
    assert past_stable[2, 1] == pytest.approx(reference.boker(g, h, depth), rel=1e-10)
    assert table1.wl_lower_bound(graphs, 1)[1, 2] == pytest.approx(reference.wl(g, h, 1, 0.6))
    assert 0 < table1.wl_lower_bound(graphs)[1, 2] <= reference.wl(g, h, 3, 0.6) + 1e-12


def test_table1(tmp_path, data_folder):
    run(table1, tmp_path, data_folder)
    rows = table(tmp_path / "table1.csv")
    assert sum(bool(row["published"]) for row in rows) == 6
    for row in rows:
        mean = float(row["20 splits"].split()[0])
        assert float(row["20, worst ties"]) <= mean <= float(row["20, best ties"])


@pytest.fixture
def points():
    random = np.random.default_rng(0)
    labels = np.arange(60) % 2
    places = random.normal(size=(60, 2)) + 2 * labels[:, None]
    return np.linalg.norm(places[:, None] - places, axis=-1), labels


def test_nearest_neighbour_agrees_with_scikit_learn(points):
    (distances, labels), train, test = points, np.arange(30), np.arange(30, 60)
    model = KNeighborsClassifier(1, metric="precomputed").fit(distances[:30, :30], labels[train])
    score = _nested.nearest_neighbour(distances, labels, train, test)
    assert score.held_out == model.score(distances[30:, :30], labels[test])
    assert score.inner == np.mean(labels[model.kneighbors()[1][:, 0]] == labels[train])


@pytest.mark.parametrize("classifier", classification.CLASSIFIERS.values())
def test_held_out_labels_play_no_part_in_tuning(points, classifier):
    (distances, labels), train, test = points, np.arange(40), np.arange(40, 60)
    score = classifier(distances, labels, train, test)
    flipped = classifier(distances, np.append(labels[train], 1 - labels[test]), train, test)
    assert flipped == pytest.approx((score.inner, 1 - score.held_out))
    assert score.held_out > 0.7


def test_the_choice_reads_inner_scores_alone():
    scores = np.array([[[0.9, 0.1], [0.2, 1.0]], [[0.8, 1.0], [0.3, 0.4]]])
    assert [part.tolist() for part in classification.choose(scores)] == [[0, 1], [0.1, 0.4]]


def test_classification_resumes_from_its_matrices(tmp_path, data_folder, monkeypatch):
    run(classification, tmp_path, data_folder)
    rows = table(tmp_path / "classification.csv")
    assert [row["family"] for row in rows] == ["features alone", *classification.FAMILIES]
    monkeypatch.delattr(jd, "pairwise")
    run(classification, tmp_path, data_folder)
    assert table(tmp_path / "classification.csv") == rows
