"""`read` and `read_together`: pick a reader by the path, then encode the features."""

import errno
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from jaxdidm.io import _features, _node_link, _tu
from jaxdidm.io._dataset import Dataset
from jaxdidm.io._raw import Label, RawSet

_READERS: dict[str, Callable[[Path], RawSet]] = {
    ".json": _node_link.read,
    ".jsonl": _node_link.read,
    ".ndjson": _node_link.read,
    ".zip": _tu.read_zip,
    "_A.txt": _tu.read_beside,
}


def read(
    path: str | os.PathLike[str],
    features: str = "auto",
    *,
    encoding: Sequence[Sequence[Label]] | None = None,
) -> Dataset:
    """Read a TU data set (a folder or a zip file) or networkx node-link JSON, one graph a line.

    Args:
        path: the folder or file.
        features: `"labels"` (one-hot over the whole set), `"attributes"` (as they stand),
            `"degree"` or `"constant"`. `"auto"` takes the first of these that the file has.
        encoding: another `Dataset`'s `encoding`, to give labels the same columns as there. A label
            that it lacks is an error; `read_together` has room for those.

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
    return _features.encode([_read_raw(path)], features, encoding)[0]


def read_together(paths: Iterable[str | os.PathLike[str]], features: str = "auto") -> list[Dataset]:
    """Read several sets with one kind of features and one encoding of their labels.

    Distances within and between them are those of reading all their graphs as one set.

    Args:
        paths: folders or files, of any formats that `read` takes.
        features: as for `read`.
    """
    if isinstance(paths, str | os.PathLike):
        raise ValueError("read_together takes a list of paths; for one path, use read")
    _features.require_known(features)
    sets = [_read_raw(path) for path in paths]
    return _features.encode(sets, features, None) if sets else []


def _read_raw(given: str | os.PathLike[str]) -> RawSet:
    path = Path(os.path.expanduser(given))
    if not os.fspath(given) or not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(given))
    if path.is_dir():
        return _tu.read_folder(path)
    for ending, reader in _READERS.items():
        if path.name.lower().endswith(ending.lower()):
            return reader(path)
    raise ValueError(
        f"{path}: unknown format; give a TU folder or a file that ends in {', '.join(_READERS)}"
    )
