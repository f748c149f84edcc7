"""The options that say which graphs to read, shared by all commands."""

import argparse
from collections.abc import Sequence
from typing import Any

from jaxdidm import io
from jaxdidm._cli.messages import counted, say
from jaxdidm._cli.method import saved_metric
from jaxdidm._collections.index_files import is_index
from jaxdidm._metrics.learned_cost import require_columns
from jaxdidm.io import _chemistry
from jaxdidm.io._features import FEATURES
from jaxdidm.io._formats import FORMATS
from jaxdidm.io._options import ROLES

PATH_HELP = (
    "a file of molecules or graphs (see --format), which may be compressed; a folder or archive "
    "of such files or of a TU or OGB set; or tu:NAME to download a TU set"
)


def add_paths(parser: argparse.ArgumentParser, other_help: str) -> None:
    parser.add_argument("path", metavar="PATH", help=PATH_HELP)
    parser.add_argument("other", metavar="OTHER", nargs="?", help=other_help)
    add_features(parser)


def add_features(parser: argparse.ArgumentParser) -> None:
    """The options that say how to read a file."""
    parser.add_argument(
        "--features",
        type=str.lower,
        choices=FEATURES,
        default="auto",
        help="node features (default: auto, which is labels, or else attributes, or else degree)",
    )
    parser.add_argument(
        "--format", help=f"where the file's ending does not give it: {', '.join(FORMATS)}"
    )
    direction = parser.add_mutually_exclusive_group()
    for flag, value, meaning in (
        ("--directed", True, "read each listed edge as an arc"),
        ("--undirected", False, "read each arc as an edge"),
    ):
        direction.add_argument(
            flag, dest="directed", action="store_const", const=value, help=meaning
        )
    parser.add_argument(
        "--column",
        metavar="ROLE=NAME",
        type=_role_and_name,
        action="append",
        help="the column, property or key for a role: label=pIC50, a position from 0 as in "
        f"smiles=0, or weight=none; may be repeated. Roles: {', '.join(ROLES)}",
    )
    parser.add_argument(
        "--skip-invalid",
        action="store_true",
        help="report molecules that do not parse and graphs without nodes, and go on without them",
    )


def paths(arguments: argparse.Namespace) -> list[str]:
    given = (arguments.path, getattr(arguments, "other", None))
    return [path for path in given if path is not None]


def options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `io.read`."""
    columns: dict[str, list[str]] = {}
    for role, name in arguments.column or []:
        columns.setdefault(role, []).append(name)
    features, edge_features = arguments.features, bool(getattr(arguments, "edge_features", False))
    if metric := saved_metric(arguments):
        rule = metric.rule()
        edge_features = rule.edge_features
        if features == "auto" and getattr(rule.cost, "names", None) == _chemistry.COLUMNS:
            features = "chemistry"
    return {
        "features": features,
        "format": arguments.format,
        "directed": arguments.directed,
        "edge_features": edge_features,
        "columns": {
            role: None if [name.lower() for name in names] == ["none"] else names
            for role, names in columns.items()
        },
        "skip_invalid": arguments.skip_invalid,
    }


def read(arguments: argparse.Namespace) -> list[io.Dataset]:
    """PATH, and OTHER if given, with one encoding. It reports the graphs that it skips."""
    for path in paths(arguments):
        refuse_index(path)
    sets = io.read_together(paths(arguments), **options(arguments))
    report_skipped(sets)
    if metric := saved_metric(arguments):
        require_columns(metric, sets[0].feature_names, arguments.path)
    return sets


def refuse_index(path: str) -> None:
    if is_index(path):
        raise ValueError(f"{path} is an index, which holds no graphs; only nearest can search it")


def report_skipped(sets: Sequence[Any]) -> None:
    for data in sets:
        for fault in data.skipped:
            say(f"skipped: {fault}")


def describe_features(data: io.Dataset) -> str:
    return f"{data.features} ({counted(data.graphs[0]._features.shape[1], 'column')})"


def report(sets: list[io.Dataset]) -> None:
    say(f"features: {describe_features(sets[0])}")
    report_unused(sets)


def report_unused(sets: Sequence[Any]) -> None:
    unused = dict.fromkeys(part for data in sets for part in data.unused)
    if unused:
        say(f"unused: {', '.join(unused)}")


def _role_and_name(text: str) -> tuple[str, str]:
    role, equals, name = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected ROLE=NAME, such as label=pIC50; got {text!r}")
    return role.strip().lower().replace("-", "_"), name
