import json
import os
import shutil
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxdidm as jd
from jaxdidm._collections import index_files
from tests.collections.helpers import METRICS, molecules, points, python
from tests.io.files import chain, write_lines

SAVED = Path(__file__).parents[1] / "released" / "index-1"


def assert_as_the_matrix(index, queries, graphs, k, own_queries=None):
    matrix = jd.pairwise(queries, graphs, metric=index.metric, solver=jd.Exact()).value
    order = np.argsort(matrix.round(10), axis=1, kind="stable")
    ranked = np.take_along_axis(matrix, order, axis=1)
    found = index.nearest(own_queries or queries, k=k)
    np.testing.assert_array_equal(found.indices, order[:, :k])
    np.testing.assert_allclose(found.distances, ranked[:, :k], atol=1e-12)
    inside = ranked <= ranked[0, k - 1] + 1e-11
    matches = index.within(own_queries or queries, radius=ranked[0, k - 1])
    np.testing.assert_array_equal(matches.indices, order[inside])


@pytest.mark.parametrize("metric", METRICS, ids=repr)
@settings(max_examples=5)
@given(
    seed=st.integers(0, 99),
    steps=st.lists(st.integers(0, 25) | st.just("reload"), min_size=1, max_size=4),
    k=st.integers(1, 6),
)
def test_any_history_gives_what_the_matrix_gives(tmp_path, each_way, metric, seed, steps, k):
    shutil.rmtree(tmp_path / "index", ignore_errors=True)
    graphs = molecules(6, seed, bonds=True)
    index = jd.Index(graphs, metric=metric)
    for number, step in enumerate(steps, 1):
        index.nearest(graphs[:1], k=1)  # what a search keeps must not outlive an addition
        if step == "reload":
            index.save(tmp_path / "index")
            index = jd.Index.load(tmp_path / "index")
        else:
            new = molecules(step, seed + number, bonds=True) + graphs[:2]  # copies tie
            index.add(new)
            graphs += new
    assert index.metric == metric and index.names == list(map(str, range(len(graphs))))
    assert_as_the_matrix(index, molecules(2, 100, bonds=True) + graphs[:1], graphs, k)


@pytest.mark.parametrize("metric", [jd.DIDM(), jd.DIDM(normalize=4), jd.TreeMover(2)], ids=repr)
def test_a_set_that_shares_many_colours(data_folder, metric):
    graphs = jd.io.read(data_folder / "NCI1").graphs[:1500]
    assert_as_the_matrix(jd.Index(graphs[3:], metric=metric), graphs[:3], graphs[3:], 10)


@pytest.mark.parametrize("labels", ["CNO", [f"L{at}" for at in range(300)]], ids=["few", "codes"])
def test_queries_and_additions_may_hold_new_labels(tmp_path, each_way, labels):
    groups = [[labels[at : at + 2] for at in range(len(labels))], [["A", "C"], "Z"], ["ZBC", "A"]]
    paths = [
        write_lines(tmp_path / f"{at}.jsonl", *map(chain, own)) for at, own in enumerate(groups)
    ]
    jd.Index(jd.io.read(paths[0], "labels")).save(tmp_path / "index")
    index = jd.Index.load(tmp_path / "index")
    index.add(jd.io.read(paths[1], index.features))
    first, second, queries = (own.graphs for own in jd.io.read_together(paths, "labels"))
    assert_as_the_matrix(index, queries, first + second, 4, jd.io.read(paths[2], index.features))
    with pytest.raises(ValueError, match="read both alike"):
        index.nearest(jd.io.read(paths[2], "degree"), k=1)


def test_a_function_is_passed_again_and_checked(tmp_path):
    def cost(power):
        return jd.DIDM(1, cost=lambda x, y: jnp.sum(abs(x - y)) ** power)

    graphs = molecules(9)
    jd.Index(graphs, metric=cost(1)).save(tmp_path)
    assert_as_the_matrix(jd.Index.load(tmp_path, metric=cost(1)), graphs[:2], graphs, 3)
    for metric, message in ((None, "pass it again"), (cost(2), "differ"), (jd.WL(), "another")):
        with pytest.raises(ValueError, match=message):
            jd.Index.load(tmp_path, metric=metric)


def test_any_damaged_or_missing_file_is_refused(tmp_path):
    jd.Index(molecules(9)).save(tmp_path)
    for path in [*tmp_path.rglob("*.npy"), tmp_path / "index.json"]:
        whole = path.read_bytes()
        for damaged in (whole[:-1], whole[:-4] + bytes([whole[-4] ^ 1]) + whole[-3:], None):
            path.unlink() if damaged is None else path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"is damaged|has no index\.json"):
                jd.Index.load(tmp_path)
        path.write_bytes(whole)
    path.write_text(json.dumps(json.loads(whole) | {"format_version": 2}))
    with pytest.raises(ValueError, match="format version 2"):
        jd.Index.load(tmp_path)


def test_a_second_writer_cannot_lose_the_first_ones_work(tmp_path, monkeypatch):
    jd.Index(points(0), names=["old"]).save(tmp_path)
    first, second = jd.Index.load(tmp_path), jd.Index.load(tmp_path)
    first.add(points(1), names=["first"])
    second.add(points(2), names=["second"])
    monkeypatch.setattr(index_files, "_LOCK_SECONDS", 0.05)
    with index_files._locked(tmp_path), pytest.raises(OSError, match="another process"):
        first.save(tmp_path)
    first.save(tmp_path)
    with pytest.raises(ValueError, match="another writer"):
        second.save(tmp_path)
    assert jd.Index.load(tmp_path).names == ["old", "first"]
    assert second.nearest(points(3), k=1).indices.tolist() == [[1]]


def test_a_kill_before_the_last_step_leaves_the_old_index(tmp_path):
    jd.Index(points(0, 1)).save(tmp_path)
    code = (
        "import os, pathlib, sys, jaxdidm as jd; pathlib.Path.replace = lambda *_: os._exit(9);"
        "jd.Index().save(sys.argv[1])"
    )
    with python("-c", code, tmp_path) as child:
        assert child.wait() == 9
    index = jd.Index.load(tmp_path)
    assert index.nearest(points(3), k=2).distances.tolist() == [[2, 3]]
    index.save(tmp_path)
    assert len(os.listdir(tmp_path)) == 3  # the killed writer's files are gone


def test_an_index_of_format_1_opens_whole():
    data = jd.io.read(SAVED.with_name("08903cc") / "amino_acids.jsonl")
    index = jd.Index.load(SAVED)
    assert (index.names, index.metric) == (data.names, jd.DIDM(normalize=4))
    assert_as_the_matrix(index, data.graphs, data.graphs, 20, data)


def test_mistakes_change_nothing(tmp_path):
    index = jd.Index(points(0, 1))
    (tmp_path / "thesis.tex").touch()
    for mistake, message in (
        (lambda: index.add(points(2), names=["a", "b"]), "2 names for 1 graphs"),
        (lambda: index.add(molecules(1)), "feature widths differ"),
        (lambda: index.save(tmp_path), "holds other files"),
        (lambda: jd.Index.load(tmp_path), "not an index"),
        (lambda: jd.Index().nearest(points(0), k=1), "0 graphs to search"),
    ):
        with pytest.raises(ValueError, match=message):
            mistake()
    assert len(index) == 2 and os.listdir(tmp_path) == ["thesis.tex"]
