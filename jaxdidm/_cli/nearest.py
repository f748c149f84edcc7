"""Each query's nearest graphs, or all graphs within a radius of it."""

import argparse
import sys

from jaxdidm import Exact, Matches, Neighbours, nearest, within
from jaxdidm._arrays import whole_number
from jaxdidm._cli import inputs, method
from jaxdidm._cli.messages import counted, say
from jaxdidm._cli.search_files import WRITERS, NamedPairs, print_csv
from jaxdidm._collections.files import Destination
from jaxdidm._settings import checked_number

_USUAL_K = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_paths(parser, "the set to search for PATH's graphs (default: the rest of PATH)")
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument(
        "-k",
        "--k",
        type=int,
        metavar="N",
        help=f"how many neighbours (default: {_USUAL_K}, or all if there are fewer)",
    )
    extent.add_argument(
        "--radius", type=float, metavar="X", help="all graphs at most this far; 0 finds duplicates"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="a .csv or .npz file (default: CSV on standard output)",
    )
    method.add_arguments(parser, exact_only=True)


def run(arguments: argparse.Namespace) -> None:
    how = method.Method.from_arguments(arguments)
    assert isinstance(how.solver, Exact)
    k = None if arguments.k is None else whole_number(arguments.k, "-k", 1)
    radius = None if arguments.radius is None else checked_number(arguments.radius, "--radius")
    destination = None if arguments.output is None else Destination(arguments.output, WRITERS)
    sets = inputs.read(arguments)
    queries, searched = sets[0], sets[-1]
    inputs.report(sets)
    how.report()

    sides = queries.graphs, None if queries is searched else searched.graphs
    found: Neighbours | Matches
    if radius is None:
        k = k or max(1, min(_USUAL_K, len(searched.graphs) - (queries is searched)))
        found = nearest(
            *sides, k=k, metric=how.metric, solver=how.solver, memory_budget=how.memory_budget
        )
    else:
        found = within(
            *sides,
            radius=radius,
            metric=how.metric,
            solver=how.solver,
            memory_budget=how.memory_budget,
        )
    result = NamedPairs(
        found=found,
        names=queries.names,
        other_names=searched.names,
        settings=how.record(inputs.paths(arguments), queries) | {"k": k, "radius": radius},
    )
    if destination is None:
        print_csv(result, sys.stdout)
        return
    with destination.open() as stream:
        WRITERS[destination.suffix](result, stream)
    say(f"wrote: {destination.given} ({counted(found.indices.size, 'pair')})")
