"""A distance matrix as .npy, .npz or .csv."""

import csv
import dataclasses
import json
from typing import Any, BinaryIO, TextIO

import numpy as np

from jaxdidm import DistanceMatrix
from jaxdidm._cli.spreadsheets import as_text, text_stream

FORMAT_VERSION = 1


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
    with text_stream(stream, [*result.names, *result.other_names]) as text:
        print_csv(result, text)


def print_csv(result: NamedMatrix, stream: TextIO) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["name", *map(as_text, result.other_names)])
    for name, row in zip(result.names, result.matrix.value, strict=True):
        writer.writerow([as_text(name), *row.tolist()])


WRITERS = {".npy": write_npy, ".npz": write_npz, ".csv": write_csv}
