"""The matrix of distances within one set of graphs, or between two."""

import argparse
import sys

from jaxdidm import Sinkhorn, __version__
from jaxdidm._cli import inputs, method
from jaxdidm._cli.destination import Destination
from jaxdidm._cli.matrix_files import WRITERS, NamedMatrix, print_csv
from jaxdidm._cli.messages import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_paths(parser, "a second set, for the columns (default: PATH against itself)")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="a .npy, .csv or .npz file; .npz has the bounds too (default: CSV on standard output)",
    )
    method.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    how = method.Method.from_arguments(arguments)
    destination = None if arguments.output is None else Destination(arguments.output, WRITERS)
    sets = inputs.read(arguments)
    rows, columns = sets[0], sets[-1]
    inputs.report(sets)
    how.report()
    if isinstance(how.solver, Sinkhorn) and (destination is None or destination.suffix != ".npz"):
        say("note: these values are approximate, and only a .npz file holds their bounds")

    result = NamedMatrix(
        matrix=how.pairwise(rows.graphs, None if rows is columns else columns.graphs),
        names=rows.names,
        other_names=columns.names,
        settings={
            "jaxdidm": __version__,
            "inputs": inputs.paths(arguments),
            "features": rows.features,
            "encoding": rows.encoding,
            **how.settings(),
        },
    )
    if destination is None:
        print_csv(result, sys.stdout)
        return
    with destination.open() as stream:
        WRITERS[destination.suffix](result, stream)
    say(f"wrote: {destination.given} ({len(rows.graphs):,} x {len(columns.graphs):,})")
