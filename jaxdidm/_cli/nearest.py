"""Each query's nearest graphs, or all graphs within a radius of it."""

import argparse
import dataclasses
import sys
from typing import Any

from jaxdidm import Exact, Index, Matches, Neighbours, io
from jaxdidm._arrays import whole_number
from jaxdidm._cli import inputs, method
from jaxdidm._cli.index import opened, reading
from jaxdidm._cli.messages import counted, say
from jaxdidm._cli.search_files import WRITERS, NamedPairs, print_csv
from jaxdidm._collections.files import Destination
from jaxdidm._collections.index_files import is_index
from jaxdidm._settings import checked_number

_USUAL_K = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    other = "the set or the index to search for PATH's graphs (default: the rest of PATH)"
    inputs.add_paths(parser, other)
    parser.add_argument(
        "--smiles",
        action="append",
        help="a query, in place of a file of them: PATH is then searched; may be repeated",
    )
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
    k = None if arguments.k is None else whole_number(arguments.k, "-k", 1)
    radius = None if arguments.radius is None else checked_number(arguments.radius, "--radius")
    destination = None if arguments.output is None else Destination(arguments.output, WRITERS)
    how, index, queries = _sides(arguments)
    assert isinstance(how.solver, Exact)
    how.report()

    options: dict[str, Any] = {"solver": how.solver, "memory_budget": how.memory_budget}
    found: Neighbours | Matches
    if radius is None:
        k = k or max(1, min(_USUAL_K, len(index) - (queries is None)))
        found = index.nearest(queries, k=k, **options)
    else:
        found = index.within(queries, radius=radius, **options)
    settings = how.record(inputs.paths(arguments), queries or index._contents.origin)
    result = NamedPairs(
        found=found,
        names=(queries or index).names,
        other_names=index.names,
        settings=settings | {"k": k, "radius": radius},
    )
    if destination is None:
        print_csv(result, sys.stdout)
        return
    with destination.open() as stream:
        WRITERS[destination.suffix](result, stream)
    say(f"wrote: {destination.given} ({counted(found.indices.size, 'pair')})")


def _sides(arguments: argparse.Namespace) -> tuple[method.Method, Index, Any]:
    """How to search, what, and for which `Dataset`; None means for the graphs themselves."""
    *asking, searched = inputs.paths(arguments)
    if arguments.smiles and asking:
        raise ValueError("--smiles gives the queries, so give one path: the set or index to search")
    if is_index(searched):
        (index, how), sets = opened(searched, arguments), []
        for path in asking:
            inputs.refuse_index(path)
            sets.append(io.read(path, **reading(index, arguments)))
        inputs.report_skipped(sets)
    else:
        how, sets = method.Method.from_arguments(arguments), inputs.read(arguments)
        index = Index(sets[-1], metric=how.metric)
    if arguments.smiles:
        options = reading(index, arguments)
        own = io.from_smiles(
            arguments.smiles, options["features"], edge_features=options["edge_features"]
        )
        sets.insert(0, dataclasses.replace(own, names=arguments.smiles))
    if sets:
        inputs.report(sets)
    return how, index, sets[0] if asking or arguments.smiles else None
