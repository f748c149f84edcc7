"""Dense pairs and batches of molecules on JAX's default backend, beside three peers."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxdidm as jd
from experiments import _peers, _pot_loop, _report, _timing

_RTOL = 1e-2
_BLOCK_MODELS = (
    *((size, "uniform") for size in (30, 64, 128, 256)),
    *((size, features) for features in ("constant", "normal") for size in (64, 128)),
)
_MOLECULES = {"MUTAG": "labels", "PTC_MR": "labels", "NCI1": "labels", "BZR": "attributes"}


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _report.parse_arguments(
        "benchmark_accelerator", __doc__, argv, datasets=list(_MOLECULES)
    )
    device = jax.devices()[0].device_kind
    host = f"{_timing.processor()}, {_timing.threads()} threads"
    print(f"jax {jax.__version__} on {device}; host: {host}\n")
    rows = []
    for work, pairs in works(arguments.data, arguments.quick):
        exact = _exact(pairs)
        own = [_own(pairs, exact, jd.Sinkhorn(_RTOL), arguments.quick)]
        own.append(_own(pairs, exact, jd.Exact(), arguments.quick))
        for row in own + _others(pairs, exact, tuned(work, pairs, arguments.output)):
            ratio = row["seconds"] / own[0]["seconds"]
            rows.append(
                {"work": work, **row, "over_sinkhorn": ratio, "device": device, "host": host}
            )
        print(f"done: {work}", flush=True)
    columns = dict.fromkeys((key for row in rows for key in row), "")
    _report.write_table(arguments.output / "accelerator.csv", [columns | row for row in rows])


def works(data: Path, quick: bool) -> Iterator[tuple[str, _peers.Pairs]]:
    for size, features in [(8, "uniform")] if quick else _BLOCK_MODELS:
        yield f"{size} nodes, {features}", [_timing.block_model_pair(size, features)]
    for name, features in () if quick else _MOLECULES.items():
        graphs = jd.io.read(data / name, features).graphs
        chosen = np.random.default_rng(0).integers(len(graphs), size=(256, 2))
        yield f"256 {name} pairs", [(graphs[i], graphs[j]) for i, j in chosen]


def tuned(work: str, pairs: _peers.Pairs, folder: Path) -> _peers.Tuned:
    """The peers' settings. The search takes longer than the timings, so the folder keeps them."""
    path = folder / f"tuned {work}.json"
    if not path.exists():
        # The middle of a bracket is within half its width of the exact value.
        found = _peers.tune(pairs[:16], _exact(pairs[:16]), _RTOL / 2)
        path.write_text(json.dumps(found._asdict()))
    return _peers.Tuned(**json.loads(path.read_text()))


def _exact(pairs: _peers.Pairs) -> np.ndarray:
    return np.array([jd.pairwise([g], [h], solver=jd.Exact()).value[0, 0] for g, h in pairs])


def _own(pairs: _peers.Pairs, exact: np.ndarray, solver: Any, quick: bool) -> dict[str, Any]:
    def solve(features: Any, g: jd.Graph, h: jd.Graph) -> tuple[Any, Any]:
        solution = jd.solve(g.replace(features=features), h, solver=solver)
        return solution.value, solution.converged

    def solve_dense(g: jd.Graph, h: jd.Graph) -> tuple[Any, Any]:
        return solve(g.features, g, h)

    # A dense graph's gradient is in all its numbers; a molecule's is in its features.
    if len(pairs) == 1:
        inputs = [graph.replace(adjacency=graph.to_dense()) for graph in pairs[0]]
        functions = [solve_dense, jax.value_and_grad(solve_dense, has_aux=True)]
    else:
        g, h = (jd.stack(side) for side in zip(*pairs, strict=True))
        inputs = [g.features, g, h]
        functions = [jax.vmap(solve), jax.vmap(jax.value_and_grad(solve, has_aux=True))]
    inputs = jax.device_put(inputs)
    row: dict[str, Any] = {"method": f"jaxdidm, {type(solver).__name__}"}
    for prefix, function in zip(("", "gradient_"), functions[: 1 if quick else 2], strict=False):
        compiling, program = _timing.timed(lambda: jax.jit(function).lower(*inputs).compile())  # noqa: B023
        result = jax.block_until_ready(program(*inputs))
        row[f"{prefix}seconds"] = _timing.warm_seconds(lambda: program(*inputs), 1.5)  # noqa: B023
        memory = program.memory_analysis()
        sizes = (
            memory.temp_size_in_bytes,
            memory.argument_size_in_bytes,
            memory.output_size_in_bytes,
        )
        row[f"{prefix}peak_mib"], row[f"{prefix}compile_s"] = sum(sizes) / 2**20, compiling
        if not prefix:
            row["error"] = _peers.relative_error(result[0], exact)
            row["note"] = "" if np.all(result[1]) else "did not converge"
    return row


def _others(pairs: _peers.Pairs, exact: np.ndarray, settings: _peers.Tuned) -> list[dict[str, Any]]:
    rows = [_loop(pairs)]
    for name, peer in (("ott, plain vmap", _peers.ott_vmap), ("ot.batch", _peers.pot_batch)):
        seconds, values = _peers.measure(peer, pairs, settings, most_seconds=3)
        if seconds < 2:  # the median, as for jaxdidm
            again = (_peers.measure(peer, pairs, settings, 3).seconds for _ in range(2))
            seconds = float(np.median([seconds, *again]))
        note = f"epsilon = range / {settings.sharpness:.0f}, {settings.steps} steps"
        if values is None:
            error, note = settings.error, f"{note}; scaled from some chunks"
        else:
            error = _peers.relative_error(values, exact)
        rows.append({"method": name, "seconds": seconds, "error": error, "note": note})
    return rows


def _loop(pairs: _peers.Pairs) -> dict[str, Any]:
    if pairs[0][0].num_nodes > 64:
        seconds = _pot_loop.seconds_from_rows(*pairs[0], _peers.DEPTH, count=16)
        return {"method": "POT loop", "seconds": seconds, "note": "scaled from 16 rows"}
    sample = pairs[:32]
    seconds, _ = _timing.timed(lambda: [_pot_loop.distance(g, h, jd.DIDM()) for g, h in sample])
    node_pairs = [g.num_nodes * h.num_nodes for g, h in pairs]
    seconds *= sum(node_pairs) / sum(node_pairs[: len(sample)])
    return {
        "method": "POT loop",
        "seconds": seconds,
        "note": "scaled from 32 pairs" * (len(pairs) > 32),
    }


if __name__ == "__main__":
    main()
