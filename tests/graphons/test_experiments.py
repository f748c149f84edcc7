"""The quick mode of each experiment on graphons."""

import csv

import pytest

from experiments import cut_distance, graphon_convergence, graphon_distance, operator_learning


def run(experiment, output, *tables):
    experiment.main(["--quick", "--output", str(output)])
    (figure,) = output.glob("*.png")
    assert figure.read_bytes().startswith(b"\x89PNG")
    return [list(csv.DictReader((output / name).read_text().splitlines())) for name in tables]


def test_convergence(tmp_path):
    ((divided, undivided),) = run(graphon_convergence, tmp_path, "slopes.csv")
    assert float(divided["dense_in_n"]) == pytest.approx(-0.5, abs=0.1)
    assert float(divided["sparse_in_n_alpha"]) == pytest.approx(-0.5, abs=0.1)
    assert float(undivided["sparse_in_n"]) > 0


def test_distance_to_the_limit(tmp_path):
    rows, (slopes,) = run(graphon_distance, tmp_path, "distances.csv", "slopes.csv")
    assert all(0 < float(row["largest_gap_over_certificate"]) <= 1 for row in rows)
    assert float(slopes["distance"]) == pytest.approx(-0.5, abs=0.25)


def test_cut_distance(tmp_path):
    pair, (small, large, *cliques) = run(cut_distance, tmp_path, "pair.csv", "sequences.csv")
    assert {(row["didm"], row["cut_lower"]) for row in pair} == {("0.0", "0.125")}
    assert all(float(large[name]) < float(small[name]) / 2 for name in ("didm", "cut_upper"))
    assert float(cliques[1]["didm"]) < float(cliques[0]["didm"]) / 2
    assert float(cliques[1]["cut_lower"]) > 0.1


def test_operator_learning(tmp_path, usual_promotion):
    rows, gaps = run(operator_learning, tmp_path, "errors.csv", "filter_form.csv")
    errors = {
        (row["signals"], row["network"]): float(row["nonlinear"])
        for row in rows
        if row["graphs"] == "limit"
    }
    assert errors["one orthant", "spectral"] < 0.2
    assert errors["all orthants", "sign-invariant"] < errors["all orthants", "spectral"] / 2
    assert all(float(row["gap"]) < 0.05 for row in gaps if row["degree"] == "128")
