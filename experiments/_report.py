"""What every experiment shares: its arguments, its tables and its figures."""

import argparse
import csv
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import jaxdidm as jd


def parse_arguments(
    name: str, description: str | None, argv: Sequence[str] | None, *, datasets: Sequence[str] = ()
) -> argparse.Namespace:
    """`--quick`, `--output` and `--data`. It checks for `datasets` and makes `output`."""
    parser = argparse.ArgumentParser(f"python -m experiments.{name}", description=description)
    parser.add_argument("--quick", action="store_true", help="a small run, to check that it works")
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("results", name),
        help="the folder for tables and figures (default: %(default)s)",
    )
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("JAXDIDM_DATA") or None,
        help="a folder of TU data sets, one subfolder each (default: $JAXDIDM_DATA)",
    )
    arguments = parser.parse_args(argv)
    for dataset in datasets:
        if arguments.data is None:
            parser.error(f"give --data or set JAXDIDM_DATA: a folder that holds {dataset}")
        if not (arguments.data / dataset).is_dir():
            parser.error(f"{arguments.data} has no folder {dataset}")
    try:
        arguments.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make the output folder: {error}")
    return arguments


def read_dataset(arguments: argparse.Namespace, name: str, features: str = "labels") -> Any:
    return jd.io.read(arguments.data / name, features=features)


def write_table(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    """Save rows with the same keys as CSV, and print them as Markdown."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(map(_cell, row.values()) for row in rows)]
    print(path, "", *(f"| {' | '.join(line)} |" for line in lines), "", sep="\n")


def spread(name: str, values: Any) -> dict[str, float]:
    """Two table columns: the mean of `values` over seeds, and their standard deviation."""
    return {name: float(np.mean(values)), f"{name}_sd": float(np.std(values))}


def panels(rows: int, columns: int, **options: Any) -> tuple[Figure, np.ndarray]:
    """A figure and its `[rows, columns]` axes. It needs no display."""
    figure = Figure(figsize=(3.2 * columns, 2.6 * rows + 0.3), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **options)
    for axis in axes.flat:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save_figure(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=90)
    print(path)


def _cell(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float | np.floating) else str(value)
