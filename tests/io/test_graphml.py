import networkx as nx
import numpy as np
import pytest

import jaxdidm as jd
from tests.io.files import write

NODES = '<node id="a"/><node id="b"/>'
WEIGHT = '<key id="w" for="edge" attr.name="Weight" attr.type="double"><default>2</default></key>'


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_what_networkx_writes(tmp_path, kind):
    graph = kind(name="Zoë", label=3)
    for node, element, x in (("c", "O", 1), ("a", "C", 0.5), ("b", "C", 2), ("alone", "N", 3)):
        graph.add_node(node, label=element, x=x, y=-x)
    graph.add_weighted_edges_from([("a", "b", 1.5), ("b", "a", 2), ("c", "c", 1), ("c", "a", 4)])
    nx.set_edge_attributes(graph, "bond", "label")
    path = tmp_path / "a.graphml"
    nx.write_graphml(graph, path)

    data = jd.io.read(path)
    assert (data.names, data.labels.tolist()) == (["Zoë"], [3])
    assert data.unused == ("edge labels", 'node key "x"', 'node key "y"')
    assert data.graphs[0].features.argmax(axis=1).tolist() == [2, 0, 0, 1]
    np.testing.assert_array_equal(data.graphs[0].to_dense(), nx.to_numpy_array(graph))

    columns = {"node_attributes": ["y", "x"]}
    other = jd.io.read(path, "attributes", columns=columns, edge_features=True).graphs[0]
    assert other.features.tolist() == [[-1, 1], [-0.5, 0.5], [-2, 2], [-3, 3]]
    np.testing.assert_array_equal(other.to_dense(), nx.to_numpy_array(graph))
    np.testing.assert_array_equal(other.edge_features[..., 0], other.to_dense() > 0)


def test_several_graphs_and_a_default(tmp_path):
    first = f'<graph id="G">{NODES}<edge source="a" target="b"/></graph>'
    second = (
        f'<graph id="H">{NODES}<edge source="a" target="b"><data key="w">5</data></edge></graph>'
    )
    text = f"\ufeff<graphml>\r\n{WEIGHT}{first}{second}</graphml>"
    data = jd.io.read(write(tmp_path / "a.graphml", text))
    assert data.names == ["G", "H"]
    assert [graph.to_dense()[1, 0] for graph in data.graphs] == [2, 5]


@pytest.mark.parametrize(
    ("inside", "message"),
    [
        ("\n<node", "not valid XML .*line 2"),
        ("", "graph 1: a graph needs at least one node"),
        (NODES + '<edge source="a" target="z"/>', "not the id of any node"),
        (NODES + '<edge source="a" target="b"><data key="w">-1</data></edge>', "number >= 0"),
        (NODES + '<edge source="a" target="b"><data key="v">1</data></edge>', "no key v"),
        (
            NODES + '<edge source="a" target="b" directed="true"/><edge source="a" target="a"/>',
            "both",
        ),
        ('<node id="a"><graph/></node>', "nested"),
    ],
)
def test_faults_are_named(tmp_path, inside, message):
    text = f"<graphml>{WEIGHT}<graph>{inside}</graph></graphml>"
    with pytest.raises(ValueError, match=message):
        jd.io.read(write(tmp_path / "a.graphml", text))
