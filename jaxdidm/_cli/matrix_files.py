"""A distance matrix as .npy, .npz or .csv."""

import csv
import dataclasses
import io
import json
import re
from typing import Any, BinaryIO, TextIO

import numpy as np

from jaxdidm import DistanceMatrix
from jaxdidm._cli.messages import one_line

FORMAT_VERSION = 1

# A spreadsheet shows these as they are: a word that is no date or truth value, or a short integer.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_STAYS_AS_TYPED = re.compile(
    rf"(?!(true|false|{_MONTH}[-/., \d]+)\Z)[^\W\d]|(0|[1-9]\d{{0,10}})\Z", re.IGNORECASE
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class NamedMatrix:
    matrix: DistanceMatrix
    names: list[str]
    other_names: list[str]
    settings: dict[str, Any]


def write_npy(result: NamedMatrix, stream: BinaryIO) -> None:
    np.save(stream, result.matrix.value, allow_pickle=False)


def write_npz(result: NamedMatrix, stream: BinaryIO) -> None:
    np.savez(
        stream,
        format_version=FORMAT_VERSION,
        value=result.matrix.value,
        lower=result.matrix.lower,
        upper=result.matrix.upper,
        converged=result.matrix.converged,
        names=np.array(result.names, str),
        other_names=np.array(result.other_names, str),
        settings=json.dumps(result.settings),
    )


def write_csv(result: NamedMatrix, stream: BinaryIO) -> None:
    # Excel takes a file as UTF-8 only if it has a byte-order mark.
    plain = all(name.isascii() for name in (*result.names, *result.other_names))
    text = io.TextIOWrapper(stream, "utf-8" if plain else "utf-8-sig", newline="")
    print_csv(result, text)
    text.detach()


def print_csv(result: NamedMatrix, stream: TextIO) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["name", *map(_as_text, result.other_names)])
    for name, row in zip(result.names, result.matrix.value, strict=True):
        writer.writerow([_as_text(name), *row.tolist()])


def _as_text(name: str) -> str:
    """An apostrophe keeps a spreadsheet from reading a name as a formula, a date or a number."""
    # Where semicolons separate, a spreadsheet starts a new cell after each one.
    name = re.sub(r";(?=[ \"]*[-=+@])", ";'", one_line(name))
    return name if _STAYS_AS_TYPED.match(name) else f"'{name}"


WRITERS = {".npy": write_npy, ".npz": write_npz, ".csv": write_csv}
