"""The matrix of distances within one set of graphs, or between two."""

import argparse
import dataclasses
import sys

import jaxdidm
from jaxdidm import Sinkhorn
from jaxdidm._cli import cluster, figures, inputs, method
from jaxdidm._cli.matrix_files import WRITERS, NamedMatrix, print_csv
from jaxdidm._cli.messages import say
from jaxdidm._collections.files import Destination


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_paths(parser, "a second set, for the columns (default: PATH against itself)")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="a .npy, .csv or .npz file; .npz has the bounds too (default: CSV on standard output)",
    )
    figures.add_option(parser, "--plot", "the matrix as a clustered heat map")
    figures.add_option(parser, "--map", "the graphs as points in a plane, coloured by label")
    method.add_arguments(parser)
    long_runs = parser.add_argument_group("long runs")
    long_runs.add_argument(
        "--checkpoint",
        metavar="DIR",
        help="keep finished tiles here, so that the same command does only what is missing",
    )
    long_runs.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="solve the tiles on the Dask cluster at this address, such as tcp://HOST:8786",
    )


def run(arguments: argparse.Namespace) -> None:
    how = method.Method.from_arguments(arguments)
    destination = None if arguments.output is None else Destination(arguments.output, WRITERS)
    heat_map, plane = figures.destination(arguments.plot), figures.destination(arguments.map)
    if plane is not None and arguments.other is not None:
        raise ValueError("--map needs the distances within one set; leave out the second path")
    if plane is not None and heat_map is not None and plane.path == heat_map.path:
        raise ValueError("--plot and --map name the same file")

    with cluster.connected(arguments.scheduler) as client:
        sets = inputs.read(arguments)
        rows, columns = sets[0], sets[-1]
        height, width = len(rows.graphs), len(columns.graphs)
        if heat_map is not None:
            figures.require_heat_map_size(max(height, width))
        how = dataclasses.replace(how, cluster=cluster.describe(client))
        inputs.report(sets)
        how.report()
        suffix = None if destination is None else destination.suffix
        # A large matrix goes straight to its file, and is never in memory.
        is_direct = suffix == ".npy" and 8 * height * width > how.memory_budget
        if isinstance(how.solver, Sinkhorn) and is_direct:
            say("note: these values are approximate; their bounds go to .npy files beside them")
        elif isinstance(how.solver, Sinkhorn) and suffix != ".npz":
            say("note: these values are approximate, and only a .npz file holds their bounds")
        matrix = how.pairwise(
            rows.graphs,
            None if rows is columns else columns.graphs,
            checkpoint=arguments.checkpoint,
            out=arguments.output if is_direct else None,
            executor=client,
        )

    result = NamedMatrix(
        matrix=matrix,
        names=rows.names,
        other_names=columns.names,
        settings=how.record(inputs.paths(arguments), rows),
    )
    if destination is None:
        print_csv(result, sys.stdout)
    else:
        if not is_direct:
            with destination.open() as stream:
                WRITERS[destination.suffix](result, stream)
        say(f"wrote: {destination.given} ({height:,} x {width:,})")
    if heat_map is not None:
        figures.save(jaxdidm.plot.heatmap(matrix, names=rows.names, labels=rows.labels), heat_map)
    if plane is not None:
        figures.save(jaxdidm.plot.embedding(matrix, names=rows.names, labels=rows.labels), plane)
