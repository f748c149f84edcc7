"""The experiment's quick mode, and the parts that its figures rest on."""

import networkx as nx
import numpy as np

from experiments import _mmd, _set_choices, _set_tests, sets
from tests.test_stability_experiments import run, table


def test_a_quick_run(tmp_path, data_folder):
    run(sets, tmp_path, data_folder)
    gaps = {row["split"]: float(row["gap"]) for row in table(tmp_path / "splits.csv")}
    assert gaps["sets.split"] > max(gaps["random"], gaps["scaffold"])
    assert len(table(tmp_path / "power.csv")) == 8


def test_each_change_keeps_what_it_should_and_the_baselines_see_the_rest():
    random = np.random.default_rng(0)
    real = [_set_tests.small_world(random, 0) for _ in range(8)]
    swapped = [_set_tests.swapped(random, graph, 20).adjacency for graph in real]
    for graph, other in zip(real, swapped, strict=True):
        np.testing.assert_array_equal(other.sum(axis=1), graph.adjacency.sum(axis=1))
        assert _set_tests.rewired(random, graph, 0.5).adjacency.sum() == graph.adjacency.sum()
    found = _mmd.p_values([graph.adjacency for graph in real], swapped, 0)
    assert found["degree EMD"] > 0.5 and max(found["clustering TV"], found["spectrum EMD"]) < 0.01
    clustering = list(nx.clustering(nx.Graph(swapped[0])).values())
    expected = np.histogram(clustering, 100, (0, 1))[0] / len(clustering)
    np.testing.assert_allclose(_mmd.histograms(swapped[0], 30)["clustering"], expected)


def test_the_rarest_scaffolds_are_held_out():
    smiles = ["Cc1ccccc1", "C1CC1O", "Oc1ccccc1", "c1ccccc1"]
    assert _set_choices.scaffold_test(smiles, 1).tolist() == [1]
