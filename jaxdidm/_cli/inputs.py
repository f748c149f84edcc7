"""The options that say which graphs to read, shared by all commands."""

import argparse

from jaxdidm import io
from jaxdidm._cli.messages import counted, say
from jaxdidm.io._features import FEATURES
from jaxdidm.io._options import ROLES

PATH_HELP = (
    "a file of SMILES (.smi, .csv), SDF, GraphML, edges (.csv) or node-link JSON; "
    "a TU folder or zip file; or tu:NAME to download a TU set"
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
        help="node features (default: auto, the first of the others that the file has)",
    )
    parser.add_argument(
        "--column",
        metavar="ROLE=NAME",
        type=_role_and_name,
        action="append",
        help="the column, SDF property or GraphML key for a role, such as label=pIC50; "
        f"may be repeated. Roles: {', '.join(ROLES)}",
    )
    parser.add_argument(
        "--skip-invalid",
        action="store_true",
        help="report molecules that do not parse and go on without them",
    )


def paths(arguments: argparse.Namespace) -> list[str]:
    given = (arguments.path, getattr(arguments, "other", None))
    return [path for path in given if path is not None]


def read(arguments: argparse.Namespace) -> list[io.Dataset]:
    """PATH, and OTHER if given, with one encoding. It reports the molecules that it skips."""
    columns: dict[str, list[str]] = {}
    for role, name in arguments.column or []:
        columns.setdefault(role, []).append(name)
    sets = io.read_together(
        paths(arguments),
        arguments.features,
        edge_features=bool(getattr(arguments, "edge_features", False)),
        columns=columns,
        skip_invalid=arguments.skip_invalid,
    )
    for data in sets:
        for fault in data.skipped:
            say(f"skipped: {fault}")
    return sets


def describe_features(data: io.Dataset) -> str:
    return f"{data.features} ({counted(data.graphs[0]._features.shape[1], 'column')})"


def report(sets: list[io.Dataset]) -> None:
    say(f"features: {describe_features(sets[0])}")
    unused = dict.fromkeys(part for data in sets for part in data.unused)
    if unused:
        say(f"unused: {', '.join(unused)}")


def _role_and_name(text: str) -> tuple[str, str]:
    role, equals, name = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected ROLE=NAME, such as label=pIC50; got {text!r}")
    return role.strip().lower().replace("-", "_"), name
