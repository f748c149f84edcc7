"""Save a set of graphs as an index, which nearest then searches in milliseconds."""

import argparse
import dataclasses
from typing import Any

from jaxdidm import Exact, Index
from jaxdidm._cli import inputs, method, pieces
from jaxdidm._cli.messages import counted, say
from jaxdidm._collections import index_files
from jaxdidm._metrics.learned_cost import require_columns
from jaxdidm._threads import available_cores

# The roles whose columns shape a graph. The others only say where a file keeps things.
_SHAPING = (
    *("weight", "node_label", "node_attributes", "edge_label", "edge_attributes"),
    *("source_label", "target_label"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help=inputs.PATH_HELP)
    parser.add_argument(
        "-o",
        "--output",
        metavar="FOLDER",
        required=True,
        help="a new or empty folder, or an index to replace",
    )
    parser.add_argument(
        "--add",
        action="store_true",
        help="add to the index in FOLDER, with its metric and features",
    )
    inputs.add_features(parser)
    method.add_arguments(parser, exact_only=True)


def run(arguments: argparse.Namespace) -> None:
    inputs.refuse_index(arguments.path)
    if arguments.add:
        index, how = opened(arguments.output, arguments)
    else:
        how = method.Method.from_arguments(arguments)
        index = Index(metric=how.metric)
    assert isinstance(how.solver, Exact)
    options, before = reading(index, arguments), len(index)
    with index_files.claimed(arguments.output):
        read = pieces.read(
            arguments.path, index.metric, how.solver.threads or available_cores(), **options
        )
        inputs.report_skipped(read)
        filled = [piece for piece in read if piece.graphs is not None]
        origin, names = filled[0].origin, [name for piece in read for name in piece.names]
        assert origin is not None
        if not before:  # later graphs are brought into line with the first
            require_columns(index.metric, filled[0].feature_names, arguments.path)
        say(f"features: {origin.features}")
        inputs.report_unused(filled)
        how.report()
        # A graph without a name is named by its position in the file, which the old graphs have.
        skipped = sum(len(piece.skipped) for piece in read)
        if before and all(
            name.isdecimal() and 0 <= int(name) - at <= skipped for at, name in enumerate(names)
        ):
            names = [str(before + int(name)) for name in names]
        columns = {role: x for role, x in options["columns"].items() if role in _SHAPING}
        kept = {"columns": columns, "directed": options["directed"]}
        origin = dataclasses.replace(origin, options=kept)
        index._extend([piece.graphs for piece in filled if piece.graphs], names, origin)
        index.save(arguments.output)
    added = f", {len(index) - before:,} of them new" * arguments.add
    say(f"wrote: {arguments.output} ({counted(len(index), 'graph')}{added})")


def opened(folder: str, arguments: argparse.Namespace) -> tuple[Index, method.Method]:
    """The index brings its metric. Options that name one must name the same."""
    how = method.Method.from_arguments(arguments)
    index = Index.load(folder, metric=how.metric if method.names_metric(arguments) else None)
    return index, dataclasses.replace(how, metric=index.metric)


def reading(index: Index, arguments: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `io.read`: those given, and otherwise those that made the index."""
    options, origin = inputs.options(arguments), index._contents.origin
    options["edge_features"] = index.metric.rule().edge_features
    if origin is not None:
        if options["features"] == "auto":
            options["features"] = origin.features
        if options["directed"] is None:
            options["directed"] = origin.options.get("directed")
        options["columns"] = origin.options.get("columns", {}) | options["columns"]
    return options
