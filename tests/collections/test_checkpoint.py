import errno
import json
import os
import shutil
import signal
import threading
import tracemalloc
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdidm as jd
from jaxdidm._collections.tiles import Recipe
from tests.collections.helpers import (
    SMALL_EXACT,
    SMALL_SINKHORN,
    assert_same_bits,
    molecules,
    points,
    python,
    specks,
)

GRAPHS = molecules(30)
JOBS = {
    "exact": ([GRAPHS], SMALL_EXACT),
    "exact-block": ([GRAPHS[:11], GRAPHS], SMALL_EXACT),
    "sinkhorn": ([specks(8)], SMALL_SINKHORN),
}


def tiles_in(folder):
    return sorted(folder.rglob("*.tile"))


@pytest.mark.parametrize("job", JOBS)
def test_a_rerun_solves_only_the_missing_and_damaged_tiles(job, tmp_path, solved):
    sides, options = JOBS[job]
    expected = jd.pairwise(*sides, **options)
    assert_same_bits(jd.pairwise(*sides, checkpoint=tmp_path, **options), expected)
    missing, empty, cut, flipped, swapped, intact, *_ = tiles_in(tmp_path)
    missing.unlink()
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-1])
    flipped.write_bytes(bytes([flipped.read_bytes()[0] ^ 1]) + flipped.read_bytes()[1:])
    shutil.copy(intact, swapped)
    for left in (5, 0):
        solved.clear()
        assert_same_bits(jd.pairwise(*sides, checkpoint=str(tmp_path), **options), expected)
        assert len(solved) == left


def test_sigkill_in_the_middle_of_a_write(tmp_path, solved):
    script = f"""
import os, pathlib, signal
import jaxdidm as jd
from tests.collections.helpers import SMALL_EXACT, molecules
write, written = pathlib.Path.write_bytes, []
def dying(path, data):
    written.append(path)
    if len(written) == 8:
        write(path, data[:20])
        os.kill(os.getpid(), signal.SIGKILL)
    write(path, data)
pathlib.Path.write_bytes = dying
jd.pairwise(molecules(30), checkpoint={str(tmp_path)!r}, **SMALL_EXACT)
"""
    with python("-c", script) as child:
        assert child.wait() == -signal.SIGKILL, child.stderr.read()
    assert len(tiles_in(tmp_path)) == 7
    resumed = jd.pairwise(GRAPHS, checkpoint=tmp_path, **SMALL_EXACT)
    assert len(solved) == len(tiles_in(tmp_path)) - 7 > 0
    assert_same_bits(resumed, jd.pairwise(GRAPHS, **SMALL_EXACT))


def test_ctrl_c_does_not_wait_for_a_tile(tmp_path, monkeypatch, interruptible):
    solve, released, returned = Recipe.solve, threading.Event(), []

    def stuck(recipe, tile, workers):
        if (tile.rows.number, tile.columns.number) == (1, 2):
            os.kill(os.getpid(), signal.SIGINT)
            released.wait(60)
            returned.append(tile)
        return solve(recipe, tile, workers)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Recipe, "solve", stuck)
        jd.pairwise(GRAPHS, checkpoint=tmp_path, solver=jd.Exact(threads=1), memory_budget="200kB")
    assert not returned and tiles_in(tmp_path) and not list(tmp_path.rglob("*.tmp"))
    released.set()
    resumed = jd.pairwise(GRAPHS, checkpoint=tmp_path, **SMALL_EXACT)
    assert_same_bits(resumed, jd.pairwise(GRAPHS, **SMALL_EXACT))


def test_a_disk_that_fills_up_leaves_the_checkpoint_usable(tmp_path, monkeypatch, solved):
    write = Path.write_bytes

    def filling(path, data):
        if len(tiles_in(tmp_path)) == 6:
            write(path, data[:20])
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, data)

    with monkeypatch.context() as patch, pytest.raises(OSError) as caught:
        patch.setattr(Path, "write_bytes", filling)
        jd.pairwise(GRAPHS, checkpoint=tmp_path, **SMALL_EXACT)
    assert caught.value.errno == errno.ENOSPC
    assert f"cannot write the checkpoint {tmp_path}: No space left" in str(caught.value)
    assert len(tiles_in(tmp_path)) == 6 and not list(tmp_path.rglob("*.tmp"))
    resumed = jd.pairwise(GRAPHS, checkpoint=tmp_path, **SMALL_EXACT)
    assert_same_bits(resumed, jd.pairwise(GRAPHS, **SMALL_EXACT))


@pytest.mark.parametrize(
    ("free", "places"),
    [(3000, ["checkpoint"]), (7000, ["out"]), (9000, ["out"]), (9000, ["checkpoint", "out"])],
)
def test_a_disk_without_room_is_refused_first(free, places, tmp_path, monkeypatch, solved):
    usage = shutil.disk_usage(tmp_path)._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    paths = {"checkpoint": tmp_path / "tiles", "out": tmp_path / "d.npy"}
    with pytest.raises(OSError, match=r"needs [\d.]+ KiB of disk space"):
        jd.pairwise(GRAPHS, **{place: paths[place] for place in places}, **SMALL_EXACT)
    assert not solved and not paths["out"].exists()


def heavier(graph):
    return graph.replace(node_weights=np.arange(graph.num_nodes) + 1)


def manhattan(scale):
    return jd.DIDM(cost=lambda x, y: scale * jnp.abs(x - y).sum())


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"graphs": GRAPHS[:3]}, "other graphs"),
        ({}, {"graphs": GRAPHS[3::-1]}, "other graphs"),
        ({}, {"graphs": [heavier(GRAPHS[0]), *GRAPHS[1:4]]}, "other graphs"),
        ({}, {"graphs": [g.replace(features=2 * g.features) for g in GRAPHS[:4]]}, "other graphs"),
        ({}, {"others": GRAPHS[:4]}, "other graphs in its columns"),
        ({}, {"metric": jd.DIDM(3)}, "depth 2, not 3"),
        ({}, {"metric": jd.DIDM(normalize=1)}, "normalize nodes, not 1.0"),
        ({}, {"metric": jd.DIDM(level_weights=[1, 2])}, r"level_weights None, not \[1.0, 2.0\]"),
        ({}, {"metric": jd.WL()}, "metric DIDM, not WL"),
        ({}, {"solver": jd.Sinkhorn()}, "solver Exact, not Sinkhorn"),
        ({}, {"memory_budget": 10**6}, "memory_budget 1073741824, not 1000000"),
        ({"metric": manhattan(1)}, {"metric": manhattan(2)}, "another cost function"),
    ],
)
def test_another_job_is_refused_and_harms_nothing(first, second, message, tmp_path, solved):
    job = {"graphs": GRAPHS[:4], "solver": jd.Exact(), "checkpoint": tmp_path} | first
    expected = jd.pairwise(**job)
    with pytest.raises(ValueError, match=f"was made with {message}"):
        jd.pairwise(**job | second)
    assert_same_bits(jd.pairwise(**job), expected)
    assert len(solved) == 1


def test_edge_features_and_precision_belong_to_the_job(tmp_path):
    def bonded(kind):
        return [jd.Graph.from_edges([(0, 1)], edge_features=[x]) for x in (0, kind)]

    job = {
        "metric": jd.DIDM(edge_features=True),
        "solver": jd.Exact(),
        "checkpoint": tmp_path / "a",
    }
    jd.pairwise(bonded(1), **job)
    with pytest.raises(ValueError, match="other graphs"):
        jd.pairwise(bonded(2), **job)
    jd.pairwise(points(0), solver=jd.Sinkhorn(), checkpoint=tmp_path / "b")
    with jax.enable_x64(True), pytest.raises(ValueError, match="precision float32, not float64"):
        jd.pairwise(points(0), solver=jd.Sinkhorn(), checkpoint=tmp_path / "b")


def test_what_changes_no_result_may_differ(tmp_path, solved):
    jd.pairwise(GRAPHS[:4], metric=manhattan(1), solver=jd.Exact(threads=1), checkpoint=tmp_path)
    stacked, solver = jd.stack(GRAPHS[:4]), jd.Exact(threads=5)
    jd.pairwise(stacked, metric=manhattan(1), solver=solver, checkpoint=tmp_path)
    assert len(solved) == 1


def test_a_foreign_damaged_or_newer_manifest(tmp_path, solved):
    def run(graphs=GRAPHS[:4]):
        return jd.pairwise(graphs, solver=jd.Exact(), checkpoint=tmp_path)

    run()
    path = tmp_path / "manifest.json"
    manifest = json.loads(path.read_text())
    assert manifest["format_version"] == 1
    for content, message in [
        (b'{"format_ver', "is not the manifest"),
        (b"\xff\xfe\x00", "is not the manifest"),
        (b"[]", "is not the manifest"),
        (b'{"name": "a web app"}', "is not the manifest"),
        (json.dumps(manifest | {"format_version": 2}).encode(), "format version 2"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            run()
        assert path.read_bytes() == content
    path.unlink()
    run()
    assert len(solved) == 1
    path.unlink()
    assert_same_bits(run(GRAPHS[4:8]), jd.pairwise(GRAPHS[4:8], solver=jd.Exact()))


def test_places_that_cannot_be_used(tmp_path, solved):
    (tmp_path / "file").touch()
    for place, error, message in [
        ({"checkpoint": tmp_path / "file"}, OSError, "cannot write the checkpoint"),
        ({"checkpoint": ""}, ValueError, "must name a folder"),
        ({"out": tmp_path / "d.csv"}, ValueError, "must end in .npy"),
        ({"out": tmp_path / "absent" / "d.npy"}, FileNotFoundError, "cannot write"),
    ]:
        with pytest.raises(error, match=message):
            jd.pairwise(GRAPHS, **place)
    assert not solved


@pytest.mark.parametrize("job", JOBS)
def test_a_mapped_result_has_the_same_bits(job, tmp_path):
    sides, options = JOBS[job]
    result = jd.pairwise(*sides, out=tmp_path / "d.npy", **options)
    assert_same_bits(result, jd.pairwise(*sides, **options))
    assert isinstance(result.value, np.memmap) and not result.value.flags.writeable
    assert np.shares_memory(np.asarray(result), result.value)
    np.testing.assert_array_equal(np.load(tmp_path / "d.npy"), result.value)
    beside = ["d.converged.npy", "d.lower.npy", "d.upper.npy"] * (job == "sinkhorn")
    assert sorted(os.listdir(tmp_path)) == sorted(["d.npy", *beside])


def test_a_result_larger_than_memory(tmp_path, machine_of):
    values = np.random.default_rng(0).random(1000)
    graphs, options = points(*values), {"metric": jd.DIDM(0), "memory_budget": "2MB"}
    jd.pairwise(graphs[:2], solver=jd.Exact(), **options)
    machine_of(4 * 10**6)
    with pytest.raises(ValueError, match=r"1,000 x 1,000 matrix needs about 7.629 MiB.*out="):
        jd.pairwise(graphs, solver=jd.Exact(), **options)
    tracemalloc.start()
    try:
        result = jd.pairwise(graphs, solver=jd.Exact(), checkpoint=tmp_path, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * 10**6 and Path(result.value.filename).name == "distances.npy"
    np.testing.assert_allclose(result.value, abs(values[:, None] - values), atol=1e-15)


def test_a_failed_result_leaves_the_old_file_and_the_tiles(tmp_path, monkeypatch, solved):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    job = {"checkpoint": tmp_path / "tiles", **SMALL_EXACT}
    expected, out = jd.pairwise(GRAPHS, **job), tmp_path / "d.npy"
    out.write_text("old")
    solved.clear()
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"cannot write .*d\.npy: No"):
        patch.setattr(os, "fsync", full)
        jd.pairwise(GRAPHS, out=out, **job)
    assert out.read_text() == "old" and sorted(os.listdir(tmp_path)) == ["d.npy", "tiles"]
    assert_same_bits(jd.pairwise(GRAPHS, out=out, **job), expected)
    assert not solved
