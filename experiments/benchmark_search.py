"""How fast `nearest` is against the block of the matrix that it avoids, for several k."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import jaxdidm as jd
from experiments import _report, _timing

SETS = [("NCI1", "labels"), ("NCI1", "degree"), ("MUTAG", "labels"), ("BZR", "attributes")]


def main(argv: Sequence[str] | None = None) -> None:
    names = [name for name, _ in SETS]
    arguments = _report.parse_arguments("benchmark_search", __doc__, argv, datasets=names)
    rows = []
    for name, features in SETS[::3] if arguments.quick else SETS:
        graphs = _report.read_dataset(arguments, name, features).graphs
        graphs, count, runs = (graphs[::10], 5, 1) if arguments.quick else (graphs, 100, 5)
        chosen = np.random.default_rng(0).choice(len(graphs), count, replace=False)
        for row in _against_block([graphs[at] for at in chosen], graphs, runs):
            rows.append({"set": name, "features": features} | row)
    _report.write_table(arguments.output / "search.csv", rows)


def _against_block(queries: list[jd.Graph], graphs: list[jd.Graph], runs: int) -> list[Any]:
    ks = [k for k in (1, 10, 100, 1000) if k < len(graphs)] + [len(graphs)]
    jd.nearest(queries[:1], graphs, k=1)
    blocks, searches = np.zeros(runs), np.zeros((len(ks), runs))
    for run in range(runs):
        blocks[run], matrix = _timing.timed(lambda: jd.pairwise(queries, graphs, solver=jd.Exact()))
        for own, k in zip(searches, ks, strict=True):
            own[run], found = _timing.timed(lambda k=k: jd.nearest(queries, graphs, k=k))
            at_indices = np.take_along_axis(matrix.value, found.indices, axis=1)
            for expected in (at_indices, np.sort(matrix.value)[:, :k]):
                np.testing.assert_allclose(found.distances, expected, rtol=1e-9, atol=1e-11)
    return [
        {
            "k": k,
            "pairwise_s": np.median(blocks),
            "nearest_s": np.median(own),
            "times_faster": np.median(blocks / own),
            "in_the_worst_run": (blocks / own).min(),
        }
        for k, own in zip(ks, searches, strict=True)
    ]


if __name__ == "__main__":
    main()
