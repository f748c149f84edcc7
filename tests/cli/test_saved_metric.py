"""`--metric FILE` gives what the metric gives in Python."""

import json
from pathlib import Path

import numpy as np
import pytest

import jaxdidm as jd
from jaxdidm._metrics.learned_cost import LearnedCost
from tests.io.files import chain, write_lines

pytest.importorskip("rdkit")


def test_every_command_reads_as_the_metric_needs(run):
    Path("few.smi").write_text("CCO\nCC=O\nc1ccccc1N\nCC[NH3+]\n")
    data = jd.io.read("few.smi", "chemistry", edge_features=True)
    cost = LearnedCost(np.linspace(0.1, 1, 25), data.feature_names)
    metric = jd.DIDM(2, 2, True, cost=cost, level_weights=[0.5, 1, 2], edge_features=True)
    jd.save_metric(metric, "m.json")
    expected = jd.pairwise(data, metric=metric).value

    result = run("pairwise few.smi --metric m.json -o d.npz --checkpoint tiles")
    assert "learned on 25 columns" in result.facts["metric"]
    with np.load("d.npz") as stored:
        np.testing.assert_allclose(stored["value"], expected)
        assert json.loads(stored["settings"].item())["metric"]["cost"]["names"][0] == "C"
    found = run("distance few.smi --graphs 0 2 --metric m.json").facts["distance"]
    assert float(found) == pytest.approx(expected[0, 2])
    assert run("compare few.smi few.smi --metric m.json -o c.json").status == 0
    assert run("index few.smi -o set --metric m.json").status == 0
    for searched in ("set", "set --metric m.json", "few.smi --metric m.json"):
        rows = run(f"nearest --smiles CCO {searched} -k 4").out.splitlines()[1:]
        assert [float(row.split(",")[3]) for row in rows] == pytest.approx(sorted(expected[0]))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("pairwise cn.jsonl --metric m.json", "'label O' in feature column 1"),
        ("index cn.jsonl -o set --metric m.json", "'label O' in feature column 1"),
        ("pairwise pair.jsonl --metric m.json", "learned on 2 feature columns"),
        ("pairwise pair.jsonl --metric m.json --depth 1", "leave out --depth"),
        ("pairwise pair.jsonl --metric absent.json", "absent.json: No such file"),
    ],
)
def test_mistakes(run, command, message):
    jd.save_metric(jd.DIDM(cost=LearnedCost([1, 2], ["label C", "label O"])), "m.json")
    write_lines(Path("cn.jsonl"), chain("CCN"), chain("CN"))
    result = run(command)
    assert result.status == 1 and message in result.err.splitlines()[-1]
