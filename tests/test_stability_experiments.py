"""The quick mode of each experiment on networks."""

import csv

import pytest

from experiments import (
    certified_training,
    correlation_blocks,
    correlation_datasets,
    edge_flips,
    entropic,
    universality,
)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "new" / "folder"


pytestmark = pytest.mark.usefixtures("usual_promotion")


def run(experiment, output, data_folder=None):
    data = ["--data", str(data_folder)] if data_folder else []
    experiment.main(["--quick", "--output", str(output), *data])
    figures = list(output.glob("*.png"))
    assert figures and all(path.read_bytes().startswith(b"\x89PNG") for path in figures)


def table(path):
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert rows
    return rows


def test_block_models(output):
    run(correlation_blocks, output)
    rows = table(output / "correlations.csv")
    assert {row["graphs"] for row in rows} == {"constant", "community", "normal"}
    assert all(float(row["pearson"]) > 0.9 for row in rows if row["graphs"] == "constant")


def test_data_sets(output, data_folder):
    run(correlation_datasets, output, data_folder)
    assert {row["network"] for row in table(output / "correlations.csv")} == {"GIN", "GraphConv"}
    for row in table(output / "ensembles.csv"):
        assert 0 < float(row["steepest"]) <= float(row["certificate"])
        assert float(row["pearson"]) > 0


def test_entropic(output, data_folder):
    run(entropic, output, data_folder)
    rows = {row["solver"]: row for row in table(output / "entropic.csv")}
    assert all(row["outside_bracket"] == "0" for row in rows.values())
    assert float(rows["rtol"]["max_error_percent"]) <= 1
    assert float(rows["epsilon"]["mean_error_percent"]) > 0


def test_certified_training(output, data_folder):
    run(certified_training, output, data_folder)
    rows = {row.pop("figure"): row for row in table(output / "training.csv")}
    assert all(float(count) == 0 for count in rows["violations"].values())
    assert float(rows["paper_over_certificate"]["untrained"]) >= 10
    assert float(rows["certificate"]["penalty 0.001"]) < float(rows["certificate"]["no penalty"])


def test_edge_flips(output, data_folder):
    run(edge_flips, output, data_folder)
    for row in table(output / "flips.csv"):
        assert row["violations"] == "0"
        assert float(row["certified"]) <= float(row["safe"]) <= float(row["accuracy"])


def test_universality(output, data_folder):
    run(universality, output, data_folder)
    assert float(table(output / "errors.csv")[-1]["test_pearson"]) > 0.8


@pytest.mark.parametrize(
    ("arguments", "message"), [([], "set JAXDIDM_DATA"), (["--data", "."], "no folder MUTAG")]
)
def test_missing_data_is_named(arguments, message, monkeypatch, tmp_path, capsys):
    monkeypatch.delenv("JAXDIDM_DATA", raising=False)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        universality.main(arguments)
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
