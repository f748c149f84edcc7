"""Small files of the kinds that people have, each with the graphs that it must give."""

import json
import warnings
from pathlib import Path

import pytest

import jaxdidm as jd

FOLDER = Path(__file__).with_name("inputs")
CASES = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_a_file_gives_its_graphs_or_a_message(name):
    case = CASES[name]
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        try:
            data = jd.io.read(FOLDER / name, **case.get("options", {}))
        except ValueError as error:
            assert case.get("may_refuse") or case.get("must_tell"), error
            assert name in str(error)
            return
    found = {
        "must_tell": any(name in str(warning.message) for warning in told),
        "nodes": [graph.num_nodes for graph in data.graphs],
        "total_weight": [graph.to_dense().sum() / 2 for graph in data.graphs],
        "names": data.names,
        "labels": None if data.labels is None else data.labels.tolist(),
        "feature_columns": data.graphs[0].features.shape[1],
    }
    expected = {key: case[key] for key in found.keys() & case.keys()}
    assert {key: found[key] for key in expected} == expected
