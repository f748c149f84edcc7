"""What the benchmarks share: a stopwatch, the machine's name, and block-model pairs."""

import os
import platform
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxdidm as jd
from experiments._block_models import sample_block_model


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = jax.block_until_ready(function())
    return time.perf_counter() - start, result


def warm_seconds(function: Callable[[], Any], enough: float = 4.0) -> float:
    """The median of up to 50 calls: as many as fit in `enough` seconds, and at least one."""
    times = [timed(function)[0]]
    while len(times) < 50 and sum(times) < enough:
        times.append(timed(function)[0])
    return statistics.median(times)


def threads() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def processor() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor()


def block_model_pair(num_nodes: int, features: str = "uniform") -> list[jd.Graph]:
    """Two graphs of two blocks each, both of density 0.4."""
    rng = np.random.default_rng(0)
    graphs = []
    for inside, across in ((0.6, 0.2), (0.5, 0.3)):
        signals = {
            "uniform": rng.random((num_nodes, 8)),
            "constant": np.ones(num_nodes),
            "normal": rng.normal(size=num_nodes),
        }
        probabilities = [[inside, across], [across, inside]]
        graphs.append(sample_block_model(rng, probabilities, num_nodes // 2, signals[features]))
    return graphs
