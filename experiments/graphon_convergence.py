"""How fast a GNN on sampled graphs approaches the continuous GNN, for each graph matrix S."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxdidm as jd
from experiments._rates import fitted_slope
from experiments._report import panels, parse_arguments, save_figure, write_table

SHIFTS = ("adjacency", "laplacian", "normalized_adjacency", "normalized_laplacian", "mean", "max")
UNDIVIDED = "adjacency, not divided by alpha"
ROUNDING = 1e-6  # a root mean squared error below this is float32's own


def wave(position: jax.Array) -> jax.Array:
    return jnp.cos(5 * position)


def thinning(num_nodes: int) -> float:
    return 4 / num_nodes**0.5


LIMITS = {
    "blocks": jd.graphons.BlockModel(
        [[0.8, 0.2, 0.1], [0.2, 0.6, 0.3], [0.1, 0.3, 0.5]], weights=[2, 3, 5], signal=[1, -1, 0.5]
    ),
    "Gaussian": jd.graphons.GaussianKernel(0.2, signal=wave),
    "epsilon": jd.graphons.EpsilonGraph(0.25, signal=wave),
}


@jax.jit(static_argnames="num_nodes")
def dense_sample(
    limit: jd.graphons.Graphon, key: jax.Array, num_nodes: int
) -> tuple[jd.Graph, jax.Array]:
    """Under jit a sample is dense, so each network compiles once for each size."""
    return limit.sample(key, num_nodes, rescale=True)


def measure(
    name: str, models: dict[str, jd.nn.ShiftGNN], repeats: dict[int, int], resolution: int
) -> list[dict]:
    dense = LIMITS[name]
    grid = dense.to_graph(resolution)
    targets = {shift: np.asarray(model.node_outputs(grid)) for shift, model in models.items()}
    targets[UNDIVIDED] = targets["adjacency"]
    rows = []
    sparse = dataclasses.replace(dense, sparsity=thinning)
    for regime, limit in ("dense", dense), ("sparse", sparse):
        for size, count in repeats.items():
            alpha, errors = limit.sparsity_at(size), dict[str, list[float]]()
            for key in jax.random.split(jax.random.key(size), count):
                graph, positions = dense_sample(limit, key, size)
                outputs = {shift: model.node_outputs(graph) for shift, model in models.items()}
                if regime == "sparse":
                    undivided = graph.replace(adjacency=alpha * graph.to_dense())
                    outputs[UNDIVIDED] = models["adjacency"].node_outputs(undivided)
                cells = limit.locate(positions, resolution)
                for shift, output in outputs.items():
                    squares = (np.asarray(output) - targets[shift][cells]) ** 2
                    errors.setdefault(shift, []).append(squares.sum(axis=1).mean())
            setting = {"limit": name, "regime": regime, "n": size, "n_alpha": size * alpha}
            rows += [setting | {"S": shift, "mse": np.mean(errors[shift])} for shift in errors]
    return rows


def curves(rows: list[dict], name: str, regime: str) -> dict[str, np.ndarray]:
    """For each S, the rows n, n * alpha and root mean squared error."""
    points: dict[str, list] = {}
    for row in rows:
        if (row["limit"], row["regime"]) == (name, regime):
            error = row["mse"] ** 0.5 if row["mse"] > ROUNDING**2 else 0.0
            points.setdefault(row["S"], []).append((row["n"], row["n_alpha"], error))
    return {shift: np.transpose(values) for shift, values in points.items()}


def draw(rows: list[dict], names: Sequence[str], path: Path) -> None:
    figure, axes = panels(2, len(names), sharey=True)
    figure.set_size_inches(3.2 * max(3, len(names)), 6)
    for regime, row_of_axes in zip(("dense", "sparse"), axes, strict=True):
        for name, axis in zip(names, row_of_axes, strict=True):
            for shift, (_, sizes, errors) in curves(rows, name, regime).items():
                axis.loglog(sizes, np.where(errors > 0, errors, np.nan), ".-", label=shift)
            axis.loglog(sizes, sizes**-0.5, "k:", label="slope -1/2")
            ticks = sizes[:: max(1, len(sizes) // 3)]
            axis.set_xticks(ticks, [f"{tick:.0f}" for tick in ticks])
            axis.set_xticks([], minor=True)
            axis.set(title=f"{name}, {regime}", xlabel="n" if regime == "dense" else "n * alpha")
        row_of_axes[0].set(ylabel="root mean squared error")
    legend = axes[1, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=4, frameon=False)
    save_figure(figure, path)


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse_arguments("graphon_convergence", __doc__, argv)
    if arguments.quick:
        names, shifts, repeats = ["blocks"], SHIFTS[:1], {50: 40, 400: 40}
    else:
        names, shifts = list(LIMITS), SHIFTS
        repeats = {50: 100, 100: 100, 200: 100, 500: 50, 1000: 20, 2000: 10, 5000: 5}
    models = {
        shift: jd.nn.ShiftGNN(1, 8, depth=2, shift=shift, key=jax.random.key(0)) for shift in shifts
    }
    rows = [row for name in names for row in measure(name, models, repeats, resolution=4000)]
    write_table(arguments.output / "errors.csv", rows)

    slopes = []
    for name in names:
        dense, sparse = curves(rows, name, "dense"), curves(rows, name, "sparse")
        for shift, (sizes, effective_sizes, errors) in sparse.items():
            slopes.append(
                {
                    "limit": name,
                    "S": shift,
                    "dense_in_n": fitted_slope(sizes, dense.get(shift, dense["adjacency"])[2]),
                    "sparse_in_n": fitted_slope(sizes, errors),
                    "sparse_in_n_alpha": fitted_slope(effective_sizes, errors),
                }
            )
    write_table(arguments.output / "slopes.csv", slopes)
    draw(rows, names, arguments.output / "graphon_convergence.png")


if __name__ == "__main__":
    main()
