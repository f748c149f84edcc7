"""A saved index against RDKit and FPSim2 on MOSES: building, loading and single queries."""

import argparse
import gzip
import importlib.util
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import jaxdidm as jd
from experiments import _report, _timing

K = 10
METRICS = {"DIDM(normalize=4)": ["--normalize", "4"], "DIDM()": []}
_MORGAN = {"radius": 2, "fpSize": 2048}
_FPSIM2_BUILD = (
    "import sys; from FPSim2.scripts.create_fpsim2_fp_db import create_db_file_parallel as build;"
    f"build(*sys.argv[1:], 'Morgan', {_MORGAN}, True, {_timing.threads()})"
)


def main(argv: Sequence[str] | None = None) -> None:
    own = argparse.ArgumentParser("python -m experiments.benchmark_index", add_help=False)
    own.add_argument("wheel", type=Path, help="from `pip download --no-deps molsets==0.3.1`")
    source, others = own.parse_known_args(argv)
    arguments = _report.parse_arguments("benchmark_index", __doc__, others)
    train, test = (_molecules(source.wheel, part) for part in ("train", "test"))
    count, sizes = (3, [len(train)]) if arguments.quick else (100, [100_000, len(train)])
    rng, built, searched = np.random.default_rng(0), [], []
    queries, order = rng.choice(test, count, replace=False).tolist(), rng.permutation(len(train))
    for size in sizes:
        with tempfile.TemporaryDirectory() as name:
            folder, searches = Path(name), {}
            lines = (f"{train[at]} {at}\n" for at in np.sort(order[:size]))
            (folder / "set.smi").write_text("".join(lines))
            for metric in list(METRICS)[: 1 if arguments.quick else None]:
                built.append({"molecules": size, "method": metric})
                searches |= _ours(folder, metric, queries[0], built[-1])
            if importlib.util.find_spec("FPSim2"):
                built.append({"molecules": size, "method": "FPSim2"})
                searches |= _peers(folder, queries[0], built[-1])
            else:
                print("FPSim2 is not installed, so the peers are left out")
            searched += [{"molecules": size} | row for row in _race(searches, queries)]
        _report.write_table(arguments.output / "building.csv", built)
        _report.write_table(arguments.output / "queries.csv", searched)


_Searches = dict[tuple[str, int], Callable[[str], Any]]


def _ours(folder: Path, metric: str, query: str, row: dict[str, Any]) -> _Searches:
    saved, command = folder / metric, [sys.executable, "-m", "jaxdidm"]
    build = [*command, "index", "set.smi", "-o", saved, *METRICS[metric]]
    row["build_s"], row["build_MiB"] = _process(build, folder)
    row["disk_MiB"] = sum(path.stat().st_size for path in saved.rglob("*.*")) / 2**20
    row["load_s"], index = _timing.timed(lambda: jd.Index.load(saved))
    index.nearest(jd.io.from_smiles(query), k=K)  # numba's one compilation
    row["whole_query_s"], _ = _process([*command, "nearest", "--smiles", query, saved], folder)

    def search(threads: int) -> Callable[[str], Any]:
        solver = jd.Exact(threads=threads)
        return lambda smiles: index.nearest(jd.io.from_smiles(smiles), k=K, solver=solver)

    return {(metric, threads): search(threads) for threads in {1, _timing.threads()}}


def _peers(folder: Path, query: str, row: dict[str, Any]) -> _Searches:
    from FPSim2 import FPSim2Engine
    from rdkit import Chem, DataStructs
    from rdkit.Chem import rdFingerprintGenerator

    saved = folder / "set.h5"
    build = [sys.executable, "-c", _FPSIM2_BUILD, "set.smi", saved]
    row["build_s"], row["build_MiB"] = _process(build, folder)
    row["disk_MiB"] = saved.stat().st_size / 2**20
    row["load_s"], engine = _timing.timed(lambda: FPSim2Engine(str(saved)))
    whole = f"from FPSim2 import FPSim2Engine as E; E('set.h5').top_k({query!r}, {K}, 0.0)"
    row["whole_query_s"], _ = _process([sys.executable, "-c", whole], folder)
    # RDKit gets the same bits, between FPSim2's id and count, without parsing everything again.
    fingerprints = [
        DataStructs.CreateFromBinaryText(np.packbits(bits, bitorder="little").tobytes())
        for bits in (np.unpackbits(x[1:-1].astype(">u8").view(np.uint8)) for x in engine.fps)
    ]
    morgan = rdFingerprintGenerator.GetMorganGenerator(**_MORGAN)

    def bulk(smiles: str) -> list[float]:
        own = morgan.GetFingerprint(Chem.MolFromSmiles(smiles))
        return DataStructs.BulkTanimotoSimilarity(own, fingerprints)

    def top(threads: int) -> Callable[[str], Any]:
        return lambda smiles: engine.top_k(smiles, K, 0.0, n_workers=threads)

    np.testing.assert_allclose(np.sort(bulk(query))[: -K - 1 : -1], top(1)(query)["coeff"], 1e-6)
    return {("RDKit", 1): bulk} | {("FPSim2", n): top(n) for n in {1, _timing.threads()}}


def _race(searches: _Searches, queries: list[str]) -> list[dict[str, Any]]:
    """Each query in turn by every method, so that a slow spell of the machine meets them all."""
    times = np.zeros((len(queries), len(searches)))
    for search in searches.values():
        search("c1ccccc1CCNC(=O)c1ccncc1")
    for row, query in zip(times, queries, strict=True):
        for at, search in enumerate(searches.values()):
            start = time.perf_counter()
            search(query)
            row[at] = 1000 * (time.perf_counter() - start)
    return [
        {"method": method, "threads": threads, "median_ms": np.median(own), "slowest_ms": own.max()}
        for (method, threads), own in zip(searches, times.T, strict=True)
    ]


def _molecules(wheel: Path, part: str) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        table = gzip.decompress(archive.read(f"moses/dataset/data/{part}.csv.gz"))
    return table.decode().split()[1:]


def _process(command: list[Any], folder: Path) -> tuple[float, float]:
    """Its seconds, and the peak MiB of it and its children together."""
    import psutil

    start, peak = time.perf_counter(), 0
    with psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as parent:
        while True:
            try:
                family = [parent, *parent.children(recursive=True)]
                peak = max(peak, sum(own.memory_info().rss for own in family))
                status = parent.wait(0.25)
                break
            except (psutil.TimeoutExpired, psutil.NoSuchProcess):
                continue
    if status:
        raise RuntimeError(f"{command} ended with status {status}")
    return time.perf_counter() - start, peak / 2**20


if __name__ == "__main__":
    main()
