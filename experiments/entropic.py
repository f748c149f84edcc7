"""Exact against Sinkhorn: error, bracket width and time, over epsilon and over rtol."""

import time
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

import jaxdidm as jd
from experiments._block_models import sample_block_model
from experiments._report import panels, parse_arguments, read_dataset, save_figure, write_table

SETTINGS = {"epsilon": (0.3, 0.1, 0.03, 0.01), "rtol": (0.1, 0.01, 0.001)}


def timed(graphs: list[jd.Graph], solver: Any) -> tuple[jd.DistanceMatrix, float]:
    """One half of the graphs against the other, and the milliseconds for each pair."""
    half = len(graphs) // 2
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*did not converge")  # the table counts them
        for _ in range(2):  # the first call compiles
            start = time.perf_counter()
            result = jd.pairwise(graphs[:half], graphs[half:], solver=solver, progress=False)
    return result, 1000 * (time.perf_counter() - start) / result.value.size


def compare(name: str, graphs: list[jd.Graph], settings: dict) -> list[dict[str, Any]]:
    solvers = [("exact", "", jd.Exact())] + [
        (option, value, jd.Sinkhorn(**{option: value}))
        for option, values in settings.items()
        for value in values
    ]
    results = [timed(graphs, solver) for _, _, solver in solvers]
    exact, rows = results[0][0].value, []
    apart, rounding = exact > 1e-9, 1e-5 * exact.max()
    for (option, value, _), (result, milliseconds) in zip(solvers, results, strict=True):
        error = 100 * np.abs(result.value - exact)[apart] / exact[apart]
        width = 100 * (result.upper - result.lower)[apart] / exact[apart]
        outside = (exact < result.lower - rounding) | (exact > result.upper + rounding)
        rows.append(
            {
                "graphs": name,
                "solver": option,
                "setting": value,
                "mean_error_percent": error.mean(),
                "max_error_percent": error.max(),
                "mean_bracket_percent": width.mean(),
                "outside_bracket": int(outside.sum()),
                "unconverged": int((~result.converged).sum()),
                "ms_per_pair": milliseconds,
            }
        )
    return rows


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse_arguments("entropic", __doc__, argv, datasets=["MUTAG"])
    rng, molecules = np.random.default_rng(0), read_dataset(arguments, "MUTAG").graphs
    if arguments.quick:
        sets, settings = {"MUTAG": molecules[:4]}, {"epsilon": [0.1], "rtol": [0.01]}
    else:
        settings = SETTINGS
        sets = {
            "MUTAG": [molecules[index] for index in rng.choice(len(molecules), 20, replace=False)],
            "block models": [
                sample_block_model(rng, [[0.5, q], [q, 0.5]], 15, rng.random(2).repeat(15))
                for q in np.linspace(0.1, 0.5, 6)
            ],
        }
    rows = [row for name, graphs in sets.items() for row in compare(name, graphs, settings)]
    write_table(arguments.output / "entropic.csv", rows)

    columns = {
        "mean_error_percent": "mean error (%)",
        "mean_bracket_percent": "mean bracket width (%)",
        "ms_per_pair": "ms per pair",
    }
    figure, axes = panels(len(settings), len(columns))
    for option, row_axes in zip(settings, axes, strict=True):
        for (column, label), axis in zip(columns.items(), row_axes, strict=True):
            for name in sets:
                exact, *rest = (row for row in rows if row["graphs"] == name)
                values = [row[column] for row in rest if row["solver"] == option]
                (line,) = axis.loglog(settings[option], values, "o-", label=name)
                if column == "ms_per_pair":
                    axis.axhline(exact[column], color=line.get_color(), ls=":", label="exact")
            axis.set(xlabel=option, ylabel=label)
    figure.legend(*axes[0, -1].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    save_figure(figure, arguments.output / "entropic.png")


if __name__ == "__main__":
    main()
