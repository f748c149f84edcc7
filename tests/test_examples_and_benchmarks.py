"""The demo, and the quick mode of the optax examples and the benchmarks. Nothing is timed."""

import csv
import runpy
from pathlib import Path

import numpy as np
import pytest

import jaxdidm as jd
from experiments import (
    _peers,
    _pot_loop,
    _timing,
    barycentre,
    benchmark,
    benchmark_accelerator,
    recover_graph,
)

pytestmark = pytest.mark.usefixtures("usual_promotion")


def run(experiment, output, table, *arguments):
    experiment.main(["--quick", "--output", str(output), *map(str, arguments)])
    return list(csv.DictReader((output / table).read_text().splitlines()))


def test_the_demo(capsys):
    script = Path(__file__).parents[1] / "examples" / "nearest_amino_acids.py"
    runpy.run_path(str(script), run_name="__main__")
    lines = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
    assert ["leucine", "isoleucine"] in lines and ["tyrosine", "phenylalanine"] in lines


def test_a_graph_is_recovered_from_noise(tmp_path):
    rows = run(recover_graph, tmp_path, "recovery.csv")
    assert rows[0]["target"] == "Petersen graph" and rows[0]["best_is_recovered"] == "True"
    assert all(float(row["best_end"]) < float(row["median_start"]) for row in rows)
    assert (tmp_path / "recover_graph.png").stat().st_size


def test_the_barycentre_fits_the_samples_better_than_their_model(tmp_path):
    rows = {row["centre"]: row for row in run(barycentre, tmp_path, "barycentre.csv")}
    fitted = {name: float(row["mean_square_fitted"]) for name, row in rows.items()}
    assert fitted["barycentre of 12 nodes"] < fitted["true model"]
    assert (tmp_path / "barycentre.png").stat().st_size


def test_the_benchmark_runs_and_agrees_with_its_baseline(tmp_path, data_folder):
    rows = run(benchmark, tmp_path, "speed.csv", "--data", data_folder)  # raises if they differ
    assert {row["solver"] for row in rows} == {"exact", "sinkhorn"}
    assert all(row["converged"] == "1.0" for row in rows)


def test_the_peers_are_tuned_to_the_error_of_the_bracket(tmp_path, data_folder):
    rows = run(benchmark_accelerator, tmp_path, "accelerator.csv", "--data", data_folder)
    errors = {row["method"]: float(row["error"]) for row in rows if row["error"]}
    assert {"jaxdidm, Sinkhorn", "ott, plain vmap", "ot.batch"} <= set(errors)
    assert max(errors.values()) <= 0.01
    assert all(row["device"] for row in rows)


def test_the_baselines_compute_the_same_distance():
    g, h = _timing.block_model_pair(8)
    exact = jd.pairwise([g], [h], solver=jd.Exact()).value[0]
    assert _pot_loop.distance(g, h, jd.DIDM()) == pytest.approx(exact[0], abs=1e-9)
    found = _peers.measure(_peers.pot_batch, [(g, h)], _peers.Tuned(200, 500, 0), np.inf)
    np.testing.assert_allclose(found.values, exact, rtol=2e-3)
