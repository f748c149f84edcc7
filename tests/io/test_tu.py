import zipfile

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxdidm as jd
from tests.io.files import TU, contents, write_tu

# graphs, nodes, edges, largest degree, classes, and the features that "auto" picks
PUBLISHED = {
    "MUTAG": (188, 3371, 3721, 4, 2, "labels", 7),
    "PROTEINS": (1113, 43471, 81044, 25, 2, "labels", 3),
    "PTC_MR": (344, 4915, 5054, 4, 2, "labels", 18),
    "IMDB-BINARY": (1000, 19773, 96531, 135, 2, "degree", 1),
    "ENZYMES": (600, 19580, 37282, 9, 6, "labels", 3),
    "BZR": (405, 14479, 15535, 4, 2, "labels", 10),
    "NCI1": (4110, 122747, 132753, 4, 2, "labels", 37),
    "Cuneiform": (267, 5680, 11961, 11, 30, "labels", 7),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_counts(data_folder, name):
    data = jd.io.read(data_folder / name)
    degrees = np.concatenate([graph.to_dense().sum(axis=1) for graph in data.graphs])
    counts = len(data.graphs), len(degrees), degrees.sum() / 2, degrees.max(), len(set(data.labels))
    assert (*counts, data.features, data.graphs[0].features.shape[1]) == PUBLISHED[name]
    if data.features == "degree":
        assert (np.concatenate([graph.features[:, 0] for graph in data.graphs]) == degrees).all()


def test_each_kind_of_features(tmp_path):
    write_tu(tmp_path)
    expected = {
        "labels": [[0, 0, 1], [1, 0, 0], [0, 1, 0]],
        "attributes": [[0, 1.5], [1, -20], [0, 3]],
        "degree": [[1], [2], [1]],
        "constant": [[1], [1], [1]],
    }
    for kind, features in expected.items():
        data = jd.io.read(tmp_path, kind)
        assert data.graphs[0].features.tolist() == features
        assert data.encoding == (((1, 6, 53),) if kind == "labels" else None)
        assert (data.features, data.names, data.labels.tolist()) == (kind, ["0", "1"], [1, -1])


def test_a_zero_one_attribute_is_not_taken_for_a_label(tmp_path):
    data = jd.io.read(write_tu(tmp_path, node_labels=None, node_attributes="0\n1\n0\n1\n1\n"))
    assert (data.features, data.graphs[0].features.tolist()) == ("attributes", [[0], [1], [0]])


def test_two_label_columns_get_a_block_each(tmp_path):
    data = jd.io.read(write_tu(tmp_path, node_labels="0, 7\n1, 7\n0, 7\n1, 9\n2, 7\n"))
    assert data.encoding == ((0, 1, 2), (7, 9))
    assert data.graphs[1].features.tolist() == [[0, 1, 0, 0, 1], [0, 0, 1, 1, 0]]


@pytest.mark.parametrize("edges", ["1, 2\n2, 1\n", ""])
def test_trailing_isolated_nodes_are_kept(tmp_path, edges):
    last = jd.io.read(write_tu(tmp_path, A=edges)).graphs[-1]
    assert last.to_dense().tolist() == [[0, 0], [0, 0]]


def test_what_is_unused_is_said(tmp_path):
    data = jd.io.read(write_tu(tmp_path, edge_labels="0\n" * 6, edge_attributes="2.5\n" * 6))
    assert data.unused == ("node attributes", "edge attributes", "edge labels")
    assert "unused: node attributes, edge attributes, edge labels" in repr(data)


def test_regression_targets_stand_in_for_classes(tmp_path):
    data = jd.io.read(write_tu(tmp_path, graph_labels=None, graph_attributes="0.5\n2\n"))
    assert data.labels.tolist() == [0.5, 2.0]


@given(
    owners=st.lists(st.integers(0, 3), min_size=1, max_size=10),
    pairs=st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), max_size=40),
)
def test_shuffled_nodes_with_loops_and_repeated_or_one_way_edges(tmp_path, owners, pairs):
    owners = np.unique(owners, return_inverse=True)[1]
    pairs = [(a, b) for a, b in pairs if max(a, b) < len(owners) and owners[a] == owners[b]]
    whole = np.zeros((len(owners), len(owners)))
    for a, b in pairs:
        whole[a, b] = whole[b, a] = 1
    write_tu(
        tmp_path,
        **dict.fromkeys(["graph_labels", "node_labels", "node_attributes"]),
        A="".join(f"{a + 1}, {b + 1}\n" for a, b in pairs),
        graph_indicator="".join(f"{owner + 1}\n" for owner in owners),
    )
    graphs = jd.io.read(tmp_path).graphs
    assert len(graphs) == owners.max() + 1
    for index, graph in enumerate(graphs):
        block = whole[np.ix_(owners == index, owners == index)]
        # Leaf for leaf what the public constructor builds.
        expected = jd.Graph.from_edges(np.argwhere(block), block.sum(axis=1))
        assert jax.tree.structure(graph) == jax.tree.structure(expected)
        for got, wanted in zip(jax.tree.leaves(graph), jax.tree.leaves(expected), strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n" + text.replace("\n", "\n \n"),
        lambda text: text.replace(", ", ",", 1).rstrip(),
        lambda text: text.replace(", ", ";").replace("\n", ";\n") + ";;\n",
        lambda text: text.replace(", ", "\t"),
        lambda text: text.replace(", ", "  "),
        lambda text: '"' + text.rstrip().replace(", ", '","').replace("\n", '"\n"') + '"',
    ],
    ids=["windows", "cr", "blank", "mixed", "semicolons", "tabs", "spaces", "quoted"],
)
def test_files_as_people_save_them(tmp_path, saved):
    clean = write_tu(tmp_path / "clean")
    other = write_tu(tmp_path / "other", **{kind: saved(text) for kind, text in TU.items()})
    for kind in ("labels", "attributes"):
        assert contents(jd.io.read(other, kind)) == contents(jd.io.read(clean, kind))


def test_file_names_in_another_case(tmp_path):
    for kind, text in TU.items():
        (tmp_path / f"t_{kind.swapcase()}.TXT").write_text(text)
    assert contents(jd.io.read(tmp_path)) == contents(jd.io.read(write_tu(tmp_path / "clean")))


@pytest.mark.parametrize("inside", ["", "T/", "T/raw/", "T\\"])
def test_zip_files_and_nested_folders(tmp_path, inside):
    with zipfile.ZipFile(tmp_path / "set.ZIP", "w", zipfile.ZIP_DEFLATED) as archive:
        for kind, text in TU.items():
            archive.writestr(f"{inside}T_{kind}.txt", text)
            archive.writestr(f"__MACOSX/{inside}._T_{kind}.txt", b"\0\5\xff")
            archive.writestr(f"{inside}._T_{kind}.txt", b"\0\5\xff")
    expected = contents(jd.io.read(write_tu(tmp_path / "root" / "T" / "raw")))
    for path in ("set.ZIP", "root", "root/T/raw/T_A.txt"):
        assert contents(jd.io.read(tmp_path / path)) == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": "from, to\n1, 2\n"}, r"T_A.txt, line 1: .* no header"),
        ({"A": "1, 2\n\n2, 1\n2, x\n3, 2\n"}, r"T_A.txt, line 4: expected only numbers"),
        ({"A": "1, 2\n2, 1\n2\n"}, r"line 3: expected as many numbers"),
        ({"A": "1, 2, 5\n"}, r"line 1: expected 2 numbers"),
        ({"A": "1, 2\n0, 1\n"}, r"line 2: node ids run from 1 to 5"),
        ({"A": "5, 6\n"}, r"line 1: node ids run from 1 to 5"),
        ({"A": "1, 2.5\n"}, r"line 1: expected whole numbers"),
        ({"A": "1, 2\n3, 4\n"}, r"line 2: the edge joins two graphs"),
        ({"A": None}, r"no file NAME_A.txt"),
        ({"graph_indicator": None}, r"T_graph_indicator.txt is missing"),
        ({"graph_indicator": ""}, r"is empty"),
        ({"graph_indicator": "0\n0\n0\n1\n1\n"}, r"line 1: graph ids start at 1"),
        ({"graph_indicator": "1\n1\n1\n9999999999999\n3\n"}, r"line 4: most graph ids below"),
        ({"graph_labels": "1\n"}, r"has 1 rows, but .* 2 graphs"),
        ({"node_attributes": "1\n2\n"}, r"has 2 rows, but .* 5 nodes"),
        ({"node_attributes": "1,5;2,5\n" * 5}, r"line 1: .* decimal points"),
        ({"node_attributes": "1\n2\n3\nnan\n5\n"}, r"line 4: expected finite numbers"),
        ({"node_attributes": None}, r"has no node attributes"),
    ],
)
def test_faults_are_named(tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        jd.io.read(write_tu(tmp_path, **changes), "attributes")


def test_paths_that_are_not_one_set(tmp_path):
    write_tu(write_tu(tmp_path, "S"), "T")
    (tmp_path / "broken.zip").write_text("not a zip")
    (tmp_path / "graphs.pkl").touch()
    for name, message in {
        ".": "holds 2 TU data sets",
        "broken.zip": "not a readable zip",
        "graphs.pkl": "unknown format",
    }.items():
        with pytest.raises(ValueError, match=message):
            jd.io.read(tmp_path / name)
    with pytest.raises(FileNotFoundError):
        jd.io.read(tmp_path / "absent")
