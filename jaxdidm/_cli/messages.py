"""Text for people. Results go to standard output, and all else to standard error."""

import contextlib
import logging
import sys
from collections.abc import Iterator


def say(message: str) -> None:
    with contextlib.suppress(BrokenPipeError):  # nobody is listening
        print(one_line(message), file=sys.stderr, flush=True)


class _Sayer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextlib.contextmanager
def saying_logs() -> Iterator[None]:
    """Say what the library logs, such as how much of a checkpoint is done."""
    logger, handler = logging.getLogger("jaxdidm"), _Sayer()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def show(facts: dict[str, object]) -> None:
    """Print a result as `key: value` lines."""
    for key, value in facts.items():
        print(one_line(f"{key}: {value}"))


def one_line(text: str) -> str:
    """Escapes line breaks and control codes, which a name from a file may hold."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
