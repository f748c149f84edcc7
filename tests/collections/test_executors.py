import collections
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import jaxdidm as jd
from jaxdidm._cli import main
from jaxdidm._collections.checkpoint import TileFiles
from jaxdidm._collections.tiles import Block
from tests.collections.helpers import (
    SMALL_EXACT,
    SMALL_SINKHORN,
    assert_same_bits,
    molecules,
    points,
    python,
    specks,
)
from tests.io.files import AMINO_ACIDS

GRAPHS = molecules(40)


@pytest.fixture
def sent(monkeypatch):
    """How often this process pickles each block."""
    counts = collections.Counter()

    def state(block):
        counts[block.number] += 1
        return vars(block)

    monkeypatch.setattr(Block, "__getstate__", state, raising=False)
    return counts


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    loopback = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0")
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", **loopback
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_dask_is_sent_each_block_once(client, sent, solved):
    result = jd.pairwise(GRAPHS, executor=client, **SMALL_EXACT)
    assert not solved and len(sent) > 5 and set(sent.values()) == {1}
    assert_same_bits(result, jd.pairwise(GRAPHS, **SMALL_EXACT))
    block = jd.pairwise(GRAPHS[:9], GRAPHS, executor=client.get_executor(), **SMALL_EXACT)
    assert_same_bits(block, jd.pairwise(GRAPHS[:9], GRAPHS, **SMALL_EXACT))


def test_an_error_on_a_dask_worker_reaches_the_caller(client):
    with pytest.raises(ValueError, match="overflow"):
        jd.pairwise(points(0, 1e301), solver=jd.Exact(), executor=client)


def test_the_command_line_on_dask(client, tmp_path, capsys, solved):
    command = ["pairwise", str(AMINO_ACIDS), "--solver", "exact", "--memory", "100kB", "-o"]
    assert main([*command, f"{tmp_path}/far.npy", "--scheduler", client.scheduler.address]) == 0
    assert "(2 workers)" in capsys.readouterr().err and not solved
    assert main([*command, f"{tmp_path}/near.npy"]) == 0
    np.testing.assert_array_equal(np.load(tmp_path / "far.npy"), np.load(tmp_path / "near.npy"))


def test_a_dask_run_that_loses_a_worker(client, tmp_path, monkeypatch):
    workers, write, written = client.run(os.getpid), TileFiles.write, []

    def killing(*arguments):
        written.append(write(*arguments))
        if len(written) == 2:
            held = client.has_what()
            os.kill(workers[max(held, key=lambda worker: len(held[worker]))], signal.SIGKILL)

    monkeypatch.setattr(TileFiles, "write", killing)
    result = jd.pairwise(GRAPHS, executor=client, checkpoint=tmp_path, **SMALL_EXACT)
    assert len(written) > 20 and len(workers.keys() - client.nthreads().keys()) == 1
    assert_same_bits(result, jd.pairwise(GRAPHS, **SMALL_EXACT))


def test_a_process_pool_is_not_sent_the_graphs_with_every_tile(sent, solved):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        jd.pairwise(GRAPHS[:3], executor=pool, **SMALL_EXACT)  # an earlier job, to be replaced
        sent.clear()
        result = jd.pairwise(GRAPHS, executor=pool, **SMALL_EXACT)
    assert not solved and len(sent) > 5 and set(sent.values()) == {1}
    assert_same_bits(result, jd.pairwise(GRAPHS, **SMALL_EXACT))


def test_sinkhorn_keeps_its_precision_on_an_executor(precision):
    with ThreadPoolExecutor(2) as pool:
        result = jd.pairwise(specks(8), executor=pool, **SMALL_SINKHORN)
    assert_same_bits(result, jd.pairwise(specks(8), **SMALL_SINKHORN))


def test_an_address_is_no_executor():
    with pytest.raises(TypeError, match=r"executor must be a dask\.distributed\.Client"):
        jd.pairwise(GRAPHS, executor="a scheduler's address")


def test_tiles_spread_over_all_local_devices():
    script = """
import jax
import jaxdidm as jd
from jaxdidm._solvers.sinkhorn import pool
from tests.collections.helpers import SMALL_SINKHORN, assert_same_bits, specks
solve, used = pool._solve_listed, set()
def recording(*arguments, **options):
    solved = solve(*arguments, **options)
    used.update(solved[0].devices())
    return solved
pool._solve_listed = recording
with jax.default_device(jax.devices()[1]):
    on_one = jd.pairwise(specks(8), **SMALL_SINKHORN)
assert used == {jax.devices()[1]}, used
used.clear()
on_all = jd.pairwise(specks(8), **SMALL_SINKHORN)
assert len(used) == 2, used
assert_same_bits(on_all, on_one)
# A batch that is sharded over the devices, as in data-parallel training.
halves = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "batch"), jax.P("batch"))
batch, first = jax.device_put(jd.stack(specks(8)), halves), specks(8)[0]
for solver in jd.Exact(), jd.Sinkhorn():
    found = jax.jit(jax.vmap(lambda g: jd.distance(g, first, solver=solver)))(batch)
    assert abs(jax.device_get(found) - on_all.value[0]).max() < 0.02
"""
    with python("-c", script, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2") as child:
        errors = child.stderr.read()
        assert child.wait() == 0, errors
