"""What `sets.medoids` and `sets.split` are worth beside the usual choices, and their cost."""

import argparse
import resource
import sys
import time
from collections import defaultdict
from typing import Any

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles
from sklearn.model_selection import train_test_split

import jaxdidm as jd
from experiments import _nested
from experiments._report import read_dataset, spread, write_table
from experiments._timing import processor, threads

SEEDS = 10
KEPT_SHARE, TEST_SHARE = 0.1, 0.2
# Depth 2 would take minutes on the large proteins.
MEDOID_METRICS = {"NCI1": jd.DIDM(2, normalize=4), "PROTEINS": jd.DIDM(1, normalize=4)}
CLASSIFIERS = {"1-NN": _nested.nearest_neighbour, "SVM": _nested.support_vectors}
TABLES = {"BBBP": ("BBBP.csv", "smiles", "BBBP"), "BACE": ("bace.csv", "mol", "Class")}
SPLIT_METRIC = jd.DIDM(normalize=4)


def medoids(arguments: argparse.Namespace) -> None:
    """Each seed holds out its own graphs. The medoids see neither those nor any label."""
    rows = []
    for name, metric in ({"MUTAG": jd.DIDM(1)} if arguments.quick else MEDOID_METRICS).items():
        data = read_dataset(arguments, name)
        matrix, labels = jd.pairwise(data.graphs, metric=metric).value, np.asarray(data.labels)
        scores = defaultdict(list)
        for seed in range(1 if arguments.quick else SEEDS):
            train, test = train_test_split(
                np.arange(len(labels)), test_size=TEST_SHARE, stratify=labels, random_state=seed
            )
            k = round(KEPT_SHARE * len(train))
            found = jd.sets.medoids(
                matrix[np.ix_(train, train)], k, metric="precomputed", seed=seed
            )
            subsets = train[found.indices], train[:k]  # `train` is shuffled
            for key, score in CLASSIFIERS.items():
                scores[key].append([score(matrix, labels, own, test).held_out for own in subsets])
            weighted = _nested.support_vectors(matrix, labels, subsets[0], test, found.weights)
            scores["SVM with weights"].append([weighted.held_out, scores["SVM"][-1][1]])
        for key, pairs in scores.items():
            ours, random = 100 * np.transpose(pairs)
            rows.append(
                {"dataset": name, "classifier": key}
                | spread("medoids", ours)
                | spread("random", random)
                | spread("gain", ours - random)
                | {"seeds_won": int(np.sum(ours > random))}
            )
    write_table(arguments.output / "medoids.csv", rows)


def scaffold_test(smiles: list[str], size: int) -> np.ndarray:
    """As in MoleculeNet: Bemis-Murcko scaffolds fill the training set, the commonest first."""
    members = defaultdict(list)
    with rdBase.BlockLogs():
        for index, text in enumerate(smiles):
            members[MurckoScaffoldSmiles(mol=Chem.MolFromSmiles(text))].append(index)
    room, test = len(smiles) - size, []
    for group in sorted(members.values(), key=lambda own: (len(own), own[0]), reverse=True):
        if len(group) <= room:
            room -= len(group)
        else:
            test += group
    return np.array(test)


def read_table(arguments: argparse.Namespace, file: str, **columns: Any) -> Any:
    return jd.io.read(arguments.data / "molecules" / file, columns=columns, skip_invalid=True)


def splits(arguments: argparse.Namespace) -> None:
    rows = []
    for name, (file, smiles, label) in list(TABLES.items())[arguments.quick :]:
        data = read_table(arguments, file, smiles=smiles, label=label, name=smiles)
        kept = slice(None, None, 50 if arguments.quick else 1)
        graphs, labels = data.graphs[kept], np.asarray(data.labels)[kept]
        found = jd.sets.split(graphs, test_size=TEST_SHARE, metric=SPLIT_METRIC)
        matrix, size = jd.pairwise(graphs, metric=SPLIT_METRIC).value, len(found.test)
        random = np.random.default_rng(0)
        tests = {
            "random": [random.permutation(len(graphs))[:size] for _ in range(SEEDS)],
            "scaffold": [scaffold_test(data.names[kept], size)],
            "sets.split": [found.test],
        }
        for kind, own in tests.items():
            facts = [_separation(matrix, labels, test, random) for test in own]
            means = {key: float(np.mean([one[key] for one in facts])) for key in facts[0]}
            rows.append({"dataset": name, "split": kind} | means)
        np.testing.assert_allclose(found.gap, rows[-1]["gap"], rtol=1e-9)
    write_table(arguments.output / "splits.csv", rows)


def _separation(
    matrix: np.ndarray, labels: np.ndarray, test: np.ndarray, random: np.random.Generator
) -> dict[str, float]:
    train = random.permutation(np.setdiff1d(np.arange(len(matrix)), test))
    nearest = matrix[np.ix_(test, train)].min(axis=1)
    return {
        "test_graphs": len(test),
        "gap": nearest.min().round(12),
        "median_to_train": np.median(nearest),
        "at_distance_0": np.sum(nearest < 1e-12),
        "1-NN": 100 * _nested.nearest_neighbour(matrix, labels, train, test).held_out,
    }


def _time_on_hiv(arguments: argparse.Namespace, job: str) -> None:
    if arguments.quick:
        graphs = read_dataset(arguments, "MUTAG").graphs[:20]
    else:
        graphs = read_table(arguments, "HIV.csv", label="HIV_active").graphs
    jd.sets.split(graphs[:10], test_size=TEST_SHARE)  # compiles
    wall, cpu = time.perf_counter(), time.process_time()
    if job == "medoids":
        distance = jd.sets.medoids(graphs, min(100, len(graphs) // 2)).distances.mean()
    else:
        distance = jd.sets.split(graphs, test_size=TEST_SHARE).gap
    unit = 1 if sys.platform == "darwin" else 1024
    row = {
        "graphs": len(graphs),
        "seconds": time.perf_counter() - wall,
        "cpu_seconds": time.process_time() - cpu,
        "process_peak_GiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30,
        "mean_distance" if job == "medoids" else "gap": distance,
        "machine": f"{processor()}, {threads()} threads",
    }
    write_table(arguments.output / f"hiv_{job}.csv", [row])


def hiv_medoids(arguments: argparse.Namespace) -> None:
    _time_on_hiv(arguments, "medoids")


def hiv_split(arguments: argparse.Namespace) -> None:
    _time_on_hiv(arguments, "split")
