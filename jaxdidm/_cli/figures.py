"""The options that draw a figure into a file."""

import argparse
from typing import Any

from jaxdidm._cli.messages import say
from jaxdidm._collections.files import Destination
from jaxdidm._optional import require

_SUFFIXES = (".png", ".svg", ".pdf")


def add_option(parser: argparse.ArgumentParser, flag: str, subject: str) -> None:
    parser.add_argument(flag, metavar="FILE", help=f"draw {subject}: a .png, .svg or .pdf file")


def destination(given: str | None) -> Destination | None:
    """Where a figure will go, checked before the work starts."""
    if given is None:
        return None
    require("matplotlib", "plotting")
    return Destination(given, _SUFFIXES)


def require_heat_map_size(count: int) -> None:
    from jaxdidm.plot._heatmap import _MOST_CLUSTERED  # here, since plotting is slow to import

    if count > _MOST_CLUSTERED:
        raise ValueError(f"--plot takes at most {_MOST_CLUSTERED:,} graphs a side; got {count:,}")


def save(figure: Any, file: Destination) -> None:
    with file.open() as stream:
        figure.savefig(stream, format=file.suffix[1:], dpi=150)
    say(f"drew: {file.given}")
