import json

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxdidm as jd
from tests.io.files import chain, contents, write_lines

IDS = st.sampled_from([0, 1, 7, "1", "a", (0, 1), (0, (1, 2))])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graphs.jsonl"


@given(
    kind=st.sampled_from([nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph]),
    key=st.sampled_from(["edges", "links"]),
    nodes=st.lists(IDS, min_size=1),
    edges=st.lists(st.tuples(IDS, IDS, st.sampled_from([None, 0, 0.25, 3]))),
)
def test_agrees_with_networkx(path, kind, key, nodes, edges):
    graph = kind(name="g", label=3)
    graph.add_nodes_from(nodes)
    graph.add_edges_from((a, b, {} if w is None else {"weight": w}) for a, b, w in edges)
    data = jd.io.read(write_lines(path, nx.node_link_data(graph, edges=key)))
    expected = nx.to_numpy_array(graph)
    assert data.graphs[0].to_dense().tolist() == expected.tolist()
    assert data.graphs[0].features[:, 0].tolist() == expected.sum(axis=1).tolist()
    assert (data.names, data.labels.tolist(), data.unused) == (["g"], [3], ())


@pytest.mark.parametrize("features", ["labels", "attributes", "degree"])
def test_a_graph_built_in_two_orders_is_at_distance_zero(path, features):
    nodes = [(x, {"label": "CNOS"[x], "attributes": [x, x * x]}) for x in range(4)]
    edges = [(0, 1, {"weight": 2}), (1, 2, {}), (1, 3, {"weight": 0.5})]
    records = []
    for step in (1, -1):
        graph = nx.Graph()
        graph.add_nodes_from(nodes[::step])
        graph.add_edges_from(edges[::step])
        records.append(nx.node_link_data(graph, edges="edges"))
    graphs = jd.io.read(write_lines(path, *records), features).graphs
    assert jd.pairwise(graphs, solver=jd.Exact()).value[0, 1] == pytest.approx(0, abs=1e-12)


def test_weights_are_used_and_other_keys_said_to_be_unused(path):
    light = chain("CC")
    light["edges"][0] |= {"weight": 0.25, "label": "double"}
    light["nodes"][0]["charge"] = 1
    data = jd.io.read(write_lines(path, light, chain("CC")))
    distances = jd.pairwise(data.graphs, metric=jd.DIDM(1), solver=jd.Exact()).value
    assert distances[0, 1] == pytest.approx((1 - 0.25) / 2)
    assert data.unused == ("edge labels", 'node key "charge"')


def test_a_node_weight_counts_as_copies_in_the_degree_too(path):
    merged = chain("CO")
    merged["nodes"][1]["node_weight"] = 2
    graphs = jd.io.read(write_lines(path, merged, chain("OCO")), "degree").graphs
    assert jd.pairwise(graphs, solver=jd.Exact()).value[0, 1] == pytest.approx(0, abs=1e-12)


def test_an_edge_in_both_directions_is_one_edge(path):
    record = chain("CC")
    record["edges"].append({"source": 1, "target": 0})
    assert jd.io.read(write_lines(path, record)).graphs[0].to_dense().tolist() == [[0, 1], [1, 0]]


def test_files_as_people_save_them(path):
    records = [chain("CN", name="é 1", label="a"), chain("O", label="b")]
    expected = contents(jd.io.read(write_lines(path, *records)))
    lines = [json.dumps(record, ensure_ascii=False) for record in records]
    for text in (
        "\ufeff\r\n" + "\r\n \r\n".join(lines),
        "\n".join(lines).replace("é 1", " e\u0301\u00a01").replace('"N"', '"N "'),
        json.dumps(records, indent=2),
        "\n".join(json.dumps(record, indent=2) for record in records),
    ):
        path.write_bytes(text.encode())
        assert contents(jd.io.read(path)) == expected


def test_graph_labels_may_be_absent_or_mixed(path):
    assert jd.io.read(write_lines(path, chain("C"))).labels is None
    data = jd.io.read(write_lines(path, chain("C", label=1), chain("C"), chain("C", label="x")))
    assert data.labels.tolist() == [1, None, "x"]


def edges(*weights):
    return {"edges": [{"source": 0, "target": 1, "weight": weight} for weight in weights]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (edges(-1), "finite number >= 0"),
        (edges(float("nan")), "finite number >= 0"),
        (edges(10**400), "finite number >= 0"),
        (edges("heavy"), "finite number >= 0"),
        (edges(1, 2), "also listed with weight 1"),
        ({"edges": [{"source": 0, "target": "1"}]}, "not the id of any node"),
        ({"edges": [{"source": 0}]}, 'has no "target"'),
        ({"edges": [[0, 1]]}, "list of objects"),
        ({"links": []}, 'both "edges" and "links"'),
        ({"directed": "false"}, "true or false"),
        ({"graph": {"label": {"a": 1}}}, "the graph's label must be"),
        ({"nodes": []}, "at least one node"),
        ({"nodes": [{"id": 0}, {"id": 0}]}, "node 0 is listed twice"),
        ({"nodes": [{"id": 0, "label": "C"}, {"id": 1}]}, 'node 1 has no "label"'),
        ({"nodes": [{"id": 0}, {"id": 1}]}, "no node labels, unlike other graphs"),
        ({"nodes": [{"label": "C", "node_weight": 0}] * 2}, "node of positive weight"),
        (chain(["C", ["C", 1]]), "of length 2"),
        (chain([["C", 1], ["C", 1]]), "columns of node labels is 2, but 1"),
        (chain(["C", ""]), "needs text or a number"),
        (chain([1, "1"]), "is text here but a number"),
    ],
)
def test_faults_are_named_with_their_line(path, changes, message):
    with pytest.raises(ValueError, match=f"graphs.jsonl, line 2: .*{message}"):
        jd.io.read(write_lines(path, chain("C"), chain("CC") | changes))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"\n", "holds no graphs"),
        (b"\nMy graphs\n", "line 2: not valid JSON"),
        (b'\n{"name": "\xe9"}', "line 2: not UTF-8"),
        (b'{"nodes": [{"id": 0}]}', 'no "edges"'),
        (b"[" * 100_000, "not usable JSON"),
    ],
    ids=["empty", "title", "latin-1", "no edges", "nested"],
)
def test_files_that_are_not_graphs(path, text, message):
    path.write_bytes(text)
    with pytest.raises(ValueError, match=message):
        jd.io.read(path)


def test_incomplete_data_matters_only_if_it_is_used(path):
    record = chain("CN")
    record["nodes"][0]["attributes"] = 1.5
    np.testing.assert_array_equal(
        jd.io.read(write_lines(path, record)).graphs[0].features, np.eye(2)
    )
    with pytest.raises(ValueError, match='node 1 has no "attributes"'):
        jd.io.read(path, "attributes")


def test_features_that_cannot_fit_are_refused(path, monkeypatch):
    write_lines(path, chain([label % 60 for label in range(2000)]))
    monkeypatch.setattr("jaxdidm._memory.host_memory", lambda: 950_000)
    monkeypatch.setattr("jaxdidm.io._files._GROWTH", 1)
    with pytest.raises(ValueError, match="60 feature columns, needs about"):
        jd.io.read(path)


def test_keys_in_another_case_and_numbers_as_text_are_read(path):
    record = chain("CC") | {"edges": [{"Source": 0, "Target": 1, "Weight": "2"}]}
    assert jd.io.read(write_lines(path, record)).graphs[0].to_dense()[0, 1] == 2
