"""Text, read the same way for every format."""

import io
import unicodedata
from pathlib import Path
from typing import IO, Any

from jaxdidm._memory import require_host

# Parsed text takes at least this many times its size on disk.
_GROWTH = 8


def require_room(size: int, place: str) -> None:
    require_host(_GROWTH * size, f"reading {place}")


def read_file(path: Path) -> str:
    with path.open("rb") as stream:
        return read_text(stream, path.stat().st_size, str(path))


def read_text(stream: IO[bytes], size: int, place: str) -> str:
    """UTF-8 without its byte-order mark, and with every line end as a newline."""
    require_room(size, place)
    try:
        with io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
            return text.read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{place}, line {line}: not UTF-8 text; save the file as UTF-8") from None


def tidy(value: Any) -> Any:
    """A name or label without the differences that no one sees: spacing and composed accents."""
    if not isinstance(value, str):
        return value
    return " ".join(unicodedata.normalize("NFC", value).split())
