"""Distance against output gap, for random networks of several widths and depths."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxdidm as jd
from experiments._report import panels, save_figure

NETWORKS = {"GIN": jd.nn.GIN, "GraphConv": jd.nn.GraphConv}
SHAPES = [(4, 2), (16, 2), (64, 2), (16, 1), (16, 4)]  # width and depth
QUICK_SHAPES = [(4, 2)]


class Trial(NamedTuple):
    """One seed's graphs, and their distances at depth 2 from its reference graph."""

    graphs: list[jd.Graph]
    reference: jd.Graph
    distances: np.ndarray


def trial(graphs: Sequence[jd.Graph], reference: int) -> Trial:
    # The reference is left out, since its point at the origin would flatter the correlation.
    others = [*graphs[:reference], *graphs[reference + 1 :]]
    distances = jd.pairwise(others, [graphs[reference]], solver=jd.Exact()).value[:, 0]
    return Trial(others, graphs[reference], distances)


def pearson_columns(trials: Sequence[Trial], gaps: Sequence[np.ndarray]) -> dict[str, float]:
    values = [np.corrcoef(t.distances, gap)[0, 1] for t, gap in zip(trials, gaps, strict=True)]
    return {"pearson": np.mean(values), "lowest": np.min(values), "highest": np.max(values)}


def sweep(
    name: str, trials: Sequence[Trial], shapes: Sequence[tuple[int, int]], output: Path
) -> list[dict[str, Any]]:
    """A table row for each network and shape, and a figure of the first trial."""
    figure, axes = panels(len(NETWORKS), len(shapes), sharex=True)
    rows = []
    for network, row_axes in zip(NETWORKS, axes, strict=True):
        for (width, depth), axis in zip(shapes, row_axes, strict=True):
            gaps = [_gaps(network, width, depth, t, seed) for seed, t in enumerate(trials)]
            setting = {"graphs": name, "network": network, "width": width, "depth": depth}
            rows.append(setting | pearson_columns(trials, gaps))
            scatter(axis, trials[0].distances, gaps[0], f"{network}, width {width}, depth {depth}")
    figure.suptitle(name)
    label_axes(axes)
    save_figure(figure, output / f"{name}.png")
    return rows


def scatter(axis: Any, distances: np.ndarray, gaps: np.ndarray, title: str) -> None:
    axis.scatter(distances, gaps, s=10, alpha=0.6, linewidths=0)
    axis.set_title(f"{title}: r = {np.corrcoef(distances, gaps)[0, 1]:.3f}", fontsize=9)
    axis.set(xlim=(0, 1.05 * distances.max()), ylim=(0, 1.1 * gaps.max()))


def label_axes(axes: np.ndarray) -> None:
    for axis in axes[-1]:
        axis.set_xlabel("DIDM distance")
    for axis in axes[:, 0]:
        axis.set_ylabel("output gap")


def _gaps(network: str, width: int, depth: int, trial: Trial, seed: int) -> np.ndarray:
    columns = trial.reference.features.shape[1]
    model = NETWORKS[network](columns, width, depth=depth, key=jax.random.key(seed))
    outputs = np.asarray(jd.nn.embed(model, [trial.reference, *trial.graphs]))
    return np.linalg.norm(outputs[1:] - outputs[0], axis=1)
