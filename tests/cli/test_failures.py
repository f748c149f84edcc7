import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.io.files import chain, write_lines


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required"),
        ("matrix", "invalid choice"),
        ("pairwise", "required: PATH"),
        ("pairwise absent.jsonl", "absent.jsonl: No such file"),
        ("pairwise 'a\nb'", "a\\nb: No such file"),
        ("pairwise pair.jsonl --features attributes", "has no node attributes"),
        ("pairwise pair.jsonl --depth -1", "depth must be"),
        ("pairwise pair.jsonl --depth two", "invalid int"),
        ("pairwise pair.jsonl --normalize edges", "normalize must be"),
        ("pairwise pair.jsonl --rtol nan", "rtol must be"),
        ("pairwise pair.jsonl --threads 0", "threads must be"),
        ("pairwise pair.jsonl --memory lots", "--memory must be"),
        ("pairwise pair.jsonl --solver exact --rtol 0.1", "--rtol is an option of the sinkhorn"),
        ("pairwise pair.jsonl -o d.txt", "must end in .npy, .npz, .csv"),
        ("pairwise pair.jsonl -o absent/d.npy", "cannot write absent/d.npy: No such file"),
        ("pairwise pair.jsonl -o pair.jsonl/d.npy", "cannot write"),
        (f"pairwise pair.jsonl -o {'d' * 300}.npy", "cannot write"),
        ("pairwise pair.jsonl --metric wl --truncate", "--truncate is an option of the didm"),
        ("pairwise pair.jsonl --plot d.gif", "must end in .png, .svg, .pdf"),
        ("pairwise pair.jsonl --plot d.png --map d.png", "name the same file"),
        ("pairwise pair.jsonl pair.jsonl --map d.png", "--map needs the distances within one"),
        ("pairwise pair.jsonl --scheduler ''", "--scheduler needs an address"),
        ("nearest pair.jsonl -k 0", "-k must be"),
        ("nearest pair.jsonl --radius -1", "--radius must be"),
        ("nearest pair.jsonl -k 1 --radius 1", "not allowed with"),
        ("nearest pair.jsonl --solver sinkhorn", "invalid choice"),
        ("nearest pair.jsonl -o d.npy", "must end in .csv, .npz"),
        ("distance pair.jsonl pair.jsonl", "holds 4 graphs; choose two with --graphs"),
        ("distance pair.jsonl --graphs 0 2", "has no graph '2'"),
    ],
    ids=lambda text: text[:50],
)
def test_a_mistake_gives_one_line_before_any_work(run, command, message):
    result = run(command)
    assert result.status in (1, 2) and result.out == ""
    assert result.err.count("\n") == 1 and message in result.err
    assert os.listdir() == ["pair.jsonl"]


def test_a_name_that_two_graphs_share(run):
    write_lines(Path("twins.jsonl"), chain("C", name="x"), chain("N", name="x"))
    assert "2 graphs named 'x'" in run("distance twins.jsonl --graphs x 0").err


def test_a_folder_is_no_destination(run):
    Path("d.npy").mkdir()
    assert "not a regular file" in run("pairwise pair.jsonl -o d.npy").err


def test_a_write_protected_file_is_kept(run):
    Path("d.npy").touch(0o444)
    if os.access("d.npy", os.W_OK):
        pytest.skip("this user may write any file")
    assert "Permission denied" in run("pairwise pair.jsonl -o d.npy").err


@pytest.mark.parametrize(
    ("error", "status", "line"),
    [
        (OSError(errno.ENOSPC, "Disk full"), 1, "jaxdidm: error: cannot write d.npy: Disk full"),
        (KeyboardInterrupt(), 130, "jaxdidm: interrupted"),
    ],
)
def test_a_failed_write_leaves_the_old_file(run, monkeypatch, error, status, line):
    def fail(stream, *_, **__):
        stream.write(b"half")
        raise error

    Path("d.npy").write_text("old")
    monkeypatch.setattr(np, "save", fail)
    result = run("pairwise pair.jsonl --solver exact -o d.npy")
    assert (result.status, result.err.splitlines()[-1]) == (status, line)
    assert Path("d.npy").read_text() == "old"
    assert sorted(os.listdir()) == ["d.npy", "pair.jsonl"]


def test_replacing_a_file_keeps_its_mode_and_links_to_it(run):
    Path("real.npy").touch(0o600)
    Path("link.npy").symlink_to("real.npy")
    run("pairwise pair.jsonl --solver exact -o link.npy")
    assert Path("link.npy").is_symlink() and np.load("real.npy").shape == (2, 2)
    assert Path("real.npy").stat().st_mode & 0o777 == 0o600


def test_a_closed_pipe_gives_one_line(run):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        result = subprocess.run(
            [sys.executable, "-m", "jaxdidm", "info", "pair.jsonl"],
            stdout=pipe,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert (result.returncode, result.stderr) == (141, "jaxdidm: the output pipe was closed\n")
