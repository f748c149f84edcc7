"""The learned metric against fingerprint and graph kernels, on nine data sets.

Each fold's scores are kept in the output folder, so a run that was stopped resumes.
"""

import argparse
import dataclasses
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold

import jaxdidm as jd
from experiments import _kernels, _ridge
from experiments._report import panels, parse_arguments, save_figure, spread, write_table
from experiments.classification import cached, fingerprint


class Task(NamedTuple):
    path: str
    score: str
    smiles: str | None = None
    label: str | None = None


TASKS = {
    "FreeSolv": Task("molecules/SAMPL.csv", "RMSE", "smiles", "expt"),
    "ESOL": Task(
        "molecules/delaney-processed.csv",
        "RMSE",
        "smiles",
        "measured log solubility in mols per litre",
    ),
    "Lipophilicity": Task("molecules/Lipophilicity.csv", "RMSE", "smiles", "exp"),
    "BBBP": Task("molecules/BBBP.csv", "AUC", "smiles", "BBBP"),
    "BACE": Task("molecules/bace.csv", "AUC", "mol", "Class"),
    **{name: Task(name, "accuracy") for name in ("MUTAG", "PTC_MR", "PROTEINS", "NCI1")},
}
SCORES = {
    "RMSE": root_mean_squared_error,
    "AUC": roc_auc_score,
    "accuracy": lambda y, predictions: 100 * np.mean((predictions > 0.5) == y),
}
# Larger sets are sampled: each fold and setting takes an eigendecomposition.
MOST_GRAPHS, FOLDS = 1200, 5
Peers = dict[str, Callable[[], Iterable[np.ndarray]]]


def read(folder: Path, task: Task, size: int, features: str = "chemistry") -> jd.io.Dataset:
    """A sample, in random order. Molecules are named by their SMILES."""
    if task.smiles:
        columns = {"smiles": task.smiles, "name": task.smiles, "label": task.label}
        data = jd.io.read(folder / task.path, features, columns=columns, skip_invalid=True)
    else:
        data = jd.io.read(folder / task.path, "labels")
    kept = np.random.default_rng(0).permutation(len(data.graphs))[:size]
    graphs, names = [data.graphs[at] for at in kept], [data.names[at] for at in kept]
    return dataclasses.replace(
        data, graphs=graphs, names=names, labels=np.asarray(data.labels)[kept]
    )


def sample(folder: Path, task: Task, size: int) -> tuple[list[jd.Graph], np.ndarray, Peers]:
    """Graphs, their labels, and each peer's candidate matrices."""
    data = read(folder, task, size)
    graphs, names, y = data.graphs, data.names, np.asarray(data.labels, float)
    peers: Peers = {"WWL": lambda: _kernels.wwl(graphs), "WL-OA": lambda: _kernels.wl_oa(graphs)}
    if task.smiles:
        peers = {
            "Tanimoto": lambda: _kernels.morgan(names, counts=False),
            "min-max": lambda: _kernels.morgan(names, counts=True),
        }
    return graphs, y if task.score == "RMSE" else 1.0 * (y == y.max()), peers


def evaluate(arguments: argparse.Namespace, name: str) -> list[dict[str, Any]]:
    """A row for each peer."""
    task, size, folds = TASKS[name], *((40, 2) if arguments.quick else (MOST_GRAPHS, FOLDS))
    graphs, y, peers = sample(arguments.data, task, size)
    splits = list((KFold if task.score == "RMSE" else StratifiedKFold)(folds).split(y, y))
    key = fingerprint(y, folds, _ridge.GAMMAS, _ridge.PENALTIES, _kernels.RADII, _kernels.ROUNDS)
    folder = arguments.output / "scores" / f"{name}-{key}"
    learner = jd.sklearn.MetricLearner(random_state=0)
    if arguments.quick:
        learner.set_params(metric__depth=1, max_steps=2, batch_size=8)

    def score(candidates: Iterable[np.ndarray], train: np.ndarray, test: np.ndarray) -> float:
        return SCORES[task.score](y[test], _ridge.best_fit(candidates, y, train, test).predictions)

    def of_peer(peer: str) -> list[float]:
        candidates = list(peers[peer]())
        return [score(candidates, *split) for split in splits]

    def of_learner(train: np.ndarray, test: np.ndarray) -> tuple[float, float]:
        start = time.process_time()
        learner.fit([graphs[at] for at in train], y[train])
        seconds = time.process_time() - start
        return score([jd.pairwise(graphs, metric=learner.metric_).value], train, test), seconds

    recipe = fingerprint(repr(sorted(learner.get_params().items())))
    learned, seconds = np.transpose(
        [
            cached(folder / f"learned-{recipe}-{fold}.npy", lambda own=own: of_learner(*own))
            for fold, own in enumerate(splits)
        ]
    )
    rows = []
    for peer in peers:
        scores = cached(folder / f"{peer}.npy", lambda peer=peer: of_peer(peer))
        lead = (learned - scores) * (-1 if task.score == "RMSE" else 1)
        row = {"dataset": name, "graphs": len(y), "score": task.score, "peer": peer}
        row |= {"learned": learned.mean(), "theirs": scores.mean(), **spread("lead", lead)}
        rows.append(row | {"folds_won": np.sum(lead > 0), "fit_cpu_seconds": seconds.mean()})
    return rows


def draw(rows: Sequence[dict[str, Any]], path: Path) -> None:
    scores = list(dict.fromkeys(row["score"] for row in rows))
    figure, axes = panels(1, len(scores))
    for axis, score in zip(axes.flat, scores, strict=True):
        own = [row for row in rows if row["score"] == score]
        leads, errors = ([row[key] for row in own] for key in ("lead", "lead_sd"))
        axis.errorbar(leads, range(len(own)), xerr=errors, fmt="o", ms=4)
        axis.axvline(0, color="grey", linestyle=":")
        axis.set_yticks(range(len(own)), [f"{x['dataset']}, {x['peer']}" for x in own], size=8)
        axis.set(xlabel=f"lead in {score}", ylim=(len(own) - 0.5, -0.5))
    save_figure(figure, path)


def main(argv: Sequence[str] | None = None) -> None:
    folders = dict.fromkeys(Path(task.path).parts[0] for task in TASKS.values())
    arguments, rows = parse_arguments("learned_metric", __doc__, argv, datasets=list(folders)), []
    for name in ("FreeSolv", "MUTAG") if arguments.quick else TASKS:
        rows += evaluate(arguments, name)
        write_table(arguments.output / "learned_metric.csv", rows)
    draw(rows, arguments.output / "learned_metric.png")


if __name__ == "__main__":
    main()
