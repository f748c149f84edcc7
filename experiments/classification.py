"""1-NN and SVM accuracy of each metric on six data sets, by nested cross-validation.

Distance matrices and scores are kept in the output folder, so a run that was stopped resumes.
"""

import argparse
import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import RepeatedStratifiedKFold

import jaxdidm as jd
from experiments import _nested
from experiments._report import (
    panels,
    parse_arguments,
    read_dataset,
    save_figure,
    spread,
    write_table,
)


class Plan(NamedTuple):
    features: str
    depth: int  # the deepest that is tried
    searched_depth: int  # deeper than this, only a family's first setting is tried
    repeats: int  # of the outer cross-validation


PLANS = {
    "MUTAG": Plan("labels", 4, 4, 3),
    "PTC_MR": Plan("labels", 4, 4, 3),
    "BZR": Plan("labels", 3, 3, 3),
    "IMDB-BINARY": Plan("degree", 2, 1, 1),
    "ENZYMES": Plan("labels", 3, 2, 1),
    "PROTEINS": Plan("labels", 2, 1, 1),
}
QUICK_PLANS = {"MUTAG": Plan("labels", 2, 1, 1)}
# Each family's metric, and the values of its second argument.
FAMILIES = {
    "DIDM nodes": (jd.DIDM, ("nodes",)),
    "DIDM degree": (jd.DIDM, ("degree",)),
    "DIDM number": (jd.DIDM, (1.0, 4.0)),
    "TreeMover": (jd.TreeMover, (0.5, 1.0)),
    "WL": (jd.WL, (0.6, 0.2)),
}
CLASSIFIERS = {"1-NN": _nested.nearest_neighbour, "SVM": _nested.support_vectors}


def candidates(plan: Plan) -> dict[str, dict[str, Any]]:
    """Each family's metrics by name, shallowest first, since ties go to the first."""
    grid = {"features alone": {"DIDM(0)": jd.DIDM(0)}}
    for family, (metric, settings) in FAMILIES.items():
        grid[family] = {
            f"{metric.__name__}({depth}, {setting})": metric(depth, setting)
            for depth in range(1, plan.depth + 1)
            for setting in (settings if depth <= plan.searched_depth else settings[:1])
        }
    return grid


def fingerprint(*arrays: Any) -> str:
    digest = hashlib.sha256(jd.__version__.encode())
    for array in map(np.asarray, arrays):
        digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.hexdigest()[:16]


def cached(path: Path, compute: Callable[[], Any]) -> np.ndarray:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_name("unfinished.npy")
        np.save(unfinished, np.asarray(compute()))
        unfinished.replace(path)
    return np.load(path)


def outer_splits(labels: np.ndarray, folds: int, repeats: int) -> list[tuple[np.ndarray, ...]]:
    """Training sets are shuffled: several files are sorted by class, which would decide ties."""
    splitter = RepeatedStratifiedKFold(n_splits=folds, n_repeats=repeats, random_state=0)
    random = np.random.default_rng(0)
    return [(random.permutation(train), test) for train, test in splitter.split(labels, labels)]


def choose(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From `[candidates, splits]` of `Score`: each split's choice, and its held-out accuracy."""
    chosen = scores[..., 0].argmax(axis=0)
    return chosen, scores[chosen, np.arange(len(chosen)), 1]


def evaluate(
    arguments: argparse.Namespace, name: str, plan: Plan
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """One data set's rows: for each family after the nested choice, and for each fixed metric."""
    data = read_dataset(arguments, name, plan.features)
    kept = slice(None, None, 5 if arguments.quick else 1)
    graphs, labels = data.graphs[kept], np.asarray(data.labels)[kept]
    splits = outer_splits(labels, 2 if arguments.quick else 5, plan.repeats)
    contents = fingerprint(*(array for g in graphs for array in (g.to_dense(), g.features)))
    protocol = fingerprint(labels, *map(np.concatenate, splits), *_nested.GRID)
    folder = arguments.output / "matrices" / f"{name}-{contents}"

    def scores_of(key: str, metric: Any) -> np.ndarray:
        """`[classifiers, splits]` of `Score`, in percent."""
        matrix = cached(
            folder / f"{key}.npy", lambda: jd.pairwise(graphs, metric=metric, solver=jd.Exact())
        )
        return 100 * cached(
            folder / f"scores-{protocol}" / f"{key}.npy",
            lambda: [[score(matrix, labels, *s) for s in splits] for score in CLASSIFIERS.values()],
        )

    majority = 100 * np.unique(labels, return_counts=True)[1].max() / len(labels)
    family_rows, metric_rows = [], []
    for family, metrics in candidates(plan).items():
        by_classifier = np.stack([scores_of(*item) for item in metrics.items()], axis=1)
        row = {"dataset": name, "family": family, "majority": majority}
        fixed = [{"dataset": name, "metric": key} for key in metrics]
        for classifier, scores in zip(CLASSIFIERS, by_classifier, strict=True):
            chosen, accuracies = choose(scores)
            row |= spread(classifier, accuracies)
            row[f"{classifier}_usual_choice"] = list(metrics)[Counter(chosen).most_common(1)[0][0]]
            for entry, own in zip(fixed, scores, strict=True):
                entry |= spread(classifier, own[:, 1])
        family_rows.append(row)
        metric_rows += fixed
        print(f"{name}, {family}: 1-NN {row['1-NN']:.1f}, SVM {row['SVM']:.1f}", flush=True)
    return family_rows, metric_rows


def draw(rows: Sequence[dict[str, Any]], path: Path) -> None:
    names = list(dict.fromkeys(row["dataset"] for row in rows))
    figure, axes = panels(-(-len(names) // 3), min(len(names), 3), sharey=True)
    for axis, name in zip(axes.flat, names, strict=True):
        own = [row for row in rows if row["dataset"] == name]
        places = np.arange(len(own))
        for shift, classifier in zip((-0.15, 0.15), CLASSIFIERS, strict=True):
            means, errors = ([row[key] for row in own] for key in (classifier, f"{classifier}_sd"))
            axis.errorbar(means, places + shift, xerr=errors, fmt="o", ms=4, label=classifier)
        axis.axvline(own[0]["majority"], color="grey", linestyle=":", label="majority")
        axis.set_yticks(places, [row["family"] for row in own])
        axis.set(title=name, xlabel="accuracy (%)", ylim=(len(own) - 0.5, -0.5))
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    save_figure(figure, path)


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse_arguments("classification", __doc__, argv, datasets=list(PLANS))
    family_rows, metric_rows = [], []
    for name, plan in (QUICK_PLANS if arguments.quick else PLANS).items():
        by_family, by_metric = evaluate(arguments, name, plan)
        family_rows += by_family
        metric_rows += by_metric
    write_table(arguments.output / "fixed_settings.csv", metric_rows)
    write_table(arguments.output / "classification.csv", family_rows)
    draw(family_rows, arguments.output / "classification.png")


if __name__ == "__main__":
    main()
