import shlex
from types import SimpleNamespace

import pytest

from jaxdidm._cli import main
from tests.io.files import chain, write_lines


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder where pair.jsonl holds a path and a triangle, 14/27 apart."""
    triangle = chain("CCC", name="triangle")
    triangle["edges"].append({"source": 2, "target": 0})
    write_lines(tmp_path / "pair.jsonl", chain("CCC", name="path"), triangle)
    monkeypatch.chdir(tmp_path)

    def run(command):
        status = main(shlex.split(command))
        out, err = capsys.readouterr()
        facts = dict(line.partition(": ")[::2] for line in (err + out).splitlines())
        return SimpleNamespace(status=status, out=out, err=err, facts=facts)

    return run
