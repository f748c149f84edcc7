"""The comparison's quick mode, and its predictor and peers against other implementations."""

import networkx as nx
import numpy as np
import ot
import pytest
from rdkit import Chem, DataStructs
from rdkit.Chem import rdFingerprintGenerator
from scipy.optimize import linear_sum_assignment
from sklearn.linear_model import Ridge, RidgeCV

import jaxdidm as jd
from experiments import _kernels, _ridge, benchmark_learning, learned_metric
from tests.test_stability_experiments import run, table


@pytest.fixture
def with_molecules(data_folder):
    if not (data_folder / "molecules").is_dir():
        pytest.skip("JAXDIDM_DATA has no folder molecules")
    return data_folder


def test_a_quick_benchmark(tmp_path, with_molecules):
    run(benchmark_learning, tmp_path, with_molecules)
    assert float(table(tmp_path / "gradient.csv")[0]["error"]) < 1e-6


def test_a_quick_comparison(tmp_path, with_molecules):
    run(learned_metric, tmp_path, with_molecules)
    rows = table(tmp_path / "learned_metric.csv")
    assert [row["peer"] for row in rows] == ["Tanimoto", "min-max", "WWL", "WL-OA"]
    for row, sign in zip(rows, (-1, -1, 1, 1), strict=True):
        lead = sign * (float(row["learned"]) - float(row["theirs"]))
        assert float(row["lead"]) == pytest.approx(lead)


def test_the_predictor_is_ridge_regression_with_its_leave_one_out_error():
    random = np.random.default_rng(0)
    x, new, y = random.normal(size=(12, 3)), random.normal(size=(2, 3)), random.normal(size=12)
    fits = _ridge.ridges(x @ x.T, new @ x.T, y)
    for fit, alpha in zip(fits, _ridge.PENALTIES * x.var(axis=0).sum(), strict=True):
        np.testing.assert_allclose(fit.predictions, Ridge(alpha).fit(x, y).predict(new))
        assert fit.error == pytest.approx(-RidgeCV([alpha]).fit(x, y).best_score_)


def test_the_fingerprint_distances_are_rdkits():
    smiles = ["CCCCCCO", "OCCc1ccccc1"]
    generator = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    for counts, make in ((False, generator.GetFingerprint), (True, generator.GetCountFingerprint)):
        expected = DataStructs.TanimotoSimilarity(*(make(Chem.MolFromSmiles(x)) for x in smiles))
        assert list(_kernels.morgan(smiles, counts=counts))[1][0, 1] == pytest.approx(1 - expected)


def test_the_graph_kernels_are_optimal_transport_and_assignment():
    networks = [nx.path_graph(7), nx.lollipop_graph(3, 6)]
    colours = []
    for network in networks:
        nx.set_node_attributes(network, "x", "label")
        hashes = nx.weisfeiler_lehman_subgraph_hashes(network, node_attr="label", iterations=2)
        colours.append(np.array(list(hashes.values())))
    differing = (colours[0][:, None] != colours[1]).sum(axis=2)
    graphs = [jd.Graph.from_edges(list(network.edges)) for network in networks]
    assert list(_kernels.wwl(graphs))[1][0, 1] == pytest.approx(
        2 * ot.emd2([], [], 1.0 * differing)
    )
    kernel = (3 - differing)[linear_sum_assignment(differing)].sum()
    plain, normalised = list(_kernels.wl_oa(graphs))[2:4]
    assert plain[0, 1] == 3 * 7 + 3 * 9 - 2 * kernel
    assert normalised[0, 1] == pytest.approx(1 - kernel / np.sqrt(21 * 27))
