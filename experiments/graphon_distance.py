"""The DIDM distance from a sample to its graphon, and an MPNN's gap under its certificate."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

import jaxdidm as jd
from experiments._rates import fitted_slope
from experiments._report import panels, parse_arguments, save_figure, spread, write_table

RESOLUTION = 48
REPEATS = 8
LIMITS = {
    "blocks": jd.graphons.BlockModel(
        [[0.8, 0.2, 0.1], [0.2, 0.6, 0.3], [0.1, 0.3, 0.5]], weights=[2, 3, 5], signal=[1, -1, 0.5]
    ),
    "Gaussian": jd.graphons.GaussianKernel(0.1, signal=lambda position: jnp.cos(3 * position)),
}


def measure(name: str, model: jd.nn.MPNN, size: int) -> dict:
    limit = LIMITS[name].to_graph(RESOLUTION)
    constant = float(jd.nn.lipschitz_bound(model, radius=1.0))
    distances, gaps = np.zeros((2, REPEATS))
    for index, key in enumerate(jax.random.split(jax.random.key(size), REPEATS)):
        graph, _ = LIMITS[name].sample(key, size)
        distances[index] = jd.distance(graph, limit, metric=model.metric, solver=jd.Exact())
        dense = graph.replace(adjacency=graph.to_dense())  # one shape, so one compilation a size
        gaps[index] = np.linalg.norm(np.subtract(model(dense), model(limit)))
    return {
        "limit": name,
        "n": size,
        **spread("distance", distances),
        **spread("gap", gaps),
        "certificate": constant * distances.mean(),
        "largest_gap_over_certificate": np.max(gaps / (constant * distances)),
    }


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse_arguments("graphon_distance", __doc__, argv)
    sizes = {"blocks": [25, 50, 100, 200, 400, 800, 1600], "Gaussian": [25, 50, 100, 200, 400]}
    if arguments.quick:
        sizes = {"blocks": [20, 160]}
    model = jd.nn.GIN(1, 16, depth=2, key=jax.random.key(0))
    tables = {name: [measure(name, model, n) for n in sizes[name]] for name in sizes}
    write_table(arguments.output / "distances.csv", [row for t in tables.values() for row in t])

    figure, (axes,) = panels(1, len(tables), sharey=True)
    figure.set_size_inches(4 * len(tables), 3.2)
    labels = {"certificate": "certificate", "distance": "DIDM distance", "gap": "output gap"}
    slopes = []
    for axis, (name, rows) in zip(axes, tables.items(), strict=True):
        columns = {column: [row[column] for row in rows] for column in labels}
        for column, label in labels.items():
            axis.loglog(sizes[name], columns[column], "o-", label=label)
        axis.set_xticks(sizes[name], map(str, sizes[name]))
        axis.set_xticks([], minor=True)
        axis.set(title=name, xlabel="n")
        slopes.append(
            {"limit": name}
            | {column: fitted_slope(sizes[name], columns[column]) for column in ("distance", "gap")}
        )
    axes[-1].legend(frameon=False, fontsize=8)
    write_table(arguments.output / "slopes.csv", slopes)
    save_figure(figure, arguments.output / "graphon_distance.png")


if __name__ == "__main__":
    main()
