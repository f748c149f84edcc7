"""The options that say which graphs to read, shared by all commands."""

import argparse

from jaxdidm import io
from jaxdidm._cli.messages import counted, say
from jaxdidm.io._features import FEATURES

PATH_HELP = "a TU folder or zip file, or node-link JSON with one graph a line"


def add_paths(parser: argparse.ArgumentParser, other_help: str) -> None:
    parser.add_argument("path", metavar="PATH", help=PATH_HELP)
    parser.add_argument("other", metavar="OTHER", nargs="?", help=other_help)
    add_features(parser)


def add_features(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--features",
        type=str.lower,
        choices=FEATURES,
        default="auto",
        help="node features (default: auto, the first of the others that the file has)",
    )


def paths(arguments: argparse.Namespace) -> list[str]:
    return [path for path in (arguments.path, arguments.other) if path is not None]


def read(arguments: argparse.Namespace) -> list[io.Dataset]:
    """PATH, and OTHER if given, with one encoding."""
    return io.read_together(paths(arguments), arguments.features)


def describe_features(data: io.Dataset) -> str:
    return f"{data.features} ({counted(data.graphs[0].features.shape[1], 'column')})"


def report(sets: list[io.Dataset]) -> None:
    say(f"features: {describe_features(sets[0])}")
    unused = dict.fromkeys(part for data in sets for part in data.unused)
    if unused:
        say(f"unused: {', '.join(unused)}")
