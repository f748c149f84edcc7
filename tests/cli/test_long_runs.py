import os
import signal
import socket
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from jaxdidm import _memory
from jaxdidm._cli import cluster
from tests.collections.helpers import python
from tests.io.files import AMINO_ACIDS, chain, write_lines

JOB = f"pairwise '{AMINO_ACIDS}' --solver exact --memory 100kB"


def test_a_checkpoint_says_how_much_is_done(run):
    assert run(f"{JOB} --checkpoint tiles -o first.npy").facts["checkpoint"].startswith("tiles (0 ")
    tiles = list(Path("tiles").rglob("*.tile"))
    tiles[0].unlink()
    done = run(f"{JOB} --checkpoint tiles -o second.npy").facts["checkpoint"]
    assert done == f"tiles ({len(tiles) - 1} of {len(tiles)} tiles done)"
    assert Path("first.npy").read_bytes() == Path("second.npy").read_bytes()
    refused = run(f"{JOB} --checkpoint tiles --depth 3")
    assert refused.status == 1 and "made with depth 2, not 3" in refused.err.splitlines()[-1]


def test_a_matrix_larger_than_memory_needs_a_npy_file(run, monkeypatch):
    sizes = np.arange(200) % 4 + 1
    write_lines(Path("many.jsonl"), *(chain("C" * size) for size in sizes))
    job = "pairwise many.jsonl --solver exact --memory 70kB -o"
    run(f"{job} in_memory.npz")
    monkeypatch.setattr(_memory, "host_memory", lambda: 300_000)
    assert "312.5 KiB of memory" in run(f"{job} refused.npz").err
    assert run(f"{job} d.npy").facts["wrote"] == "d.npy (200 x 200)"
    with np.load("in_memory.npz") as expected:
        np.testing.assert_array_equal(np.load("d.npy"), expected["value"], strict=True)
    assert sorted(os.listdir()) == ["d.npy", "in_memory.npz", "many.jsonl", "pair.jsonl"]


def test_ctrl_c_ends_the_process_and_keeps_the_tiles(run, interruptible):
    rng = np.random.default_rng(0)
    write_lines(
        Path("many.jsonl"), *(chain(rng.choice(list("CNO"), 30).tolist()) for _ in range(600))
    )
    command = "pairwise many.jsonl --solver exact --memory 5MB --checkpoint tiles -o d.npy"
    with python("-m", "jaxdidm", *command.split()) as child:
        while child.poll() is None and not any(Path("tiles").rglob("*.tile")):
            time.sleep(0.05)
        child.send_signal(signal.SIGINT)
        assert child.stderr.read().splitlines()[-1] == "jaxdidm: interrupted"
        assert child.wait() == 130
    assert not Path("d.npy").exists() and not any(Path().rglob("*.tmp"))


def test_a_scheduler_that_does_not_answer(run, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = run(f"pairwise pair.jsonl --scheduler tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert result.status == 1 and result.err.count("\n") == 1
    assert "cannot reach a Dask scheduler at tcp://127.0.0.1" in result.err


@pytest.mark.parametrize(
    ("module", "option", "advice"),
    [
        ("distributed", "--scheduler unused", "dask[distributed]"),
        ("matplotlib", "--plot d.png", "matplotlib"),
    ],
)
def test_a_missing_extra_says_how_to_install_it(run, monkeypatch, module, option, advice):
    monkeypatch.setitem(sys.modules, module, None)
    result = run(f"pairwise pair.jsonl {option}")
    assert result.status == 1 and result.err.count("\n") == 1
    assert f"pip install '{advice}'" in result.err
