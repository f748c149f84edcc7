"""Text for people. Results go to standard output, and all else to standard error."""

import contextlib
import sys


def say(message: str) -> None:
    with contextlib.suppress(BrokenPipeError):  # nobody is listening
        print(one_line(message), file=sys.stderr, flush=True)


def show(facts: dict[str, object]) -> None:
    """Print a result as `key: value` lines."""
    for key, value in facts.items():
        print(one_line(f"{key}: {value}"))


def one_line(text: str) -> str:
    """Escapes line breaks and control codes, which a name from a file may hold."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
