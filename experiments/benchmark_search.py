"""How fast `nearest` is: against the full block on NCI1, and on growing sets of molecules."""

import multiprocessing
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import jaxdidm as jd
from experiments import _report

K = 10

_ELEMENTS = "CNOSFL"  # L is chlorine
# Atoms in a row, whether the row closes into a ring, and how often the fragment is drawn.
_FRAGMENTS = [
    ("CCCCCC", True, 10),
    ("CCCCCN", True, 4),
    ("CNCCNC", True, 2),
    ("CCNCCO", True, 1),
    ("CCCCN", True, 2),
    ("CCCCO", True, 1),
    ("CCNCS", True, 1),
    ("C", False, 16),
    ("CC", False, 6),
    ("CO", False, 6),
    ("NCO", False, 5),
    ("N", False, 5),
    ("O", False, 7),
    ("SO", False, 1),
    ("F", False, 2),
    ("L", False, 2),
]
_MOST_NEIGHBOURS = {"C": 3, "N": 3, "O": 2, "S": 4, "F": 1, "L": 1}


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _report.parse_arguments("benchmark_search", __doc__, argv, datasets=["NCI1"])
    sizes, queries = ((200, 2_000), 10) if arguments.quick else ((10_000, 100_000), 1_000)
    # First, since a child process starts with its parent's peak memory.
    scaling = [_in_new_process(_scaling_row, size, queries) for size in sizes]
    _report.write_table(arguments.output / "scaling.csv", scaling)
    _draw(scaling, arguments.output / "scaling.png")

    graphs = _report.read_dataset(arguments, "NCI1").graphs
    graphs, queries = (graphs[::10], 5) if arguments.quick else (graphs, 100)
    _report.write_table(arguments.output / "nci1.csv", [_against_block(graphs, queries)])


def _against_block(graphs: list[jd.Graph], count: int) -> dict[str, Any]:
    queries = [graphs[i] for i in np.random.default_rng(0).choice(len(graphs), count, False)]
    first_call, _ = _timed(jd.nearest, queries[:1], graphs[:K], k=K)
    times = np.zeros((3, 2))
    for turn in times:
        turn[0], found = _timed(jd.nearest, queries, graphs, k=K)
        turn[1], matrix = _timed(jd.pairwise, queries, graphs, solver=jd.Exact())
    search, block = np.median(times, axis=0)
    expected = np.argsort(matrix.value.round(10), axis=1, kind="stable")[:, :K]
    distances = np.take_along_axis(matrix.value, expected, axis=1)
    return {
        "queries": count,
        "graphs": len(graphs),
        "first_call_s": first_call,
        "pairwise_s": block,
        "nearest_s": search,
        "times_faster": block / search,
        "same_neighbours": bool((found.indices == expected).all()),
        "largest_difference": float(abs(found.distances - distances).max()),
    }


def _scaling_row(size: int, count: int) -> dict[str, Any]:
    """The queries are new molecules. One query's call shows the cost of preparing the set."""
    with tempfile.TemporaryDirectory() as folder:
        write_molecules(Path(folder), size + count)
        reading, data = _timed(jd.io.read, folder, "labels")
    queries, graphs = data.graphs[:count], data.graphs[count:]
    jd.nearest(queries[:1], graphs[:K], k=K)
    read_peak = _peak_mib()
    preparing, _ = _timed(jd.nearest, queries[:1], graphs, k=K)
    one_query_peak = _peak_mib()
    searching, _ = _timed(jd.nearest, queries, graphs, k=K)
    return {
        "graphs": size,
        "queries": count,
        "mean_nodes": float(np.mean([graph.num_nodes for graph in graphs])),
        "read_s": reading,
        "one_query_s": preparing,
        "all_queries_s": searching,
        "queries_per_s": count / searching,
        "peak_after_read_MiB": read_peak,
        "peak_one_query_MiB": one_query_peak,
        "peak_all_queries_MiB": _peak_mib(),
    }


def write_molecules(folder: Path, count: int) -> None:
    """A TU set of rings and small groups joined at random, about 28 atoms to a molecule."""
    generator, start = random.Random(0), 1
    with (
        (folder / "MOLECULES_A.txt").open("w") as edges,
        (folder / "MOLECULES_graph_indicator.txt").open("w") as owners,
        (folder / "MOLECULES_node_labels.txt").open("w") as labels,
    ):
        for number in range(1, count + 1):
            atoms, bonds = _molecule(generator)
            edges.write("".join(f"{x + start}, {y + start}\n" for x, y in bonds))
            owners.write(f"{number}\n" * len(atoms))
            labels.write("".join(f"{_ELEMENTS.index(atom)}\n" for atom in atoms))
            start += len(atoms)


def _molecule(generator: random.Random) -> tuple[str, list[tuple[int, int]]]:
    size, atoms = generator.triangular(10, 45, 22), ""
    bonds: list[tuple[int, int]] = []
    free: list[int] = []  # an atom, once for each bond that it has left
    for row, is_ring, _ in generator.choices(_FRAGMENTS, [f[2] for f in _FRAGMENTS], k=45):
        if len(atoms) >= size or (atoms and not free):
            break
        if not atoms:
            row, is_ring = _FRAGMENTS[0][:2]
        first, last = len(atoms), len(atoms) + len(row) - 1
        new = [(x, x + 1) for x in range(first, last)] + [(first, last)] * is_ring
        if atoms:
            new.append((free.pop(generator.randrange(len(free))), first))
        ends = [end for bond in new for end in bond]
        for x, atom in enumerate(row, first):
            free += [x] * (_MOST_NEIGHBOURS[atom] - ends.count(x))
        atoms, bonds = atoms + row, bonds + new
    return atoms, bonds


def _draw(rows: list[dict[str, Any]], path: Path) -> None:
    figure, axes = _report.panels(1, 2)
    sizes = np.array([row["graphs"] for row in rows])
    for axis, key, title in zip(
        axes.flat,
        ("all_queries_s", "peak_all_queries_MiB"),
        (f"seconds for {rows[0]['queries']:,} queries", "peak memory, MiB"),
        strict=True,
    ):
        axis.loglog(sizes, [row[key] for row in rows], "o-", label="measured")
        axis.loglog(sizes, rows[0][key] * sizes / sizes[0], ":", color="grey", label="linear")
        axis.set(xlabel="graphs", title=title)
    axes[0, 0].legend(frameon=False)
    _report.save_figure(figure, path)


def _timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def _peak_mib() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20)


def _in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    main()
