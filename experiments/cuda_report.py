"""Compile the Sinkhorn programs for an H100 on a machine without one, and count their kernels.

It runs XLA's whole GPU compiler but executes nothing, so it says nothing of speed. It needs JAX's
CUDA plugin, which `make cuda-report` installs.
"""

import argparse
import multiprocessing
import re
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
from jax.experimental import topologies

import jaxdidm as jd

_H100 = """
gpu_device_info {
  threads_per_block_limit: 1024 threads_per_warp: 32 threads_per_core_limit: 2048
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000 l2_cache_size: 52428800 device_memory_size: 84942979072
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
  cuda_compute_capability { major: 9 }
}
platform_name: "CUDA" dnn_version_info { major: 9 minor: 10 } device_description_str: "NVIDIA H100"
"""
_WORKS = [
    name + gradient
    for name in ("molecules", *(f"dense-{size}" for size in (30, 64, 128, 256, 512)))
    for gradient in ("", "+grad")
]
_MOST_NESTED = 3  # a GPU waits for the host at each loop's condition


class Count(NamedTuple):
    kernels: int  # each counted once, however often a loop launches it
    nested_loops: int
    host_conditions: int  # loops whose number of turns is not known


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m experiments.cuda_report", description=__doc__)
    parser.add_argument("works", nargs="*", default=_WORKS, help="molecules or dense-N, with +grad")
    failed = False
    for work in parser.parse_args(argv).works:
        # A process for each, since a failure in the compiler can abort it.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                found = process.submit(_compiled_for_h100, work).result()
            except RuntimeError as error:
                failed = True
                print(f"{work}: does not compile: {str(error)[:300]}", flush=True)
                continue
        failed |= found.nested_loops > _MOST_NESTED
        print(f"{work}: {found}", flush=True)
    return int(failed)


def program(work: str) -> tuple[Callable[..., Any], tuple[jd.Graph, jd.Graph]]:
    rng, (name, _, gradient) = np.random.default_rng(0), work.partition("+")

    def one(g: jd.Graph, h: jd.Graph) -> Any:
        def value(features: Any) -> Any:
            return jd.distance(g.replace(features=features), h, solver=jd.Sinkhorn())

        return (jax.value_and_grad(value) if gradient else value)(g.features)

    if name == "molecules":
        edges = [(x, (x + step) % 28) for x in range(28) for step in (1, 5)]
        batch = jd.stack([jd.Graph.from_edges(edges, rng.random((28, 7)))] * 256)
        return jax.vmap(one), (batch, batch)
    size = int(name.removeprefix("dense-"))
    graph = jd.Graph.from_dense(np.ones((size, size)), rng.random((size, 8)))
    return one, (graph, graph)


def count(text: str) -> Count:
    """From a compiled program's text."""
    found = re.findall(r"^(ENTRY )?%([\w.\-]+) [^\n]*\{\n(.*?)^\}", text, re.M | re.S)
    bodies = {name: body.splitlines() for _, name, body in found}

    def under(name: str) -> tuple[int, int]:
        kernels = depth = 0
        for line in bodies[name]:
            if re.search(r" (fusion|custom-call|copy|sort)\(", line):
                kernels += 1
            elif re.search(r" (while|conditional|call)\(", line):
                for called in bodies.keys() & re.findall(r"%([\w.\-]+)", line.partition("), ")[2]):
                    inner, below = under(called)
                    kernels, depth = kernels + inner, max(depth, below + (" while(" in line))
        return kernels, depth

    waits = sum(" while(" in line and "known_trip_count" not in line for line in text.splitlines())
    return Count(*under(next(name for entry, name, _ in found if entry)), waits)


def _compiled_for_h100(work: str) -> Count:
    jax.config.update("jax_platforms", "cpu")
    topology = topologies.get_topology_desc("h100", "cuda", target_config=_H100, topology="1x1x1")
    card, (function, arguments) = (
        jax.sharding.SingleDeviceSharding(topology.devices[0]),
        program(work),
    )

    def on_card(array: Any) -> jax.ShapeDtypeStruct:
        dtype = jax.dtypes.canonicalize_dtype(array.dtype)
        return jax.ShapeDtypeStruct(array.shape, dtype, sharding=card)

    with mock.patch.object(jax, "default_backend", lambda: "gpu"):
        return count(jax.jit(function).lower(*jax.tree.map(on_card, arguments)).compile().as_text())


if __name__ == "__main__":
    sys.exit(main())
