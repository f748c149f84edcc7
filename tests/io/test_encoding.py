import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxdidm as jd
from tests.io.files import chain, write_lines, write_tu


def sets_of(letters):
    return st.lists(st.text(letters, min_size=1, max_size=4).map(chain), min_size=1, max_size=3)


@given(train=sets_of("CO"), test=sets_of("BCNS"))
def test_two_sets_give_the_distances_of_one(tmp_path, train, test):
    first, second = jd.io.read_together(
        [write_lines(tmp_path / "a.jsonl", *train), write_lines(tmp_path / "b.jsonl", *test)]
    )
    whole = jd.io.read(write_lines(tmp_path / "all.jsonl", *train, *test))
    assert first.encoding == second.encoding == whole.encoding
    np.testing.assert_allclose(
        jd.pairwise(first.graphs, second.graphs, solver=jd.Exact()).value,
        jd.pairwise(whole.graphs, solver=jd.Exact()).value[: len(train), len(train) :],
        atol=1e-12,
    )


def test_sets_of_different_formats_share_labels(tmp_path):
    paths = write_tu(tmp_path / "tu"), write_lines(tmp_path / "b.jsonl", chain([6, 8]))
    _, second = jd.io.read_together(paths)
    assert second.graphs[0].features.tolist() == [[0, 1, 0, 0], [0, 0, 1, 0]]


def test_a_set_without_labels_is_not_silently_matched_to_one_with(tmp_path):
    paths = write_tu(tmp_path / "a"), write_tu(tmp_path / "b", node_labels=None)
    with pytest.raises(ValueError, match="b has no node labels"):
        jd.io.read_together(paths)
    assert [data.features for data in jd.io.read_together(paths, "degree")] == ["degree"] * 2


def test_a_stored_encoding_keeps_the_columns(tmp_path):
    stored = json.dumps(jd.io.read(write_lines(tmp_path / "a.jsonl", chain("OCN"))).encoding)
    later = jd.io.read(write_lines(tmp_path / "b.jsonl", chain("O")), encoding=json.loads(stored))
    assert later.graphs[0].features.tolist() == [[0, 0, 1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": [["C"]]}, "line 1: the encoding lacks the node label 'S'.*read_together"),
        ({"encoding": ["C", "S"]}, "a list of distinct labels for each"),
        ({"encoding": [["C", "S", "C"]]}, "a list of distinct labels for each"),
        ({"encoding": [["C"], ["S"]]}, "label columns is 1, but 2"),
        ({"encoding": [["C", "S"]], "features": "degree"}, "applies to labels"),
        ({"features": "label"}, "must be one of auto, labels"),
    ],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        jd.io.read(write_lines(tmp_path / "a.jsonl", chain("CS")), **options)
