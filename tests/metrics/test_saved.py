import dataclasses
import json

import numpy as np
import pytest

import jaxdidm as jd
from jaxdidm._metrics.learned_cost import LearnedCost
from jaxdidm._metrics.learned_didm import LearnedDIDM
from jaxdidm._metrics.saved import as_record, from_record, needs_code

METRICS = [
    jd.DIDM(),
    jd.DIDM(1, 1 / 3, True, level_weights=np.array([0.1, 2]), edge_features=True),
    jd.DIDM(cost=LearnedCost([0.1, 1 / 3])),
    LearnedDIDM(cost=LearnedCost([1, 2], ["a", "b"]), knee=0.3, counts=True),
    jd.TreeMover(2, [0.5, 2]),
    jd.WL(3, 0.2),
    jd.Boker(4),
    jd.Prokhorov(1),
]


@pytest.mark.parametrize("metric", METRICS)
def test_a_record_survives_json(metric):
    record = json.loads(json.dumps(as_record(metric)))
    assert record == as_record(metric) and not needs_code(record)
    assert from_record(record) == metric


@pytest.mark.parametrize("metric", METRICS)
def test_a_file_gives_the_metric_back(metric, tmp_path):
    jd.save_metric(metric, tmp_path / "metric.json")
    assert jd.load_metric(tmp_path / "metric.json") == metric


def test_a_file_of_the_first_format_opens(tmp_path):
    (tmp_path / "metric.json").write_text(
        '{"format_version": 1, "metric": {"name": "DIDM", "depth": 0, "cost": '
        '{"name": "LearnedCost", "weights": [3, 2], "names": ["a", "b"]}, "level_weights": [0.5]}}'
    )
    nodes = [jd.Graph.from_edges([], [own]) for own in ([0, 0], [1, 2])]
    assert jd.pairwise(nodes, metric=jd.load_metric(tmp_path / "metric.json")).value[0, 1] == 2.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a metric that save_metric wrote"),
        ("[1]", "not a metric that save_metric wrote"),
        ('{"format_version": 2, "metric": {}}', "format version 2"),
        ('{"format_version": 1, "metric": {"name": "Other"}}', "no metric named 'Other'"),
        ('{"format_version": 1, "metric": {"name": "WL", "depth": -1}}', "metric.json: depth"),
    ],
)
def test_a_bad_file_is_named(text, message, tmp_path):
    (tmp_path / "metric.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        jd.load_metric(tmp_path / "metric.json")


def test_what_cannot_be_saved_leaves_no_file(tmp_path):
    with pytest.raises(ValueError, match="code of your own"):
        jd.save_metric(jd.DIDM(cost=lambda x, y: abs(x - y).sum()), tmp_path / "metric.json")
    with pytest.raises(TypeError, match="takes a metric"):
        jd.save_metric(tmp_path / "metric.json", jd.DIDM())
    assert not list(tmp_path.iterdir())


def test_users_code_is_marked_and_never_rebuilt():
    @dataclasses.dataclass(frozen=True)
    class DIDM(jd.DIDM):
        pass

    for metric in (DIDM(), jd.DIDM(cost=lambda x, y: abs(x - y).sum())):
        record = json.loads(json.dumps(as_record(metric)))
        assert needs_code(record) and record["depth"] == 2
        with pytest.raises(ValueError, match="code of your own"):
            from_record(record)
