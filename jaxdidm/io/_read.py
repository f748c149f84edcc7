"""`read` and `read_together`: pick a reader by the path, then encode the features."""

import errno
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from jaxdidm.io import _features, _graphml, _headings, _node_link, _sdf, _smiles, _tables, _tu
from jaxdidm.io._dataset import Dataset
from jaxdidm.io._download import fetch_tu
from jaxdidm.io._encoding import Encoding
from jaxdidm.io._options import Columns, Options, checked_options
from jaxdidm.io._raw import RawSet

_READERS: dict[str, Callable[[Path, Options], RawSet]] = {
    "_A.txt": _tu.read_beside,
    ".zip": _tu.read_zip,
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), _node_link.read),
    **dict.fromkeys((".smi", ".smiles"), _smiles.read_smi),
    **dict.fromkeys((".sdf", ".sd", ".mol"), _sdf.read),
    ".graphml": _graphml.read,
    **dict.fromkeys((".csv", ".tsv", ".txt", ".edgelist", ".edges"), _tables.read),
}


def read(
    path: str | os.PathLike[str],
    features: str = "auto",
    *,
    encoding: Encoding | None = None,
    edge_features: bool = False,
    edge_encoding: Encoding | None = None,
    columns: Columns | None = None,
    skip_invalid: bool = False,
) -> Dataset:
    """Read a TU data set, SMILES, SDF, GraphML, an edge list or networkx node-link JSON.

    Args:
        path: the folder or file, whose ending gives the format; or `"tu:NAME"` to download a set.
        features: `"labels"` (one-hot over the whole set; for molecules, a fixed encoding of the
            elements), `"attributes"` (as they stand), `"degree"` or `"constant"`. `"auto"` takes
            the first of these that the file has.
        encoding: another `Dataset`'s `encoding`, to give labels the same columns as there. A label
            that it lacks is an error; `read_together` has room for those.
        edge_features: whether to keep bond types, edge labels and edge attributes, which
            `DIDM(edge_features=True)` uses.
        edge_encoding: as `encoding`, for edge labels.
        columns: the column, SDF property or GraphML key for a role, where its name is not a usual
            one: `{"smiles": "Structure", "label": "pIC50"}`.
        skip_invalid: whether to list molecules that do not parse in `skipped`, and go on.

    Example:
        >>> import pathlib, tempfile
        >>> import jaxdidm as jd
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "one.jsonl")
        ...     _ = path.write_text('{"nodes": [{"id": 0, "label": "C"}], "edges": []}')
        ...     jd.io.read(path)
        Dataset(1 graph; features: labels)
    """
    _features.require_known(features)
    options = checked_options(columns, edge_features, skip_invalid)
    if edge_encoding is not None and not edge_features:
        raise ValueError("an edge_encoding needs edge_features=True")
    sets = _read_all([path], options)
    return _features.encode(sets, features, encoding, edge_features, edge_encoding)[0]


def read_together(
    paths: Iterable[str | os.PathLike[str]],
    features: str = "auto",
    *,
    edge_features: bool = False,
    columns: Columns | None = None,
    skip_invalid: bool = False,
) -> list[Dataset]:
    """Read several sets with one kind of features and one encoding of their labels.

    Distances within and between them are those of reading all their graphs as one set.

    Args:
        paths: folders or files, of any formats that `read` takes.
        features, edge_features, skip_invalid: as for `read`.
        columns: as for `read`. Each must be in at least one of the files.
    """
    if isinstance(paths, str | os.PathLike):
        raise ValueError("read_together takes a list of paths; for one path, use read")
    _features.require_known(features)
    sets = _read_all(paths, checked_options(columns, edge_features, skip_invalid))
    return _features.encode(sets, features, None, edge_features, None) if sets else []


def _read_all(paths: Iterable[str | os.PathLike[str]], options: Options) -> list[RawSet]:
    sets = [_read_raw(path, options) for path in paths]
    for role, names in options.columns.items():
        if sets and not any(role in raw_set.found for raw_set in sets):
            unused = "; ".join(part for raw_set in sets for part in raw_set.unused)
            raise ValueError(
                f"{' and '.join(raw_set.source for raw_set in sets)}: found no "
                f"{_headings.listed(names)} to take as the {role}"
                + (f" (unused: {unused})" if unused else "")
            )
    return sets


def _read_raw(given: str | os.PathLike[str], options: Options) -> RawSet:
    if isinstance(given, str) and given[:3].lower() == "tu:":
        given = fetch_tu(given[3:])
    path = Path(os.path.expanduser(given))
    if not os.fspath(given) or not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(given))
    if path.is_dir():
        return _tu.read_folder(path, options)
    for ending, reader in _READERS.items():
        if path.name.lower().endswith(ending.lower()):
            return reader(path, options)
    raise ValueError(
        f"{path}: unknown format; give a TU folder or a file that ends in {', '.join(_READERS)}"
    )
