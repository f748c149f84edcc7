"""GIN on MUTAG, untrained and trained with and without a penalty on its certificate."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.spatial.distance import pdist, squareform

import jaxdidm as jd
from experiments._report import (
    panels,
    parse_arguments,
    read_dataset,
    save_figure,
    spread,
    write_table,
)
from experiments._training import fit, training_mask

PENALTIES = {"no penalty": 0.0, "penalty 0.0001": 1e-4, "penalty 0.001": 1e-3}
WIDTH = 16


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    graphs: list[jd.Graph]
    classes: np.ndarray
    distances: np.ndarray
    limits: dict[str, float]

    def losses(self, scores: jax.Array) -> jax.Array:
        return optax.softmax_cross_entropy_with_integer_labels(scores, self.classes)

    def objective(self, model: jd.nn.GIN, training: jax.Array, penalty: jax.Array) -> jax.Array:
        loss = jnp.mean(self.losses(jd.nn.embed(model, self.graphs)), where=training)
        return loss + penalty * jd.nn.lipschitz_bound(model, **self.limits)


@eqx.filter_jit
def certify(model: jd.nn.GIN, batch: jd.Graph, limits: dict[str, float]) -> tuple[jax.Array, ...]:
    return (
        jax.vmap(model)(batch),
        jd.nn.lipschitz_bound(model, **limits),
        jd.nn.lipschitz_bound(model, **limits, method="paper"),
        jax.vmap(lambda graph: jd.nn.certified_radius(model, graph, **limits))(batch),
    )


def measure(
    task: Task, model: jd.nn.GIN, training: np.ndarray, attack_keys: jax.Array, attack_steps: int
) -> tuple[dict[str, float], np.ndarray]:
    """The table's figures, and each test graph's certified radius (0 where the class is wrong)."""
    scores, bound, paper, radii = jax.device_get(certify(model, jd.stack(task.graphs), task.limits))
    predicted, losses = scores.argmax(axis=1), np.asarray(task.losses(scores))
    right = predicted == task.classes
    to_other_class = np.where(predicted[:, None] != predicted, task.distances, np.inf).min(axis=1)
    gaps, distances = pdist(scores), squareform(task.distances)
    rounding = 1e-5 * np.abs(scores).max()
    start = min(task.graphs, key=lambda graph: graph.num_nodes)
    start = start.replace(adjacency=start.to_dense())  # so that edges may appear
    attacked = max(
        jd.nn.attack(model, start, **task.limits, key=key, steps=attack_steps).slope
        for key in attack_keys
    )
    theorem = jd.nn.generalization_bound(
        task.distances[np.ix_(training, training)],
        lipschitz=bound,
        num_samples=training.sum(),
        num_classes=2,
    )
    figures = {
        "train_accuracy": 100 * right[training].mean(),
        "test_accuracy": 100 * right[~training].mean(),
        "accuracy_gap": 100 * (right[training].mean() - right[~training].mean()),
        "loss_gap": losses[~training].mean() - losses[training].mean(),
        "theorem_16": theorem.gap,
        "median_radius": np.median(radii[~training]),
        "certificate": bound,
        "attack": attacked,
        "steepest_pair": np.max(gaps[distances > 1e-9] / distances[distances > 1e-9]),
        "certificate_over_attack": bound / attacked,
        "paper_over_certificate": paper / bound,
        "pearson": np.corrcoef(distances, gaps)[0, 1],
        "violations": np.sum(gaps > bound * distances + rounding)
        + np.sum(radii > to_other_class)
        + (attacked > bound),
    }
    return figures, np.where(right, radii, 0.0)[~training]


def draw(results: dict[str, list[tuple[dict[str, float], np.ndarray]]], path: Path) -> None:
    figure, ((by_radius, slopes),) = panels(1, 2)
    figure.set_size_inches(9, 3.4)
    grid = np.geomspace(1e-5, 0.3, 200)
    for name, runs in list(results.items())[1:]:
        radii = np.concatenate([radii for _, radii in runs])
        by_radius.semilogx(grid, 100 * (radii > grid[:, None]).mean(axis=1), label=name)
    by_radius.set(xlabel="DIDM distance", ylabel="test graphs right and certified (%)")
    by_radius.legend(frameon=False, fontsize=8, loc="lower left")
    # Each seed has its own vertical line, so that an attack is read against its own certificate.
    places, rows = [], []
    for place, runs in enumerate(results.values()):
        places += list(place + 0.13 * (np.arange(len(runs)) - (len(runs) - 1) / 2))
        rows += [row for row, _ in runs]
    series = {
        "certificate": ("certificate", "_", "k"),
        "attack": ("attack", ".", "C3"),
        "steepest_pair": ("steepest MUTAG pair", ".", "grey"),
    }
    for column, (label, marker, colour) in series.items():
        slopes.scatter(places, [row[column] for row in rows], marker=marker, c=colour, label=label)
    lowest, highest = ([row[column] for row in rows] for column in ("steepest_pair", "certificate"))
    slopes.vlines(places, lowest, highest, color="lightgrey", linewidth=1, zorder=0)
    slopes.set(yscale="log", ylabel="output gap over distance")
    slopes.set_xticks(range(len(results)), list(results), fontsize=8)
    slopes.legend(frameon=False, fontsize=8, loc="lower right")
    save_figure(figure, path)


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse_arguments("certified_training", __doc__, argv, datasets=["MUTAG"])
    seeds, steps, attacks, attack_steps = (1, 30, 1, 5) if arguments.quick else (5, 600, 3, 150)
    data = read_dataset(arguments, "MUTAG")
    task = Task(
        data.graphs,
        np.unique(data.labels, return_inverse=True)[1],
        jd.pairwise(data.graphs, solver=jd.Exact()).value,
        dataclasses.asdict(jd.nn.limits(data.graphs)),
    )
    results: dict[str, list] = {}
    for seed in range(seeds):
        training, columns = training_mask(len(task.graphs), seed), task.graphs[0].features.shape[1]
        untrained = jd.nn.GIN(columns, WIDTH, depth=2, out_size=2, key=jax.random.key(seed))
        models = {"untrained": untrained}
        for name, penalty in PENALTIES.items():
            models[name] = fit(
                task.objective, untrained, training, np.array(penalty), steps=steps, rate=0.02
            )
        keys = jax.random.split(jax.random.key(seeds + seed), attacks)
        for name, model in models.items():
            results.setdefault(name, []).append(measure(task, model, training, keys, attack_steps))

    rows = []
    for figure in results["untrained"][0][0]:
        rows.append({"figure": figure})
        for name, runs in results.items():
            rows[-1] |= spread(name, [figures[figure] for figures, _ in runs])
    write_table(arguments.output / "training.csv", rows)
    nearest = np.where(task.distances > 1e-9, task.distances, np.inf).min(axis=1)
    print(f"median distance from a molecule to the nearest distinct one: {np.median(nearest):.3g}")
    draw(results, arguments.output / "training.png")


if __name__ == "__main__":
    main()
