"""`read` and its relatives: get the raw graphs, then encode their features."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from jaxdidm._graph.graph import Graph
from jaxdidm.io import _features, _formats, _headings, _smiles
from jaxdidm.io._dataset import Dataset
from jaxdidm.io._encoding import Encoding
from jaxdidm.io._molecules import Entry, Unparsed, rdkit
from jaxdidm.io._options import Columns, Options, checked_options
from jaxdidm.io._raw import RawSet


def read(
    path: str | os.PathLike[str],
    features: str = "auto",
    *,
    format: str | None = None,
    directed: bool | None = None,
    encoding: Encoding | None = None,
    edge_features: bool = False,
    edge_encoding: Encoding | None = None,
    columns: Columns | None = None,
    skip_invalid: bool = False,
) -> Dataset:
    """Read graphs or molecules from a file, a folder or an archive, which may be compressed.

    Args:
        path: the folder or file; or `"tu:NAME"` to download a set.
        features: `"labels"` (one-hot over the whole set; for molecules, a fixed encoding of the
            elements), `"attributes"` (as they stand), `"degree"` or `"constant"`; `"auto"` takes
            the first of these that the file has. `"chemistry"` describes each atom more fully, and
            `"structure"` adds the columns of `refinement.with_structure` to those of `"auto"`.
        format: such as `"graphml"` or `"adjacency"`, where the path's ending does not give it.
        directed: True reads each listed edge as an arc, and False each arc as an edge. By default
            the file decides, and edges are undirected unless it says otherwise.
        encoding: another `Dataset`'s `encoding`, to give labels the same columns as there. A label
            that it lacks is an error; `read_together` has room for those.
        edge_features: whether to keep bond types, edge labels and edge attributes, which
            `DIDM(edge_features=True)` uses.
        edge_encoding: as `encoding`, for edge labels.
        columns: the column, property or key for a role, where its name is not a usual one:
            `{"smiles": 0, "label": ["pIC50", "logP"], "weight": None}`. Positions count from 0,
            and None says that no column has the role.
        skip_invalid: whether to list molecules that do not parse, and graphs without nodes, in
            `skipped`, and go on.

    Example:
        >>> import pathlib, tempfile
        >>> import jaxdidm as jd
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "one.jsonl")
        ...     _ = path.write_text('{"nodes": [{"id": 0, "label": "C"}], "edges": []}')
        ...     jd.io.read(path)
        Dataset(1 graph; features: labels)
    """
    options = reading(features, columns, edge_features, skip_invalid, format, directed)
    sets = _read_all([path], options)
    return _features.encode(sets, features, options, encoding, edge_encoding)[0]


def read_together(
    paths: Iterable[str | os.PathLike[str]],
    features: str = "auto",
    *,
    format: str | None = None,
    directed: bool | None = None,
    edge_features: bool = False,
    columns: Columns | None = None,
    skip_invalid: bool = False,
) -> list[Dataset]:
    """Read several sets with one kind of features and one encoding of their labels.

    Distances within and between them are those of reading all their graphs as one set.

    Args:
        paths: folders or files, of any formats that `read` takes.
        features, format, directed, edge_features, skip_invalid: as for `read`.
        columns: as for `read`. Each must be in at least one of the files.
    """
    if isinstance(paths, str | os.PathLike):
        raise ValueError("read_together takes a list of paths; for one path, use read")
    options = reading(features, columns, edge_features, skip_invalid, format, directed)
    sets = _read_all(paths, options)
    return _features.encode(sets, features, options) if sets else []


def from_smiles(
    strings: Iterable[str] | str,
    features: str = "auto",
    *,
    encoding: Encoding | None = None,
    edge_features: bool = False,
    edge_encoding: Encoding | None = None,
    skip_invalid: bool = False,
) -> Dataset:
    """Molecules from SMILES, as `read` gives them. Each is named by its position from 0.

    Args:
        strings: the SMILES, such as a column of a data frame.
        features, encoding, edge_features, edge_encoding, skip_invalid: as for `read`.

    Example:
        >>> import jaxdidm as jd
        >>> jd.io.from_smiles(["CCO", "c1ccccc1"]).graphs[1].num_nodes
        6
    """
    options = reading(features, None, edge_features, skip_invalid)
    entries = [
        Entry(f"strings[{at}]", text.strip() if isinstance(text, str) else "", "")
        for at, text in enumerate([strings] if isinstance(strings, str) else strings)
    ]
    molecules = Unparsed("the list of SMILES", entries, _smiles.parse).parsed(options)
    return _features.encode([molecules], features, options, encoding, edge_encoding)[0]


def from_rdkit(mol: Any, features: str = "auto", *, edge_features: bool = False) -> Graph:
    """An RDKit molecule's heavy atoms and their bonds, as `read` gives them.

    Args:
        mol: the molecule.
        features, edge_features: as for `read`.
    """
    if not isinstance(mol, rdkit().Mol):
        hint = ", which RDKit gives for text that it cannot parse" * (mol is None)
        raise ValueError(f"mol must be an RDKit molecule; got {mol!r:.40}{hint}")
    if not mol.GetNumAtoms():
        raise ValueError("the molecule has no atoms")
    options = reading(features, None, edge_features, False)
    molecule = Unparsed("mol", [Entry("mol", mol, "")], lambda own: own).parsed(options)
    return _features.encode([molecule], features, options)[0].graphs[0]


def reading(
    features: str,
    columns: Columns | None,
    edge_features: bool,
    skip_invalid: bool,
    format: str | None = None,
    directed: bool | None = None,
) -> Options:
    _features.require_known(features)
    return checked_options(
        columns,
        edge_features=edge_features,
        skip_invalid=skip_invalid,
        chemistry=features == "chemistry",
        format=_formats.known(format),
        directed=directed,
    )


def require_columns(sets: Sequence[RawSet | Unparsed], options: Options) -> None:
    for role, names in options.columns.items():
        if sets and names and not any(role in raw_set.found for raw_set in sets):
            unused = "; ".join(part for raw_set in sets for part in raw_set.unused)
            raise ValueError(
                f"{' and '.join(raw_set.source for raw_set in sets)}: found no "
                f"{_headings.listed(names)} to take as the {role}"
                + (f" (unused: {unused})" if unused else "")
            )


def _read_all(paths: Iterable[str | os.PathLike[str]], options: Options) -> list[RawSet]:
    sets = [_formats.parsed(_formats.read_path(path, options), options) for path in paths]
    require_columns(sets, options)
    return sets
