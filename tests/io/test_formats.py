"""Each format as its own library writes it, and as people then pack or retype it."""

import bz2
import gzip
import json
import lzma
import shutil
import warnings

import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxdidm as jd
from tests.io.files import contents, write, write_tu


def matrix_of(graph):
    return nx.to_numpy_array(graph, sorted(graph))


def sparse_of(graph):
    return scipy.sparse.csr_array(matrix_of(graph))


# For each file name: its writer, and the options that it needs.
WRITERS = {
    "g.graphml": (nx.write_graphml, {}),
    "g.gexf": (nx.write_gexf, {}),
    "g.gml": (nx.write_gml, {}),
    "g.net": (nx.write_pajek, {}),
    "g.json": (lambda g, path: write(path, json.dumps(nx.node_link_data(g, edges="links"))), {}),
    "g.mtx": (lambda g, path: scipy.io.mmwrite(path, sparse_of(g)), {}),
    "dense.mtx": (lambda g, path: scipy.io.mmwrite(path, matrix_of(g)), {}),
    "g.npy": (lambda g, path: np.save(path, matrix_of(g)), {}),
    "g.npz": (lambda g, path: scipy.sparse.save_npz(path, sparse_of(g)), {}),
    "g.mat": (lambda g, path: scipy.io.savemat(path, {"A": sparse_of(g)}), {}),
    "g.adj": (lambda g, path: np.savetxt(path, matrix_of(g)), {}),
    "g.csv": (
        lambda g, path: np.savetxt(path, matrix_of(g), "%g", ","),
        {"format": "adjacency"},
    ),
    "g.edgelist": (nx.write_edgelist, {}),
    "g.edges": (nx.write_weighted_edgelist, {}),
}


@st.composite
def connected_graphs(draw):
    graph = nx.path_graph(
        size := draw(st.integers(4, 7)), draw(st.sampled_from([None, nx.DiGraph]))
    )
    nodes = st.integers(0, size - 1)
    graph.add_edges_from(draw(st.lists(st.tuples(nodes, nodes), max_size=5)))
    for *_, data in graph.edges(data=True):
        data["weight"] = draw(st.sampled_from([1.0, 0.25, 2.5]))
    return graph


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=10)
@given(graph=connected_graphs())
def test_what_a_library_writes_is_read_back(tmp_path, name, graph):
    writer, options = WRITERS[name]
    writer(graph, tmp_path / name)
    if "edge" in name:
        options = {"directed": graph.is_directed()}
    (found,) = jd.io.read(tmp_path / name, **options).graphs
    np.testing.assert_array_equal(found.to_dense(), matrix_of(graph))


def kite():
    graph = nx.path_graph(5)
    graph.add_edge(0, 2)
    return graph


def test_formats_without_weights(tmp_path):
    graphs = [kite(), nx.empty_graph(3), nx.cycle_graph(70)]
    for name, encode in (("a.g6", nx.to_graph6_bytes), ("a.s6", nx.to_sparse6_bytes)):
        (tmp_path / name).write_bytes(b"".join(map(encode, graphs)))
        found = jd.io.read(tmp_path / name).graphs
        assert [g.to_dense().tolist() for g in found] == [matrix_of(g).tolist() for g in graphs]
    nx.write_adjlist(kite(), tmp_path / "a.adjlist")
    (found,) = jd.io.read(tmp_path / "a.adjlist").graphs
    np.testing.assert_array_equal(found.to_dense(), matrix_of(kite()))


@pytest.mark.parametrize("name", WRITERS)
def test_compressed_and_archived_forms(tmp_path, name):
    (writer, options), path = WRITERS[name], tmp_path / "plain" / name
    path.parent.mkdir()
    graph = kite()
    nx.set_edge_attributes(graph, 0.5, "weight")
    writer(graph, path)
    packed = [shutil.make_archive(tmp_path / "set", kind, path.parent) for kind in ("zip", "gztar")]
    for ending, library in ((".GZ", gzip), (".bz2", bz2), (".xz", lzma)):
        packed.append(tmp_path / (name + ending))
        packed[-1].write_bytes(library.compress(path.read_bytes()))
    for other in (*packed, path.parent):
        assert contents(jd.io.read(other, **options))[0] == contents(jd.io.read(path, **options))[0]
    packed[-1].write_bytes(packed[-1].read_bytes()[:-9])
    with pytest.raises(ValueError, match=f"{name}.xz is not a readable"):
        jd.io.read(packed[-1], **options)


RETYPED = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: "\ufeff" + text,
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n"),
    "no last line end": str.rstrip,
    "title": lambda text: "My network\n" + text,
    "capitals": str.upper,
    "tabs": lambda text: text.replace(",", " ").replace(" ", "\t"),
    "semicolons": lambda text: text.replace(",", ";").replace(" ", ";"),
}


@pytest.mark.parametrize("name", [name for name in WRITERS if name[-3:] not in "npy npz mat"])
def test_a_retyped_file_gives_the_same_graph_or_a_message(tmp_path, name):
    (writer, options), path, graph = WRITERS[name], tmp_path / name, kite()
    nx.set_edge_attributes(graph, 0.5, "weight")
    writer(graph, path)
    text, refused = path.read_text(), set()
    for how, retype in RETYPED.items():
        try:
            (found,) = jd.io.read(write(path, retype(text)), **options).graphs
        except ValueError as error:
            assert name in str(error)
            refused.add(how)
        else:
            np.testing.assert_array_equal(found.to_dense(), matrix_of(graph), how)
    assert refused <= {"title", "capitals", "tabs", "semicolons"}


def test_a_folder_is_read_in_natural_order_and_names_what_it_leaves(tmp_path):
    for size in (10, 2, 3):
        nx.write_gml(nx.path_graph(size), tmp_path / f"g{size}.gml")
    write(tmp_path / "README.txt", "About these graphs")
    write(tmp_path / "photo.png", "")
    data = jd.io.read(tmp_path)
    assert data.names == ["g2", "g3", "g10"]
    assert [graph.num_nodes for graph in data.graphs] == [2, 3, 10]
    assert "photo.png" in data.unused[-1]


def test_ogb_raw_folder(tmp_path):
    tables = {
        "num-node-list": "3\n2\n",
        "num-edge-list": "2\n1\n",
        "edge": "0,1\n1,2\n1,0\n",
        "node-feat": "6,0\n8,0\n6,1\n6,0\n6,0\n",
        "edge-feat": "0\n1\n0\n",
        "graph-label": "1,\n0,1\n",
    }
    (raw := tmp_path / "raw").mkdir()
    for kind, text in tables.items():
        (raw / f"{kind}.csv.gz").write_bytes(gzip.compress(text.encode()))
    data = jd.io.read(tmp_path, edge_features=True)
    assert [g.to_dense().tolist() for g in data.graphs] == [
        [[0, 1, 0], [1, 0, 1], [0, 1, 0]],
        [[0, 1], [1, 0]],
    ]
    assert data.encoding == ((6, 8), (0, 1)) and data.edge_encoding == ((0, 1),)
    np.testing.assert_array_equal(data.labels, [[1, np.nan], [0, 1]])
    (raw / "edge.csv.gz").write_bytes(gzip.compress(b"0,1\n1,2\n1,2\n"))
    with pytest.raises(ValueError, match=r"edge\.csv\.gz, line 3: .* its graph lacks"):
        jd.io.read(tmp_path)


def test_tu_graphs_without_nodes_are_named_or_left_out_with_their_labels(tmp_path):
    write_tu(tmp_path, graph_indicator="1\n1\n1\n3\n3\n", graph_labels="5\n6\n7\n8\n")
    with pytest.raises(ValueError, match=r"without nodes: id 2, 4.*skip_invalid"):
        jd.io.read(tmp_path)
    data = jd.io.read(tmp_path, skip_invalid=True)
    assert (data.names, data.labels.tolist(), len(data.skipped)) == (["0", "2"], [5, 7], 2)


def test_options_settle_what_a_file_leaves_open(tmp_path):
    path = write(tmp_path / "contacts.dat", "7 a b 3\n8 b c 4\n")
    with pytest.raises(ValueError, match=r"unknown format.*format="):
        jd.io.read(path)
    ends = {"source": 1, "target": 2}
    for options, expected in (
        ({"columns": ends | {"weight": 3}}, [[0, 3, 0], [3, 0, 4], [0, 4, 0]]),
        ({"columns": ends | {"weight": None}, "directed": True}, [[0, 1, 0], [0, 0, 1], [0, 0, 0]]),
    ):
        assert (
            jd.io.read(path, format="edgelist", **options).graphs[0].to_dense().tolist() == expected
        )
    nx.write_gml(nx.DiGraph([(0, 1)]), tmp_path / "arc.gml")
    (graph,) = jd.io.read(tmp_path / "arc.gml", directed=False).graphs
    assert graph.to_dense().tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.mtx", "%%MatrixMarket matrix coordinate real general\n9000000000 9000000000 0\n"),
        ("a.net", "*Vertices 9000000000\n"),
        ("a.s6", ":~~~~~~~~\n"),
    ],
)
def test_a_few_bytes_cannot_ask_for_all_the_memory(tmp_path, name, text):
    with pytest.raises(ValueError, match=f"{name}.*declares"):
        jd.io.read(write(tmp_path / name, text))


@pytest.mark.parametrize("name", ["a.gml", "a.json"])
def test_deep_nesting_is_refused(tmp_path, name):
    text = "graph [ " + "a [ " * 100_000 if name == "a.gml" else "[" * 100_000
    with pytest.raises(ValueError, match=name):
        jd.io.read(write(tmp_path / name, text))


def test_arrays_are_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(ValueError, match=r"a\.npy: not readable"):
        jd.io.read(tmp_path / "a.npy")


def test_molecules_agree_whatever_holds_them(tmp_path):
    chem = pytest.importorskip("rdkit.Chem")
    strings = ["CC(=O)Oc1ccccc1C(=O)O", "CCN", "[Na+].[Cl-]"]
    molecules = list(map(chem.MolFromSmiles, strings))
    expected = jd.io.read(write(tmp_path / "a.smi", "\n".join(strings))).graphs
    write(tmp_path / "a.inchi", "\n".join(map(chem.MolToInchi, molecules)))
    write(tmp_path / "a.pdb", chem.MolToPDBBlock(molecules[0]))
    for graphs in (
        jd.io.from_smiles(strings).graphs,
        [jd.io.from_rdkit(chem.AddHs(molecule)) for molecule in molecules],
        jd.io.read(tmp_path / "a.inchi").graphs,
        jd.io.read(tmp_path / "a.pdb").graphs,
    ):
        matrix = jd.pairwise(graphs, expected, solver=jd.Exact()).value
        np.testing.assert_allclose(matrix.diagonal(), 0, atol=1e-12)
    with pytest.raises(ValueError, match=r"strings\[1\]"):
        jd.io.from_smiles(["C", "C1C"])
    with pytest.raises(ValueError, match="cannot parse"):
        jd.io.from_rdkit(None)


def test_many_labels_stay_codes_and_give_the_distances_of_one_hot_columns(tmp_path, monkeypatch):
    labels = np.arange(900) * 7 % 400
    write_tu(
        tmp_path,
        A="".join(f"{x}, {x + 1}\n" for x in range(1, 900) if x % 3),
        graph_indicator="".join(f"{x // 3 + 1}\n" for x in range(900)),
        node_labels="".join(f"{x}\n" for x in labels),
        node_attributes=None,
        graph_labels=None,
    )
    with monkeypatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setattr("jaxdidm._graph.codes.Codes.__array__", None)
        graphs = jd.io.read(tmp_path, "labels").graphs
        coded = jd.pairwise(graphs[:5], graphs, solver=jd.Exact()).value
        found = jd.nearest(graphs[:5], graphs, k=3)
    dense = [jd.Graph.from_dense(g.to_dense(), g.features) for g in graphs]
    assert dense[0].features.shape == (3, 400)
    np.testing.assert_allclose(coded, jd.pairwise(dense[:5], dense, solver=jd.Exact()).value)
    np.testing.assert_allclose(found.distances, np.sort(coded)[:, :3], atol=1e-12)
