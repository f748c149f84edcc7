"""A full disk, a scheduler's signal and damaged files, as the system really deals them."""

import io
import os
import signal
import sys
import time
from pathlib import Path

import pytest

from jaxdidm._cli import main
from tests.collections.helpers import python
from tests.io.files import AMINO_ACIDS, chain, write_lines

JOBS = [
    *(f"pairwise {{}} -o d.{ending}" for ending in ("npy", "npz", "csv")),
    "pairwise {} --memory 100kB --checkpoint tiles -o d.npy",
    *(f"pairwise {{}} --plot d.{ending}" for ending in ("png", "svg", "pdf")),
    *(f"nearest {{}} -o d.{ending}" for ending in ("npz", "csv")),
    "compare {0} {0} -o d.json",
    "index {} -o index",
]


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def write_under_a_limit():
    """Runs in a child, since the limit would cut pytest's own files too."""
    import resource

    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    for number, job in enumerate(JOBS):
        os.mkdir(str(number))
        os.chdir(str(number))
        command = [str(AMINO_ACIDS) if word in ("{}", "{0}") else word for word in job.split()]
        sys.stdout, sys.stderr = io.StringIO(), io.StringIO()
        try:
            assert main(command) == 0, (job, sys.stderr.getvalue())
            before = files()
            limit = max(map(len, before.values())) - 3
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))
            assert main(command) == 1, job
            assert "cannot write" in sys.stderr.getvalue().splitlines()[-1], job
            assert files() == before, job
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
            sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        os.chdir("..")


def test_every_writer_reports_a_cut_file_and_leaves_the_old_one(run):
    pytest.importorskip("resource")
    pytest.importorskip("matplotlib")
    with python("-c", f"import {__name__} as m; m.write_under_a_limit()") as child:
        assert (child.stderr.read(), child.wait()) == ("", 0)


def test_sigterm_leaves_no_tiles_beside_the_output(run):
    code = (
        "import jaxdidm as jd; from tests.collections.helpers import molecules;"
        "jd.pairwise(molecules(3000), solver=jd.Exact(), memory_budget='300kB', out='d.npy')"
    )
    with python("-c", code) as child:
        while child.poll() is None and not any(Path().rglob("*.tile")):
            time.sleep(0.05)
        child.terminate()
        assert child.wait() == -signal.SIGTERM
    assert os.listdir() == ["pair.jsonl"]


def test_a_cut_numba_cache_is_compiled_again(tmp_path, monkeypatch):
    from jaxdidm._compiled import kernel

    def double(x):
        return 2 * x

    monkeypatch.setattr("numba.core.config.CACHE_DIR", str(tmp_path))
    for ending in ("nbi", "nbc"):
        assert kernel(double)(2) == 4
        (path,) = tmp_path.rglob(f"*.{ending}")
        path.write_bytes(path.read_bytes()[:40])
        assert kernel(double)(2) == 4
        again = kernel(double)
        assert again(2) == 4 and sum(again.stats.cache_hits.values()) == 1


def test_a_deeply_nested_manifest_is_refused(run):
    job = "pairwise pair.jsonl --checkpoint tiles"
    assert run(job).status == 0
    Path("tiles/manifest.json").write_text("[" * 200_000)
    result = run(job)
    assert result.status == 1 and "manifest.json" in result.err.splitlines()[-1]


@pytest.mark.parametrize("command", ["pairwise", "nearest"])
def test_standard_output_is_utf8_whatever_the_locale(run, monkeypatch, command):
    write_lines(Path("a.jsonl"), chain("CC", name="\u03b1-helix"), chain("C", name="\u6c34"))
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main([command, "a.jsonl"]) == 0
    stream.flush()
    assert "\u6c34" in stream.buffer.getvalue().decode()
