"""The cost and accuracy of `cdist`'s gradient, and the time and memory of `MetricLearner`."""

import argparse
import resource
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxdidm as jd
from experiments._report import parse_arguments, save_figure, write_table
from experiments.learned_metric import TASKS, Task, read

HIV = Task("molecules/HIV.csv", "AUC", "smiles", "HIV_active")
STEP, REPEATS = 1e-6, 7


def timed(work: Callable[[], Any], repeats: int = 1) -> dict[str, float]:
    """The least of each."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter(), time.process_time()
        jax.block_until_ready(work())
        times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    return dict(zip(("seconds", "cpu_seconds"), np.min(times, axis=0), strict=True))


def gradient(data: Any, count: int) -> dict[str, Any]:
    """Between two sets of molecules, in the columns' and levels' weights and the normaliser."""
    rows, columns = data.graphs[:count], data.graphs[count : 2 * count]
    random, width = np.random.default_rng(0), len(data.feature_names)
    at, weights = random.uniform(0.5, 1.5, width + 4), random.normal(size=(count, count))

    def metric(p: Any) -> jd.DIDM:
        def cost(x: Any, y: Any) -> Any:
            return jnp.sum(p[4:] * abs(x - y))

        return jd.DIDM(2, 4 * p[0], cost=cost, level_weights=p[1:4])

    def total(p: Any) -> Any:
        return jnp.sum(weights * jd.cdist(rows, columns, metric=metric(p), solver=jd.Exact()))

    with jax.enable_x64(True):
        slope = jax.jit(jax.grad(total))
        expected = np.array([total(at + x) - total(at - x) for x in STEP * np.eye(len(at))])
        expected /= 2 * STEP
        error = abs(np.asarray(slope(at)) - expected).max() / abs(expected).max()
        ours = timed(lambda: slope(at), REPEATS)
    # The built-in cost is the quickest for pairwise.
    plain = {"metric": jd.DIDM(2, 4), "solver": jd.Exact()}
    value = timed(lambda: jd.pairwise(rows, columns, **plain).value, REPEATS)
    ratios = {f"{key}_over_pairwise": ours[key] / value[key] for key in ours}
    return {"features": data.features, "error": error, **ours, **ratios}


def fit(arguments: argparse.Namespace, task: Task, count: int) -> tuple[dict[str, Any], Any]:
    data, learner = read(arguments.data, task, count), jd.sklearn.MetricLearner(random_state=0)
    if arguments.quick:
        learner.set_params(metric__depth=1, max_steps=2, batch_size=8)
    row = {"file": task.path, "graphs": len(data.graphs)}
    row |= timed(lambda: learner.fit(data, data.labels))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return row | {"peak_GiB": peak / 2 ** (30 if sys.platform == "darwin" else 20)}, learner


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse_arguments("benchmark_learning", __doc__, argv, datasets=["molecules"])
    jobs = [(TASKS["ESOL"], 1000), (TASKS["Lipophilicity"], 1000), (HIV, 40_000)]
    count, kinds = 64, ["labels", "chemistry"]
    if arguments.quick:
        jobs, count, kinds = [(TASKS["FreeSolv"], 20)], 3, ["degree"]
    fits = [fit(arguments, *job) for job in jobs]
    write_table(arguments.output / "fits.csv", [row for row, _ in fits])
    save_figure(jd.plot.importances(fits[0][1]), arguments.output / "importances.png")
    sets = (read(arguments.data, jobs[0][0], 2 * count, features) for features in kinds)
    write_table(arguments.output / "gradient.csv", [gradient(data, count) for data in sets])


if __name__ == "__main__":
    main()
