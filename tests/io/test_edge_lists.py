import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxdidm as jd
from tests.io.files import contents, write

CLEAN = "graph,source,target,weight,class\nG,a,b,1.5,x\nH,a,b,2,y\nG,b,c,0.25,x\nH,d,,,y\n"


def test_graphs_weights_labels_and_isolated_nodes(tmp_path):
    data = jd.io.read(write(tmp_path / "a.csv", CLEAN))
    assert (data.names, data.labels.tolist(), data.features) == (["G", "H"], ["x", "y"], "degree")
    assert data.graphs[0].to_dense().tolist() == [[0, 1.5, 0], [1.5, 0, 0.25], [0, 0.25, 0]]
    assert data.graphs[1].to_dense().tolist() == [[0, 2, 0], [2, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\n\n,,,,\n"),
        CLEAN.replace("graph,source,target,weight", "Graph ID,FROM,To,Weight"),
        "Edges from source to target, 2024\n\n" + CLEAN,
        CLEAN + "# listed again, from the other end\nG,b,a,1.5,\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    expected = contents(jd.io.read(write(tmp_path / "a.csv", CLEAN)))
    assert contents(jd.io.read(write(tmp_path / "b.csv", text))) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("path.csv", "10,2\n2,1\n"),
        ("path.txt", "# A path\n# FromNodeId\tToNodeId\n10\t2\n2\t1\n"),
        ("path.txt", "1.0e+01 2.0e+00\n2.0e+00 1.0e+00\n"),
        ("path.csv", "source,target\n10,2.0\n2,1.0\n"),
        ("path.csv", "source;target\n1;2\n2;1.000\n"),
        ("path.edges", "% comment\na b\nb c\n"),
    ],
)
def test_one_graph_is_named_after_its_file(tmp_path, name, text):
    data = jd.io.read(write(tmp_path / name, text))
    assert data.names == ["path"]
    assert data.graphs[0].to_dense().tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]


@given(
    edges=st.lists(st.tuples(*[st.integers(0, 11)] * 2, st.floats(0, 1e20)), min_size=1),
    writer=st.sampled_from([nx.write_edgelist, nx.write_weighted_edgelist]),
)
def test_what_networkx_writes(tmp_path, edges, writer):
    graph = nx.Graph()
    graph.add_weighted_edges_from(edges)
    writer(graph, tmp_path / "a.edgelist")
    read = jd.io.read(tmp_path / "a.edgelist", "constant").graphs[0]
    np.testing.assert_array_equal(read.to_dense(), nx.to_numpy_array(graph, sorted(graph)))


def test_directions_and_labels(tmp_path):
    text = "Source,Target,Type,Label,source_label,target_label,km\n"
    path = write(tmp_path / "a.csv", text + "a,b,Directed,road,N,O,3\nb,c,Directed,rail,O,N,4\n")
    assert jd.io.read(path).unused == ("edge labels", 'column "km"')
    data = jd.io.read(path, edge_features=True, columns={"edge_attributes": ["km"]})
    graph = data.graphs[0]
    assert graph.to_dense().tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    assert graph.features.tolist() == [[1, 0], [0, 1], [1, 0]]
    assert graph.edge_features[[0, 1], [1, 2]].tolist() == [[0, 1, 3], [1, 0, 4]]
    assert (data.edge_encoding, data.unused) == ((("rail", "road"),), ())


def test_text_among_numbered_nodes_is_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="line 3: the node 'NA' is not a plain number"):
        jd.io.read(write(tmp_path / "a.csv", "source,target\n1,2\n3,NA\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target,weight\na,b,-1\n", "line 2: the weight -1 is negative"),
        ("source,target,weight\na,b,1\nb,c,\n", "line 3: the weight is missing"),
        ("source,target,weight\na,b,heavy\n", "line 2: the weight 'heavy' is not"),
        ("source,target,weight\na,b,1\nb,a,2\n", "line 3: .* another weight .* line 2"),
        ("source,target,weight\na,b,1\nTotal,,1\n", "line 3: 'Total' has no target"),
        ("source;target;weight\na;b;1.500\nb;c;0,5\n", "line 3: .* write all alike"),
        ("source,target\n,b\n", "line 2: the source is missing"),
        ("graph,source,target\nG,a,b\n,b,c\n", "line 3: the graph's id is missing"),
        ("source,target,class\na,b,x\nb,c,y\n", "line 3: the graph's label is 'y'"),
        ("u,v,source_label,target_label\na,b,C,N\nb,c,O,C\n", "line 3: node 'b' has the label"),
        ("u,v,source_label\na,b,C\n", "line 2: node 'b' has no label"),
        ("gene1,gene2\na,b\n", "found no header"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        jd.io.read(write(tmp_path / "a.csv", text))


def test_slips_in_names_do_not_become_nodes_silently(tmp_path):
    path = tmp_path / "edges.csv"
    path.write_text("source,target\nANN,bob\nann,cy\n")
    with pytest.warns(UserWarning, match="line 3: the nodes 'ann' and 'ANN' differ only in"):
        assert jd.io.read(path).graphs[0].num_nodes == 4
    path.write_text("source,target\nann,bob\n---\n")
    with pytest.raises(ValueError, match="line 3: '---' has no target"):
        jd.io.read(path)
