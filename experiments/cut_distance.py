"""DIDM is coarser than the cut distance: one sequence converges in both, another in DIDM alone."""

from collections.abc import Sequence

import jax
import numpy as np

import jaxdidm as jd
from experiments._report import panels, parse_arguments, save_figure, write_table

HALF = jd.graphons.ErdosRenyi(0.5)
CLIQUES = jd.graphons.BlockModel([[1, 0], [0, 1]])
SOURCES = {"samples of the constant 1/2": HALF, "samples of two cliques": CLIQUES}
COLUMNS = ("didm", "cut_lower", "cut_upper")


def to_half(graph: jd.Graph, depth: int = 2) -> tuple[float, float, float]:
    """No permutation changes a constant, so the cut norm is the cut distance here."""
    cut = jd.graphons.cut_norm(graph, HALF)
    distance = jd.distance(graph, HALF.to_graph(), metric=jd.DIDM(depth), solver=jd.Exact())
    return float(distance), cut.lower, cut.upper


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse_arguments("cut_distance", __doc__, argv)
    sizes, repeats = ([8, 128], 3) if arguments.quick else ([16 * 2**k for k in range(7)], 10)
    pair = [
        {"depth": depth, **dict(zip(COLUMNS, to_half(CLIQUES.to_graph(), depth), strict=True))}
        for depth in (1, 2, 3, 10)
    ]
    write_table(arguments.output / "pair.csv", pair)

    figure, (axes,) = panels(1, 2, sharey=True)
    figure.set_size_inches(8, 3.2)
    rows = []
    for axis, (name, source) in zip(axes, SOURCES.items(), strict=True):
        means = []
        for size in sizes:
            keys = jax.random.split(jax.random.key(size), repeats)
            means.append(np.mean([to_half(source.sample(key, size)[0]) for key in keys], axis=0))
            rows.append({"graphs": name, "n": size, **dict(zip(COLUMNS, means[-1], strict=True))})
        didm, lower, upper = np.transpose(means)
        axis.loglog(sizes, didm, "o-", label="DIDM at depth 2")
        axis.loglog(sizes, lower, ".-", color="C1", label="cut distance, between its bounds")
        axis.fill_between(sizes, lower, upper, color="C1", alpha=0.3)
        axis.set_xticks(sizes, map(str, sizes))
        axis.set_xticks([], minor=True)
        axis.set(title=name, xlabel="n")
    axes[0].set(ylabel="distance to the constant 1/2")
    axes[1].legend(frameon=False, fontsize=8, loc="lower left")
    write_table(arguments.output / "sequences.csv", rows)
    save_figure(figure, arguments.output / "cut_distance.png")


if __name__ == "__main__":
    main()
