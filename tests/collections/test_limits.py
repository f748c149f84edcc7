import dataclasses
import tracemalloc

import numpy as np
import pytest

import jaxdidm as jd
from jaxdidm import _memory
from tests.collections.helpers import points

SIZE = 50_000
CALLS = {
    "distance": lambda g, solver: jd.distance(g, g, solver=solver),
    "pairwise": lambda g, solver: jd.pairwise([g, g], solver=solver, memory_budget="1000TB"),
    "nearest": lambda g, _: jd.nearest([g], [g], k=1),
}


@pytest.fixture(autouse=True)
def little_is_allocated(machine_of):
    machine_of(16 * 2**30)
    jd.pairwise(points(0, 1), solver=jd.Exact())
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**28


def test_a_dense_graph_of_50_000_nodes_is_refused_before_it_is_copied():
    with pytest.raises(ValueError, match=r"needs about [\d.]+ GiB of memory, .* has 16 GiB"):
        jd.Graph.from_dense(np.broadcast_to(True, (SIZE, SIZE)))


@pytest.mark.parametrize("call", CALLS)
def test_a_dense_pair_with_too_many_edges(call, solver):
    size = 15_000  # it stands for a graph that was built, without taking its memory
    graph = dataclasses.replace(
        jd.Graph.from_dense([[1]]),
        _features=np.ones((size, 1)),
        _node_weights=np.ones(size),
        _edge_weights=np.broadcast_to(True, (size, size)),
    )
    with pytest.raises(ValueError, match=r"needs about [\d.]+ GiB of memory"):
        CALLS[call](graph, solver)


@pytest.mark.parametrize("call", CALLS)
def test_a_sparse_pair_with_too_many_colours(call, solver):
    path = np.arange(SIZE - 1)[:, None] + np.array([0, 1])
    with pytest.raises(ValueError, match=r"needs about [\d.]+ GiB of memory"):
        CALLS[call](jd.Graph.from_edges(path, np.arange(SIZE)), solver)


def test_a_large_pair_with_few_colours_is_solved():
    cycle = (np.arange(SIZE)[:, None] + np.array([0, 1])) % SIZE
    graphs = [jd.Graph.from_edges(cycle), jd.Graph.from_edges([], num_nodes=SIZE)]
    assert jd.pairwise(graphs, solver=jd.Exact()).value[0, 1] == pytest.approx(2 * 2 / SIZE)


def test_a_pair_over_the_budget_is_named():
    large = jd.Graph.from_edges([], np.arange(1000))
    with pytest.raises(ValueError, match=r"graphs 1 and 3 need 53.41 MiB together, over the mem"):
        jd.pairwise([*points(0), large, *points(1), large], solver=jd.Exact(), memory_budget="9MB")


@pytest.mark.parametrize("limited", ["", "slurm", "slurm/job/step"])
@pytest.mark.parametrize(
    ("line", "folder", "name"),
    [("0::", "", "memory.max"), ("4:cpu,memory:", "memory", "memory.limit_in_bytes")],
)
def test_the_limit_of_any_enclosing_cgroup_counts(
    tmp_path, monkeypatch, limited, line, folder, name
):
    monkeypatch.undo()
    (tmp_path / "own").write_text(f"9:pids:/other\n{line}/slurm/job/step\n")
    (tmp_path / folder / "slurm/job/step").mkdir(parents=True)
    (tmp_path / folder / "slurm/job" / name).write_text("max\n")
    (tmp_path / folder / limited / name).write_text("1048576\n")
    monkeypatch.setattr(_memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(_memory, "_CGROUP_ROOT", tmp_path)
    assert _memory.host_memory.__wrapped__() == 2**20
