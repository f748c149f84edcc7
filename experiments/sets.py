"""Comparisons, medoids and splits of sets of graphs, each beside its usual alternative.

With `--only PART` it runs one of: level, power, medoids, splits, hiv-medoids, hiv-split.
"""

import argparse
from collections.abc import Sequence

from experiments import _set_choices, _set_tests
from experiments._report import parse_arguments

# The timed parts go first, since they report the peak memory of the process.
PARTS = {
    "hiv-split": _set_choices.hiv_split,
    "hiv-medoids": _set_choices.hiv_medoids,
    "level": _set_tests.level,
    "power": _set_tests.power,
    "medoids": _set_choices.medoids,
    "splits": _set_choices.splits,
}


def main(argv: Sequence[str] | None = None) -> None:
    chooser = argparse.ArgumentParser("python -m experiments.sets", add_help=False)
    chooser.add_argument("--only", choices=PARTS)
    chosen, rest = chooser.parse_known_args(argv)
    arguments = parse_arguments("sets", __doc__, rest, datasets=["NCI1", "PROTEINS", "molecules"])
    for name, run in PARTS.items():
        if chosen.only in (None, name):
            run(arguments)


if __name__ == "__main__":
    main()
