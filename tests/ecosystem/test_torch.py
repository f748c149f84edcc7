import shutil

import networkx as nx
import numpy as np
import pytest

import jaxdidm as jd

torch = pytest.importorskip("torch")
pyg = pytest.importorskip("torch_geometric")
Data, Batch = pyg.data.Data, pyg.data.Batch

EXACT = jd.Exact()
EDGE = torch.tensor([[0, 1], [1, 0]])


def test_the_verbs_take_data_and_batches(precision):
    path, triangle = map(pyg.utils.from_networkx, (nx.path_graph(3), nx.complete_graph(3)))
    assert jd.distance(path, triangle, solver=EXACT) == pytest.approx(14 / 27)
    batch = Batch.from_data_list([path, triangle])
    assert jd.pairwise(batch, solver=EXACT).value[0, 1] == pytest.approx(14 / 27)
    assert jd.nearest([triangle], batch, k=2).indices.tolist() == [[1, 0]]
    with pytest.raises(ValueError, match="batch of 2"):
        jd.distance(batch, path)


def test_mutag_as_pytorch_geometric_loads_it(data_folder, tmp_path):
    shutil.copytree(data_folder / "MUTAG", tmp_path / "MUTAG" / "raw")
    theirs = pyg.datasets.TUDataset(tmp_path, "MUTAG")  # with raw files there, it fetches nothing
    with pytest.warns(UserWarning, match="'edge_attr' is unused"):
        distances = jd.pairwise(theirs, solver=EXACT).value
    assert np.triu(distances).sum() == pytest.approx(5797.975672887, abs=1e-8)
    metric = jd.DIDM(edge_features=True)
    ours = jd.io.read(data_folder / "MUTAG", edge_features=True).graphs
    np.testing.assert_allclose(
        jd.pairwise(theirs[:12], metric=metric, solver=EXACT),
        jd.pairwise(ours[:12], metric=metric, solver=EXACT),
        atol=1e-12,
    )


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
def test_weights_directions_and_isolated_nodes_agree_with_networkx(kind):
    graph = nx.empty_graph(4, kind)
    graph.add_weighted_edges_from([(0, 1, 0.5), (2, 1, 2.0), (0, 0, 1.0), (0, 2, 3.0)])
    converted = jd.io.from_pyg(pyg.utils.from_networkx(graph))
    np.testing.assert_array_equal(converted.to_dense(), nx.to_numpy_array(graph))


def test_tensors_of_any_kind():
    x = torch.tensor([[1.5], [2.0]])
    for features in (x.bfloat16(), x.clone().requires_grad_(), x.to_sparse(), x[:, 0]):
        data = Data(x=features, edge_index=EDGE.repeat(1, 2), y=torch.tensor([1]), smiles="CC")
        graph = jd.io.from_pyg(data)
        assert graph.features.tolist() == [[1.5], [2]]
        assert graph.to_dense().tolist() == [[0, 1], [1, 0]]
    assert jd.io.from_pyg(Data(x=x)).to_dense().tolist() == [[0, 0], [0, 0]]


def test_other_data_is_chosen_in_the_converter():
    data = Data(
        z=torch.tensor([8, 6]), pos=torch.eye(2), edge_index=EDGE, edge_attr=torch.full((2, 1), 3.0)
    )
    with pytest.raises(ValueError, match=r"'pos'.*jaxdidm\.io\.from_pyg"):
        jd.distance(data, data)
    graph = jd.io.from_pyg(data, ["z", "pos"], categories={"z": [6, 8]}, edge_weights="edge_attr")
    assert graph.features.tolist() == [[0, 1, 1, 0], [1, 0, 0, 1]]
    assert graph.to_dense().tolist() == [[0, 3], [3, 0]]


def test_faults_are_named():
    for data, message in (
        (Data(x=torch.ones(1), edge_index=EDGE), "names node 1, but the graph has 1"),
        (Data(x=torch.ones(3), edge_index=torch.zeros(3, 2).long()), r"shape \[2, E\]"),
        (Data(x=torch.ones(2), edge_index=EDGE, edge_weight=-torch.ones(2)), "not negative"),
        (Data(x=torch.ones(2), edge_index=EDGE, edge_weight=torch.ones(3)), "2 edges but 3 rows"),
        (Data(x=torch.ones(2), adj_t=torch.eye(2).to_sparse()), "outside edge_index"),
        (pyg.data.HeteroData(), "HeteroData"),
    ):
        with pytest.raises(ValueError, match=message):
            jd.io.from_pyg(data)


def paths_batched():
    def path(size):
        return Data(torch.ones(size, 1), pyg.utils.from_networkx(nx.path_graph(size)).edge_index)

    return Batch.from_data_list([path(3), path(4)])


def assert_read_as(batch, adjacencies):
    graphs = [jd.Graph.from_dense(adjacency) for adjacency in adjacencies]
    np.testing.assert_array_equal(jd.stack(batch).to_dense(), jd.stack(graphs).to_dense())
    distance = jd.pairwise(batch, solver=EXACT).value[0, 1]
    assert distance == pytest.approx(jd.distance(*graphs, solver=EXACT))


def test_edge_weights_set_after_batching_are_read():
    batch = paths_batched()
    batch.edge_weight = batch.edge_index.sum(dim=0).float()
    above = np.diag([1.0, 3], 1), np.diag([7.0, 9, 11], 1)
    assert_read_as(batch, [half + half.T for half in above])


def test_edges_dropped_after_batching_stay_dropped():
    batch = paths_batched()
    batch.edge_index = batch.edge_index[:, batch.edge_index.min(dim=0).values % 4 != 0]
    above = np.diag([0.0, 1], 1), np.diag([1.0, 0, 1], 1)
    assert_read_as(batch, [half + half.T for half in above])
