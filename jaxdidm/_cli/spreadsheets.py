"""CSV that a spreadsheet shows as it was written."""

import contextlib
import io
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO, TextIO

from jaxdidm._cli.messages import one_line

# A spreadsheet shows these as they are: a word that is no date or truth value, or a short integer.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_STAYS_AS_TYPED = re.compile(
    rf"(?!(true|false|{_MONTH}[-/., \d]+)\Z)[^\W\d]|(0|[1-9]\d{{0,10}})\Z", re.IGNORECASE
)


@contextlib.contextmanager
def text_stream(stream: BinaryIO, names: Iterable[str]) -> Iterator[TextIO]:
    # Excel takes a file as UTF-8 only if it has a byte-order mark.
    plain = all(name.isascii() for name in names)
    text = io.TextIOWrapper(stream, "utf-8" if plain else "utf-8-sig", newline="")
    yield text
    text.detach()


def as_text(name: str) -> str:
    """An apostrophe keeps a spreadsheet from reading a name as a formula, a date or a number."""
    # Where semicolons separate, a spreadsheet starts a new cell after each one.
    name = re.sub(r";(?=[ \"]*[-=+@])", ";'", one_line(name))
    return name if _STAYS_AS_TYPED.match(name) else f"'{name}"
