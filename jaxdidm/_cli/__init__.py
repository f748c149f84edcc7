"""The command line. Each command is a module with `add_arguments` and `run`."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from jax.errors import JaxRuntimeError

from jaxdidm import __version__
from jaxdidm._cli import compare, distance, index, info, nearest, pairwise
from jaxdidm._cli.messages import say, saying_logs
from jaxdidm._collections.files import Terminated, unwinding_on_termination
from jaxdidm._optional import MissingExtra
from jaxdidm._threads import any_still_running

__all__ = ["main"]

_COMMANDS = {
    "pairwise": pairwise,
    "nearest": nearest,
    "index": index,
    "compare": compare,
    "distance": distance,
    "info": info,
}
# As shells report SIGINT, SIGPIPE and SIGTERM.
_INTERRUPTED, _PIPE_CLOSED, _TERMINATED = 130, 141, 143


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"jaxdidm: error: {message} (see {self.prog} --help)")
        self.exit(2)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    with unwinding_on_termination():
        return _reported(argv)


def _reported(argv: Sequence[str] | None) -> int:
    try:
        with warnings.catch_warnings(), saying_logs():
            warnings.showwarning = _show_warning
            status = _run(argv)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt as stop:
        say("jaxdidm: interrupted")
        status = _TERMINATED if isinstance(stop, Terminated) else _INTERRUPTED
        if argv is None and any_still_running():
            # Python would wait for a compilation or a large problem. Every file is in order.
            os._exit(status)
        return status
    except BrokenPipeError:
        _drop_unwritten_output()
        say("jaxdidm: the output pipe was closed")
        return _PIPE_CLOSED
    except OSError as error:
        _drop_unwritten_output()
        place = "" if error.filename is None else f"{error.filename}: "
        say(f"jaxdidm: error: {place}{error.strerror or error}")
    except MemoryError:
        say("jaxdidm: error: out of memory; lower --memory, or use fewer graphs")
    except (ValueError, JaxRuntimeError, MissingExtra) as error:
        say(f"jaxdidm: error: {error}")
    return 1


def _run(argv: Sequence[str] | None) -> int:
    # Abbreviations are off, since a new option would break the scripts that use them.
    parser = _Parser(
        prog="jaxdidm", description="Distances between attributed graphs.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"jaxdidm {__version__}")
    commands = parser.add_subparsers(required=True, title="commands")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    try:
        arguments = parser.parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    arguments.run(arguments)
    return 0


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"jaxdidm: warning: {message}")


def _drop_unwritten_output() -> None:
    """Python flushes again at exit, which would report the same failure a second time."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
