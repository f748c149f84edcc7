"""Distance against the output gap of one and of 100 random networks, on MUTAG and PROTEINS."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np

import jaxdidm as jd
from experiments._correlation import (
    NETWORKS,
    QUICK_SHAPES,
    SHAPES,
    Trial,
    label_axes,
    pearson_columns,
    scatter,
    sweep,
    trial,
)
from experiments._report import panels, parse_arguments, read_dataset, save_figure, write_table

SUMMARIES = ("single", "mean", "max")


def ensembles(
    name: str, trials: Sequence[Trial], width: int, num_models: int, output: Path
) -> list[dict[str, Any]]:
    """Each trial has its own networks. The lines in the figure are those of the first trial."""
    first = trials[0]
    limits = jd.nn.limits([first.reference, *first.graphs])
    keys = [jax.random.key(seed) for seed in range(len(trials))]
    figure, axes = panels(len(NETWORKS), len(SUMMARIES), sharex=True)
    rows = []
    for (network, kind), row_axes in zip(NETWORKS.items(), axes, strict=True):
        build = functools.partial(_build, kind, first.reference.features.shape[1], width)
        results = [
            jd.nn.random_distances(build, t.graphs, [t.reference], key=key, num_models=num_models)
            for t, key in zip(trials, keys, strict=True)
        ]
        models = eqx.filter_vmap(build)(jax.random.split(keys[0], num_models))
        bounds, papers = jax.device_get(_constants(models, limits.radius, limits.max_mass))
        certificates = bounds[0], bounds.mean(), bounds.max()
        for summary, certificate, axis in zip(SUMMARIES, certificates, row_axes, strict=True):
            gaps = [getattr(result, summary)[:, 0] for result in results]
            apart = first.distances > 1e-9
            steepest = np.max(gaps[0][apart] / first.distances[apart])
            scatter(axis, first.distances, gaps[0], f"{network}, {summary}")
            axis.axline((0, 0), slope=steepest, color="C3", linewidth=1, label="steepest seen")
            axis.axline((0, 0), slope=certificate, color="k", linestyle="--", label="certificate")
            setting = {"graphs": name, "network": network, "width": width, "summary": summary}
            slopes = {
                "steepest": steepest,
                "certificate": certificate,
                "least_paper_over_certificate": np.min(papers / bounds),
            }
            rows.append(setting | pearson_columns(trials, gaps) | slopes)
    axes[-1, -1].legend(frameon=False, loc="lower right", fontsize=8)
    figure.suptitle(f"{name}: {num_models} random networks of width {width}")
    label_axes(axes)
    save_figure(figure, output / f"{name}-ensemble-{width}.png")
    return rows


def _build(kind: Any, columns: int, width: int, key: jax.Array) -> jd.nn.MPNN:
    return kind(columns, width, depth=2, key=key)


@eqx.filter_jit
@eqx.filter_vmap
def _constants(model: jd.nn.MPNN, radius: float, max_mass: float) -> tuple[jax.Array, jax.Array]:
    bound = functools.partial(jd.nn.lipschitz_bound, model, radius, max_mass=max_mass)
    return bound(), bound(method="paper")


def main(argv: Sequence[str] | None = None) -> None:
    widths = {"MUTAG": [4, 16, 64], "PROTEINS": [16]}
    arguments = parse_arguments("correlation_datasets", __doc__, argv, datasets=list(widths))
    seeds, num_models, shapes = 5, 100, SHAPES
    if arguments.quick:
        widths, seeds, num_models, shapes = {"MUTAG": [4]}, 1, 5, QUICK_SHAPES
    single_rows, ensemble_rows = [], []
    for name in widths:
        graphs = read_dataset(arguments, name).graphs
        references = np.random.default_rng(0).choice(len(graphs), seeds, replace=False)
        trials = [trial(graphs, reference) for reference in references]
        single_rows += sweep(name, trials, shapes, arguments.output)
        for width in widths[name]:
            ensemble_rows += ensembles(name, trials, width, num_models, arguments.output)
    write_table(arguments.output / "correlations.csv", single_rows)
    write_table(arguments.output / "ensembles.csv", ensemble_rows)


if __name__ == "__main__":
    main()
