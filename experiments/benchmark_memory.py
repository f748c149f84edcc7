"""Time and memory on large inputs: each reader at two sizes, and three sparse jobs."""

import json
import multiprocessing
import resource
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import scipy.io
import scipy.sparse

import jaxdidm as jd
from experiments import _report, _timing


def _matrix(graph: nx.Graph) -> np.ndarray:
    """Of as many cells as the graph has nodes, times 25."""
    return nx.to_numpy_array(nx.cycle_graph(int(5 * len(graph) ** 0.5)))


def _write_tu(folder: Path, labels: np.ndarray, size: int) -> None:
    """Paths of `size` nodes."""
    nodes = np.arange(len(labels))
    tails = nodes[nodes % size > 0]
    tables = {"A": np.c_[tails, tails + 1], "graph_indicator": nodes // size + 1}
    folder.mkdir(exist_ok=True)
    for kind, table in (tables | {"node_labels": labels}).items():
        np.savetxt(folder / f"T_{kind}.txt", table, "%d", ", ")


def _write_sdf(graph: nx.Graph, path: Path) -> None:
    from rdkit import Chem

    path.write_text(
        f"{Chem.MolToMolBlock(Chem.MolFromSmiles('C' * 10))}$$$$\n" * (len(graph) // 10)
    )


WRITERS: dict[str, Callable[[nx.Graph, Path], Any]] = {
    "smi": lambda g, path: path.write_text("CCCCCCCCCO\n" * (len(g) // 10)),
    "sdf": _write_sdf,
    "edgelist": nx.write_edgelist,
    "adjlist": nx.write_adjlist,
    "adj": lambda g, path: np.savetxt(path, _matrix(g), "%d"),
    "mtx": lambda g, path: scipy.io.mmwrite(path, nx.to_scipy_sparse_array(g)),
    "npz": lambda g, path: scipy.sparse.save_npz(path, nx.to_scipy_sparse_array(g)),
    "graphml": nx.write_graphml,
    "gexf": nx.write_gexf,
    "gml": nx.write_gml,
    "net": nx.write_pajek,
    "g6": lambda g, path: path.write_bytes(nx.to_graph6_bytes(nx.path_graph(10)) * (len(g) // 10)),
    "json": lambda g, path: path.write_text(json.dumps(nx.node_link_data(g, edges="edges"))),
    "tu": lambda g, path: _write_tu(path, np.arange(len(g)) % 5, 10),
}


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _report.parse_arguments("benchmark_memory", __doc__, argv)
    size = 200 if arguments.quick else 20_000
    rows = []
    for job in (directed_pair, many_labels, node_roles):
        if arguments.quick:
            rows.append(_measured(job, size))
            continue
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows.append(pool.submit(_measured, job, size).result())
    _report.write_table(arguments.output / "jobs.csv", rows)
    _report.write_table(arguments.output / "readers.csv", [_growth(x, size // 4) for x in WRITERS])


def directed_pair(size: int) -> None:
    """Two directed graphs with twice as many arcs as nodes."""
    arcs = np.random.default_rng(0).integers(size, size=(2, 2, 2 * size))
    matrices = (scipy.sparse.coo_array((np.ones(2 * size), tuple(x)), (size, size)) for x in arcs)
    jd.distance(*map(jd.io.from_scipy, matrices), solver=jd.Exact())


def many_labels(size: int) -> None:
    """Ten queries among graphs of ten nodes, with twice as many labels as graphs."""
    with tempfile.TemporaryDirectory() as folder:
        labels = np.random.default_rng(0).permutation(10 * size) % (2 * size)
        _write_tu(Path(folder), labels, 10)
        graphs = jd.io.read(folder, "labels").graphs
    jd.nearest(graphs[:10], graphs, k=10)


def node_roles(size: int) -> None:
    """50 rows for a scale-free network with 16 feature columns."""
    features = np.random.default_rng(0).normal(size=(size, 16))
    graph = jd.Graph.from_edges(list(nx.barabasi_albert_graph(size, 2, seed=0).edges), features)
    jd.node_distances(graph, rows=np.arange(50) * (size // 50), metric=jd.DIDM(normalize=1))


def _measured(job: Callable[[int], None], size: int) -> dict[str, Any]:
    def peak() -> float:
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20

    imported, start = peak(), time.perf_counter()
    job(size)
    row = {"job": job.__name__, "size": size, "seconds": time.perf_counter() - start}
    return row | {"imported_MiB": round(imported), "peak_MiB": round(peak())}


def _growth(ending: str, size: int) -> dict[str, Any]:
    figures = []
    for nodes in (size, 10 * size):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"graphs.{ending}")
            WRITERS[ending](nx.gnm_random_graph(nodes, 2 * nodes, seed=0), path)
            jd.io.read(path)
            seconds = _timing.warm_seconds(lambda path=path: jd.io.read(path), size / 5000)
            tracemalloc.start()
            jd.io.read(path)
            figures.append((seconds, tracemalloc.get_traced_memory()[1] / 2**20))
            tracemalloc.stop()
    small, large = np.array(figures)
    names = ("seconds", "MiB", "time_growth", "memory_growth")
    return {"format": ending} | dict(zip(names, [*small, *large / small], strict=True))


if __name__ == "__main__":
    main()
