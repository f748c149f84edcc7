"""Distance against the output gap of random networks, on the paper's 50 block-model graphs."""

from collections.abc import Sequence

import numpy as np

import jaxdidm as jd
from experiments._block_models import sample_block_model
from experiments._correlation import QUICK_SHAPES, SHAPES, sweep, trial
from experiments._report import parse_arguments, write_table

SIGNALS = ("constant", "community", "normal")


def graph_sequence(signal: str, length: int, block_size: int, seed: int) -> list[jd.Graph]:
    """Two communities that fade into an Erdős-Rényi graph, which comes last."""
    rng, graphs = np.random.default_rng(seed), []
    for progress in np.linspace(0, 1, length):
        features = {
            "constant": None,
            "community": rng.random(2).repeat(block_size),
            "normal": rng.normal(1, np.sqrt(1 - progress), 2 * block_size),
        }[signal]
        across = 0.1 + 0.4 * progress
        graphs.append(sample_block_model(rng, [[0.5, across], [across, 0.5]], block_size, features))
    return graphs


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse_arguments("correlation_blocks", __doc__, argv)
    length, seeds, shapes = (10, 1, QUICK_SHAPES) if arguments.quick else (50, 5, SHAPES)
    rows = []
    for signal in SIGNALS:
        trials = [
            trial(graph_sequence(signal, length, 15, seed), length - 1) for seed in range(seeds)
        ]
        rows += sweep(signal, trials, shapes, arguments.output)
    write_table(arguments.output / "correlations.csv", rows)


if __name__ == "__main__":
    main()
