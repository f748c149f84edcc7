import json

import numpy as np
import pytest

import jaxdidm as jd
from jaxdidm._cli import main
from tests.io.files import chain, write_lines
from tests.metrics.helpers import defined
from tests.reference import PlainGraph


@pytest.fixture
def pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_lines(tmp_path / "pair.jsonl", chain("CCOC"), chain("COCCC"))
    return [PlainGraph.of(graph) for graph in jd.io.read(path).graphs]


def pairwise(options):
    try:
        return main(["pairwise", "pair.jsonl", "-o", "d.npz", *options.split()])
    except SystemExit as stop:  # argparse's own refusals
        return stop.code


@pytest.mark.parametrize(
    ("options", "metric"),
    [
        ("--metric tree-mover", jd.TreeMover()),
        ("--metric TreeMover --depth 3 --weight 0.5", jd.TreeMover(3, 0.5)),
        ("--weight 0.5,2", jd.TreeMover(2, (0.5, 2))),
        ("--metric wl", jd.WL()),
        ("--metric WL --depth 1 --laziness 0", jd.WL(1, 0)),
        ("--metric boker --depth 3", jd.Boker(3)),
        ("--metric prokhorov --depth 1", jd.Prokhorov(1)),
    ],
)
def test_the_metric_is_computed_and_recorded(pair, options, metric):
    assert pairwise(f"{options} --solver exact") == 0
    with np.load("d.npz") as file:
        assert file["value"][0, 1] == pytest.approx(defined(*pair, metric), rel=1e-12)
        settings = json.loads(file["settings"].item())["metric"]
    assert getattr(jd, settings.pop("name"))(**settings) == metric


def test_sinkhorn(pair):
    assert pairwise("--metric tree-mover --solver sinkhorn") == 0
    with np.load("d.npz") as file:
        assert file["lower"][0, 1] <= defined(*pair, jd.TreeMover()) <= file["upper"][0, 1]
        assert file["converged"].all()


def test_distance(pair, capsys):
    assert main(["distance", "pair.jsonl", "--metric", "wl", "--solver", "exact"]) == 0
    facts = dict(line.split(": ", 1) for line in capsys.readouterr().out.splitlines())
    assert float(facts["distance"]) == pytest.approx(defined(*pair, jd.WL()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--metric prokhorov --solver sinkhorn", "Prokhorov has no Sinkhorn form"),
        ("--metric wl --weight 2", "--weight is an option of the tree-mover metric"),
        ("--metric boker --normalize degree", "--normalize is an option of the didm metric"),
        ("--metric didm --laziness 0", "--laziness is an option of the wl metric"),
        ("--weight 1,2,3", "weight must be one number, or 2 at depth 2"),
        ("--weight heavy", "expected numbers"),
        ("--laziness 1.5", "laziness must be between 0 and 1"),
        ("--metric gromov", "tree-mover"),
    ],
)
def test_bad_options_name_the_cause(pair, options, message, capsys, tmp_path):
    assert pairwise(options) != 0
    assert message in capsys.readouterr().err
    assert not (tmp_path / "d.npz").exists()
