"""Whole data sets and one small pair, against a loop over POT, in one run."""

import multiprocessing
import resource
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxdidm as jd
from experiments import _pot_loop, _report, _timing

_JOBS = (
    ("MUTAG", "degree", jd.DIDM(2), jd.Exact()),
    ("NCI1", "labels", jd.DIDM(2), jd.Exact()),
    ("BZR", "attributes", jd.DIDM(2), jd.Exact()),
    ("MUTAG", "degree", jd.DIDM(2), jd.Sinkhorn(rtol=1e-2)),
    ("MUTAG", "labels", jd.TreeMover(3, 0.5), jd.Exact()),
    ("MUTAG", "degree", jd.WL(3, 0.6), jd.Exact()),
)


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _report.parse_arguments(
        "benchmark", __doc__, argv, datasets=("MUTAG", "NCI1", "BZR")
    )
    print(f"{_timing.processor()}; {_timing.threads()} threads against the POT loop's one")
    print(f"jax {jax.__version__}; Sinkhorn on {jax.devices()[0].device_kind}\n")
    rows = []
    for name, *job in _JOBS:
        if arguments.quick:
            rows.append(_all_pairs(arguments.data / name, *job, quick=True))
            continue
        # A process for each, so that its first call and its peak memory are its own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            rows.append(process.submit(_all_pairs, arguments.data / name, *job).result())
    rows.append(_one_pair())
    _report.write_table(arguments.output / "speed.csv", rows)
    if not arguments.quick:
        _time_command(arguments.data / "MUTAG", arguments.output / "exact.npy")


def _all_pairs(
    path: Path, features: str, metric: Any, solver: Any, quick: bool = False
) -> dict[str, Any]:
    graphs = jd.io.read(path, features).graphs[: 4 if quick else None]
    baseline, values = _pot_loop.seconds_for_all_pairs(graphs, metric, 1 if quick else 60)
    # A run of minutes is warmed up on some of its graphs, not run twice.
    warm_up = graphs if len(graphs) < 1000 else graphs[:50]
    first, matrix = _timing.timed(lambda: jd.pairwise(warm_up, metric=metric, solver=solver))
    if warm_up is graphs:
        warm = _timing.warm_seconds(
            lambda: jd.pairwise(graphs, metric=metric, solver=solver), 0 if quick else 5
        )
    else:
        warm, matrix = _timing.timed(lambda: jd.pairwise(graphs, metric=metric, solver=solver))
        first = np.nan
    for pair, value in values.items():
        if not matrix.lower[pair] - 1e-9 <= value <= matrix.upper[pair] + 1e-9:
            raise RuntimeError(f"{path.name} {pair}: POT gives {value}, not {matrix.value[pair]}")
    work = f"{path.name}, {features}, {type(metric).__name__} at depth {metric.depth}"
    pairs = len(graphs) * (len(graphs) - 1) // 2
    return _row(work, pairs, matrix.solver, baseline, warm, first, matrix.converged.mean())


def _one_pair() -> dict[str, Any]:
    g, h = _timing.block_model_pair(30)
    baseline = _timing.warm_seconds(lambda: _pot_loop.distance(g, h, jd.DIDM(2)))
    first, _ = _timing.timed(lambda: jd.distance(g, h, solver=jd.Exact()))
    warm = _timing.warm_seconds(lambda: jd.distance(g, h, solver=jd.Exact()))
    return _row("30-node block models, 8 uniform columns", 1, "exact", baseline, warm, first, 1.0)


def _row(
    work: str, pairs: int, solver: str, baseline: float, warm: float, first: float, converged: float
) -> dict[str, Any]:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "work": work,
        "pairs": pairs,
        "solver": solver,
        "pot_loop_s": baseline,
        "warm_s": warm,
        "times_faster": round(baseline / warm),
        "first_call_s": first,
        "converged": float(converged),
        "process_peak_mib": peak // (2**20 if sys.platform == "darwin" else 2**10),
    }


def _time_command(path: Path, output: Path) -> None:
    command = [sys.executable, "-m", "jaxdidm", "pairwise", str(path), "-o", str(output)]
    command += ["--features", "degree", "--depth", "2", "--solver", "exact"]
    seconds = _timing.warm_seconds(
        lambda: subprocess.run(command, check=True, capture_output=True), enough=8
    )
    print(f"jaxdidm pairwise on MUTAG with the exact solver, as a whole process: {seconds:.2f} s")


if __name__ == "__main__":
    main()
