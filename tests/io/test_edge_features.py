import numpy as np
import pytest

import jaxdidm as jd
from tests.io.files import chain, write_lines, write_tu


def labelled(*labels):
    record = chain("C" * (len(labels) + 1))
    for edge, label in zip(record["edges"], labels, strict=True):
        edge["label"] = label
    return record


@pytest.mark.parametrize("name", ["MUTAG", "Cuneiform"])
def test_tu_edge_data_is_as_the_files_say(data_folder, name):
    def table(kind):
        return np.loadtxt(data_folder / name / f"{name}_{kind}.txt", delimiter=",", ndmin=2)

    labels = table("edge_labels")
    expected = labels == np.unique(labels)
    if name == "Cuneiform":  # its attributes differ between the two directions of an edge
        expected = np.hstack([expected, table("edge_attributes")])
    data = jd.io.read(data_folder / name, edge_features=True)
    owners = table("graph_indicator")[:, 0].astype(int) - 1
    edges = table("A").astype(int) - 1
    for index, graph in enumerate(data.graphs):
        rows = owners[edges[:, 0]] == index
        ends = edges[rows] - np.searchsorted(owners, index)
        np.testing.assert_array_equal(graph.edge_features[tuple(ends.T)], expected[rows])
    assert not any("edge" in part for part in data.unused)


def test_a_tu_edge_listed_once_goes_both_ways(tmp_path):
    folder = write_tu(tmp_path, A="1,2\n2,3\n3,2\n", edge_attributes="7\n1\n-1\n")
    first, edgeless = jd.io.read(folder, edge_features=True).graphs
    assert first.edge_features[..., 0].tolist() == [[0, 7, 0], [7, 0, 1], [0, -1, 0]]
    assert not edgeless.to_dense().any()


def test_two_files_share_one_edge_encoding(tmp_path):
    train = write_lines(tmp_path / "train.jsonl", labelled("b", "c"), labelled())
    test = write_lines(tmp_path / "test.jsonl", labelled("a", "c"))
    known, new = jd.io.read_together([train, test], edge_features=True)
    assert known.edge_encoding == new.edge_encoding == (("a", "b", "c"),)
    again = jd.io.read(test, edge_features=True, edge_encoding=known.edge_encoding)
    assert again.graphs[0].edge_features[1, [0, 2]].tolist() == [[1, 0, 0], [0, 0, 1]]
    with pytest.raises(ValueError, match="edge_encoding lacks the edge label 'a'"):
        jd.io.read(test, edge_features=True, edge_encoding=[["b", "c"]])


def test_faults_are_named(tmp_path):
    twice = labelled("a")
    twice["edges"].append({"source": 1, "target": 0, "label": "b"})
    for record, message in (
        (chain("CC"), "no edge labels or attributes"),
        (labelled("a", None), 'the edge .* has no "label"'),
        (twice, "listed twice"),
    ):
        path = write_lines(tmp_path / "a.jsonl", labelled("a"), record)
        with pytest.raises(ValueError, match=f"line 2: .*{message}"):
            jd.io.read(path, edge_features=True)
        assert jd.io.read(path).unused == ("edge labels",)
    with pytest.raises(ValueError, match="has 1 rows, but the set has 6 rows of edges"):
        jd.io.read(write_tu(tmp_path / "T", edge_labels="1\n"), edge_features=True)
