"""Programs and files from earlier releases still work. `released/` has a folder for each."""

import importlib
import inspect
import json
import pickle
import re
import shutil
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest

import jaxdidm as jd
from jaxdidm._cli import main
from jaxdidm._collections.tiles import Recipe

RELEASE = Path(__file__).parent / "released" / "08903cc"
INTERFACE = json.loads((RELEASE / "interface.json").read_text())
MOLECULES = str(RELEASE / "amino_acids.jsonl")


def found(name):
    owner = jd
    for part in name.split(".")[1:]:
        owner = getattr(owner, part)
    return owner


@pytest.mark.parametrize("name", [name for name in INTERFACE if name.startswith("jaxdidm")])
def test_every_call_still_binds(name):
    released = INTERFACE[name]
    if not released:
        assert found(name) is not NotImplemented
        return
    now = inspect.signature(found(name)).parameters.values()
    positional = [p.name for p in now if p.kind != p.KEYWORD_ONLY]
    assert [n for n in released if n[0] != "*"] == positional[: sum(n[0] != "*" for n in released)]
    names = {n.lstrip("*") for n in released}
    assert names <= {p.name for p in now}
    assert [p.name for p in now if p.name not in names and p.default is p.empty] == []


@pytest.mark.parametrize("name", [name for name in INTERFACE if name.startswith("command")])
def test_every_flag_is_still_there(name, capsys):
    assert main([name.split()[1], "--help"]) == 0
    flags = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", capsys.readouterr().out))
    assert {flag.lstrip("*") for flag in INTERFACE[name]} <= flags


def assert_same_file(new, old, tolerance):
    with np.load(new) as found, np.load(old) as stored:
        assert set(stored) <= set(found)
        for name in set(stored) - {"settings"}:
            assert found[name].dtype == stored[name].dtype
            if stored[name].dtype.kind == "f":
                np.testing.assert_allclose(found[name], stored[name], rtol=0, atol=tolerance)
            else:
                np.testing.assert_array_equal(found[name], stored[name])
        settings = [json.loads(file["settings"].item()) for file in (found, stored)]
    for key in settings[1].keys() - {"jaxdidm", "inputs", "device"}:
        assert settings[0][key] == settings[1][key]


@pytest.mark.parametrize(
    ("solver", "options", "missing"), [("exact", ["--memory", "600KiB"], 1), ("sinkhorn", [], 0)]
)
def test_a_checkpoint_resumes(solver, options, missing, tmp_path, monkeypatch):
    solved, solve = [], Recipe.solve
    monkeypatch.setattr(Recipe, "solve", lambda *given: solved.append(1) or solve(*given))
    folder, result = shutil.copytree(RELEASE / solver, tmp_path / "tiles"), tmp_path / "d.npz"
    options = [*options, "--solver", solver, "--checkpoint", str(folder), "-o", str(result)]
    assert main(["pairwise", MOLECULES, *options]) == 0
    assert len(solved) == missing
    assert_same_file(result, RELEASE / f"{solver}.npz", 1e-14 * missing)


def test_checkpoints_of_other_kinds_of_job_are_cut_and_named_alike(tmp_path, monkeypatch):
    """`manifests.json` holds what the release wrote for `jobs.py`."""
    jobs = importlib.import_module("tests.released.08903cc.jobs").JOBS
    monkeypatch.setattr(Recipe, "solve", lambda recipe, tile, _: recipe.blank(tile.shape))
    for name, stored in json.loads((RELEASE / "manifests.json").read_text()).items():
        jd.pairwise(**jobs[name], checkpoint=tmp_path / name)
        assert json.loads((tmp_path / name / "manifest.json").read_text()) == stored, name


def test_a_search_result(tmp_path):
    assert main(["nearest", MOLECULES, "-k", "3", "-o", str(tmp_path / "n.npz")]) == 0
    assert_same_file(tmp_path / "n.npz", RELEASE / "nearest.npz", 1e-14)


def test_a_saved_model():
    like = jd.nn.GIN(4, 8, depth=2, out_size=2, key=jax.random.key(0))
    model = eqx.tree_deserialise_leaves(RELEASE / "gin.eqx", like)
    outputs = jd.nn.embed(model, jd.io.read(MOLECULES).graphs)
    np.testing.assert_allclose(outputs, np.load(RELEASE / "gin_outputs.npy"), atol=1e-6)


@pytest.mark.parametrize(
    "place",
    [
        *(
            f"_distances.metrics.{name.lower()} {name}"
            for name in ("Boker", "DIDM", "Prokhorov", "WL")
        ),
        "_distances.metrics.tree_mover TreeMover",
        "_distances.solution Solution",
        "_transport.exact Exact",
        "_transport.sinkhorn Sinkhorn",
        "_graph.graph Graph",
        "_collections.matrix DistanceMatrix",
        "_collections.search Neighbours",
    ],
)
def test_a_pickle_finds_its_class(place):
    module, name = place.split()
    assert pickle.loads(f"cjaxdidm.{module}\n{name}\n.".encode()) is getattr(jd, name)
