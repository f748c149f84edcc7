"""The result of a search as .csv or .npz."""

import csv
import dataclasses
import json
from typing import Any, BinaryIO, TextIO

import numpy as np

from jaxdidm import Matches, Neighbours
from jaxdidm._cli.spreadsheets import as_text, text_stream

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class NamedPairs:
    found: Neighbours | Matches
    names: list[str]
    other_names: list[str]
    settings: dict[str, Any]


def write_npz(result: NamedPairs, stream: BinaryIO) -> None:
    np.savez(
        stream,
        format_version=FORMAT_VERSION,
        **vars(result.found),
        names=np.array(result.names, str),
        other_names=np.array(result.other_names, str),
        settings=json.dumps(result.settings),
    )


def write_csv(result: NamedPairs, stream: BinaryIO) -> None:
    with text_stream(stream, [*result.names, *result.other_names]) as text:
        print_csv(result, text)


def print_csv(result: NamedPairs, stream: TextIO) -> None:
    found = result.found
    queries = found.queries if isinstance(found, Matches) else np.indices(found.indices.shape)[0]
    queries = queries.ravel()
    ranks = 1 + np.arange(len(queries)) - np.searchsorted(queries, queries)
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["query", "rank", "neighbour", "distance", "query_index", "neighbour_index"])
    for query, rank, index, distance in zip(
        queries, ranks, found.indices.flat, found.distances.flat, strict=True
    ):
        name, other_name = as_text(result.names[query]), as_text(result.other_names[index])
        writer.writerow([name, rank, other_name, float(distance), query, index])


WRITERS = {".csv": write_csv, ".npz": write_npz}
