import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxdidm as jd
from jaxdidm._cli import _COMMANDS
from tests.io.files import AMINO_ACIDS, chain, write_lines, write_tu

EXPECTED = np.array([[0, 14 / 27], [14 / 27, 0]])


def test_every_format_holds_the_exact_matrix_in_float64(run, precision):
    for name in ("d.npy", "d.NPZ", "d.csv"):
        result = run(f"pairwise pair.jsonl --solver exact --threads 1 -o {name}")
        assert (result.status, result.out) == (0, "")
    assert result.facts["features"] == "labels (1 column)"
    assert result.facts["solver"] == "exact (threads 1)"
    assert result.facts["device"] == "cpu (1 thread, float64)"
    from_csv = np.loadtxt("d.csv", delimiter=",", skiprows=1, usecols=(1, 2))
    with np.load("d.NPZ", allow_pickle=False) as file:
        stored = dict(file)
    for matrix in (np.load("d.npy"), from_csv, *(stored[x] for x in ("value", "lower", "upper"))):
        np.testing.assert_allclose(matrix, EXPECTED, atol=1e-15, rtol=0, strict=True)
    assert stored["converged"].all() and stored["format_version"] == 1
    assert stored["names"].tolist() == stored["other_names"].tolist() == ["path", "triangle"]
    settings = json.loads(stored["settings"].item())
    assert settings["metric"] == dict(
        name="DIDM", depth=2, normalize="nodes", truncate=False, edge_features=False
    )
    assert (settings["features"], settings["encoding"]) == ("labels", [["C"]])
    assert run("pairwise pair.jsonl --solver exact").out == Path("d.csv").read_text()


def test_mutag(run, data_folder):
    run(f"pairwise '{data_folder}/MUTAG' --features degree --depth 2 --solver exact -o exact.npy")
    assert np.load("exact.npy").sum() / 2 == pytest.approx(4870.192874473, abs=1e-8)


@pytest.mark.parametrize(
    ("options", "metric"),
    [
        ("--depth 3 --normalize Degree", jd.DIDM(3, "degree")),
        ("--normalize 0.5 --truncate --memory 20MB", jd.DIDM(2, 0.5, True)),
        ("--metric TreeMover --weight 0.5,2", jd.TreeMover(2, [0.5, 2])),
        ("--laziness 0.25", jd.WL(2, 0.25)),
        ("--metric boker", jd.Boker()),
        ("--metric prokhorov --depth 1", jd.Prokhorov(1)),
    ],
)
def test_options_reach_the_metric(run, options, metric):
    run(f"pairwise '{AMINO_ACIDS}' --features degree --solver exact {options} -o d.npy")
    graphs = jd.io.read(AMINO_ACIDS, "degree").graphs
    expected = jd.pairwise(graphs, metric=metric, solver=jd.Exact()).value
    np.testing.assert_allclose(np.load("d.npy"), expected, atol=1e-12)


def test_a_second_set_with_a_label_of_its_own(run):
    write_lines(Path("other.jsonl"), chain("NNN", name="azide"))
    run("pairwise pair.jsonl other.jsonl --depth 0 --solver exact -o d.npz")
    with np.load("d.npz") as stored:
        np.testing.assert_allclose(stored["value"], np.full((2, 1), 2**0.5), strict=True)
        assert stored["other_names"].tolist() == ["azide"]


def test_sinkhorn_stores_its_bracket_or_says_that_it_does_not(run, precision):
    result = run("pairwise pair.jsonl --rtol 0.02 -o d.npz")
    assert result.facts["solver"].startswith("sinkhorn (rtol 0.02") and "note" not in result.facts
    assert precision in result.facts["device"]
    with np.load("d.npz") as stored:
        assert stored["lower"][0, 1] - 1e-6 <= 14 / 27 <= stored["upper"][0, 1] + 1e-6
        assert stored["converged"].all()
    for output in ("-o d.npy", "-o d.csv", ""):
        assert ".npz" in run(f"pairwise pair.jsonl --rtol 0.02 {output}").facts["note"]


def test_sinkhorn_says_when_it_did_not_converge(run):
    result = run(f"distance '{AMINO_ACIDS}' --graphs 1 17 --max-steps 1 --rtol 1e-5")
    exact = float(run(f"distance '{AMINO_ACIDS}' --graphs 1 17 --solver exact").facts["distance"])
    assert (result.status, result.facts["converged"]) == (0, "no")
    assert float(result.facts["lower"]) < exact < float(result.facts["upper"])
    assert "jaxdidm: warning: 1 pair did not converge" in result.err


def test_csv_names_stay_text(run):
    kept = ["glycine", "a,b", 'a "b"', "é", "12", "marine 1b"]
    marked = ["=1+1", "+x", "-x", "@x", "007", "50-00-0", "1e5", "MARCH1", "true", "'a"]
    write_lines(Path("n.jsonl"), *(chain("C", name=x) for x in [*kept, *marked, "a;=1"]))
    run("pairwise n.jsonl --solver exact -o d.csv")
    with open("d.csv", encoding="utf-8-sig", newline="") as stream:
        header, *rows = csv.reader(stream)
    expected = [*kept, *(f"'{name}" for name in marked), "a;'=1"]
    assert header[1:] == [row[0] for row in rows] == expected


@pytest.mark.parametrize(
    "which", ["", "--graphs 0 1", "--graphs PATH triangle", "pair.jsonl --graphs path 1"]
)
def test_distance(run, which):
    facts = run(f"distance pair.jsonl {which} --solver exact").facts
    assert (facts["first"], facts["second"], facts["converged"]) == ("path", "triangle", "yes")
    for key in ("distance", "lower", "upper"):
        assert float(facts[key]) == pytest.approx(14 / 27, abs=1e-15)


def test_info(run):
    write_tu(Path("tu"), edge_labels="0\n" * 6)
    assert run("info tu").facts == {
        "graphs": "2",
        "nodes": "5 (2 to 3, mean 2.50)",
        "edges": "3 (1 to 2, mean 1.50)",
        "most neighbours": "2",
        "features": "labels (3 columns)",
        "node labels": "1, 6, 53",
        "graph labels": "1 (1), -1 (1)",
        "unused": "node attributes, edge labels",
    }
    assert "edge labels" in run("pairwise tu --solver exact").facts["unused"]
    write_lines(Path("arrows.jsonl"), chain("CCC") | {"directed": True})
    assert run("info arrows.jsonl").facts["edges"].startswith("2 ")
    facts = run("info").facts
    assert (facts["jaxdidm"], facts["numpy"]) == (jd.__version__, np.__version__)
    assert facts["device"]


def test_figures(run):
    run("pairwise pair.jsonl --solver exact -o d.npy --plot heat.svg --map map.PDF")
    assert "triangle" in Path("heat.svg").read_text() and np.load("d.npy").shape == (2, 2)
    assert Path("map.PDF").read_bytes().startswith(b"%PDF")
    assert run("distance pair.jsonl --solver exact --plot pair.svg").facts["drew"] == "pair.svg"
    assert "distance 0.5185" in Path("pair.svg").read_text()


def test_the_docs_name_every_option(run):
    page = (AMINO_ACIDS.parents[1] / "docs" / "reference" / "command-line.md").read_text()
    helped = "".join(run(f"{command} --help").out for command in _COMMANDS)
    flag = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
    assert set(flag.findall(page)) == set(flag.findall(helped))


def test_the_commands_in_the_docs_run(run):
    shutil.copytree(AMINO_ACIDS.parent, "examples")
    page = (AMINO_ACIDS.parents[1] / "docs" / "reference" / "command-line.md").read_text()
    commands = re.findall(r"^\$ jaxdidm (.*)$", page, re.MULTILINE)
    assert {shlex.split(command)[0] for command in commands} == set(_COMMANDS)
    for command in commands:
        assert run(command).status == 0, command
