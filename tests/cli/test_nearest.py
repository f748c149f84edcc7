import csv
import json
from pathlib import Path

import numpy as np
import pytest

import jaxdidm as jd
from tests.io.files import AMINO_ACIDS, chain, write_lines


def table(text):
    return list(csv.DictReader(text.splitlines()))


def test_neighbours_within_one_set_are_those_of_the_matrix(run):
    data = jd.io.read(AMINO_ACIDS)
    matrix = jd.pairwise(data.graphs, solver=jd.Exact()).value + np.diag(np.full(20, np.inf))
    expected = np.argsort(matrix.round(10), axis=1, kind="stable")[:, :3]
    rows = table(run(f"nearest '{AMINO_ACIDS}' -k 3").out)
    assert [int(row["neighbour_index"]) for row in rows] == expected.ravel().tolist()
    assert [row["rank"] for row in rows] == ["1", "2", "3"] * 20
    for row in rows:
        query, index = int(row["query_index"]), int(row["neighbour_index"])
        assert (row["query"], row["neighbour"]) == (data.names[query], data.names[index])
        assert float(row["distance"]) == pytest.approx(matrix[query, index], abs=1e-14)
    assert len(table(run(f"nearest '{AMINO_ACIDS}'").out)) == 200


def test_queries_from_another_file(run):
    write_lines(Path("queries.jsonl"), chain("CCC", name="=copy é"), chain("N", name="far"))
    result = run("nearest queries.jsonl pair.jsonl --solver exact -o found.csv")
    assert (result.out, result.facts["wrote"]) == ("", "found.csv (4 pairs)")
    rows = table(Path("found.csv").read_text("utf-8-sig"))
    assert [(row["query"], row["neighbour"]) for row in rows[:2]] == [
        ("'=copy é", "path"),
        ("'=copy é", "triangle"),
    ]
    assert [float(row["distance"]) for row in rows[:2]] == pytest.approx([0, 14 / 27])

    run("nearest queries.jsonl pair.jsonl --k 1 -o found.npz")
    with np.load("found.npz", allow_pickle=False) as stored:
        assert stored["indices"].tolist() == [[0], [0]] and stored["format_version"] == 1
        assert stored["other_names"].tolist() == ["path", "triangle"]
        assert json.loads(stored["settings"].item())["k"] == 1


def test_radius(run):
    assert table(run("nearest pair.jsonl --radius 0.5").out) == []
    rows = table(run("nearest pair.jsonl --radius 0.5 --depth 1").out)
    assert [(row["query"], row["rank"]) for row in rows] == [("path", "1"), ("triangle", "1")]
    run("nearest pair.jsonl pair.jsonl --radius 0 -o same.npz")
    with np.load("same.npz") as stored:
        assert stored["queries"].tolist() == stored["indices"].tolist() == [0, 1]


def test_more_neighbours_than_graphs(run):
    result = run("nearest pair.jsonl -k 2")
    assert result.status == 1 and "each query has 1 other graph" in result.err
