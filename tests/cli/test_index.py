import os
from pathlib import Path

import pytest

from jaxdidm._cli import pieces
from tests.io.files import DRUGS

pytest.importorskip("rdkit")


@pytest.mark.parametrize("threads", [1, 2])
def test_an_index_read_in_pieces_answers_as_its_file_does(run, monkeypatch, threads):
    monkeypatch.setattr(pieces, "_MOLECULES_PER_PIECE", 7)
    options = "--normalize 4 --edge-features"
    assert run(f"index '{DRUGS}' -o drugs --threads {threads} {options}").status == 0
    Path("new.smi").write_text("CC[Se]C selenide\nc1ccccc1O phenol\n")
    for query in ("new.smi", "--smiles CCO --smiles '[Pt]'", ""):
        found = run(f"nearest {query} drugs -k 3")
        expected = run(f"nearest {query} '{DRUGS}' -k 3 {options}")
        rows = [[line.rsplit(",", 3) for line in x.out.splitlines()[1:]] for x in (found, expected)]
        assert rows[0] and [x[::3] for x in rows[0]] == [x[::3] for x in rows[1]]
        assert [float(x[1]) for x in rows[0]] == pytest.approx([float(x[1]) for x in rows[1]])


def test_additions_are_read_as_the_index_was(run):
    Path("a.smi").write_text("CC\nCCC\n")
    Path("b.smi").write_text("C1C\nOOOO\n")
    run("index a.smi -o set --features degree --depth 1")
    assert "line 1" in run("index b.smi -o set --add").err
    assert run("index b.smi -o set --add --skip-invalid").facts["wrote"] == (
        "set (3 graphs, 1 of them new)"
    )
    assert run("nearest --smiles CCCC set -k 1").out.splitlines()[1].startswith("CCCC,1,3,0")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("nearest pair.jsonl set --depth 3", "another metric"),
        ("nearest --smiles C1C set", "does not parse"),
        ("nearest --smiles CC pair.jsonl set", "give one path"),
        ("pairwise set", "is an index"),
        ("index pair.jsonl -o .", "holds other files"),
        ("index pair.jsonl -o new --add", "new"),
        ("index absent.smi -o new", "absent.smi"),
    ],
)
def test_mistakes(run, command, message):
    run("index pair.jsonl -o set")
    result = run(command)
    assert result.status == 1 and message in result.err.splitlines()[-1]
    assert sorted(os.listdir()) == ["pair.jsonl", "set"]
