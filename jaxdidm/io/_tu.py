"""The TU format (Morris et al., *TUDataset*): one table of numbers for each kind of data."""

import os
import zipfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path, PurePath, PurePosixPath

import numpy as np

from jaxdidm.io._options import Options
from jaxdidm.io._raw import RawGraph, RawSet
from jaxdidm.io._table import Table
from jaxdidm.io._text import read_text

_EDGES = "_a.txt"
# Deep enough for PyTorch Geometric's ROOT/NAME/raw, without searching a whole disk.
_FOLDER_PATTERNS = ("*", "*/*", "*/*/*")


def read_folder(folder: Path, options: Options) -> RawSet:
    os.scandir(folder).close()  # glob would hide that the folder is not readable
    found: list[PurePath] = []
    for pattern in _FOLDER_PATTERNS:
        found = found or _edge_files(path.relative_to(folder) for path in folder.glob(pattern))
    return read_beside(folder / _only(found, folder), options, source=folder)


def read_beside(edge_file: Path, options: Options, source: Path | None = None) -> RawSet:
    """The set that an `_A.txt` file belongs to."""

    def load(path: PurePath) -> Table:
        with open(path, "rb") as stream:
            return Table(read_text(stream, os.path.getsize(path), str(path)), str(path))

    return _assemble(str(source or edge_file), edge_file, edge_file.parent.iterdir(), load, options)


def read_zip(path: Path, options: Options) -> RawSet:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {
                PurePosixPath(member.filename.replace("\\", "/")): member
                for member in archive.infolist()
            }

            def load(name: PurePath) -> Table:
                member, place = members[PurePosixPath(name)], f"{path}/{name}"
                return Table(read_text(archive.open(member), member.file_size, place), place)

            return _assemble(str(path), _only(_edge_files(members), path), members, load, options)
    # zipfile raises RuntimeError for a password or an unknown compression method.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"{path} is not a readable zip file: {error}") from None


def _edge_files(paths: Iterable[PurePath]) -> list[PurePath]:
    return sorted(
        path
        for path in paths
        if path.name.lower().endswith(_EDGES)
        and not any(part.startswith((".", "__MACOSX")) for part in path.parts)
    )


def _only(edge_files: list[PurePath], source: Path) -> PurePath:
    if not edge_files:
        raise ValueError(f"{source} holds no TU data set: there is no file NAME_A.txt")
    if len(edge_files) > 1:
        raise ValueError(
            f"{source} holds {len(edge_files)} TU data sets, such as {edge_files[0]} and "
            f"{edge_files[1]}; give the folder or the _A.txt file of one"
        )
    return edge_files[0]


def _assemble(
    source: str,
    edge_file: PurePath,
    paths: Iterable[PurePath],
    load: Callable[[PurePath], Table],
    options: Options,
) -> RawSet:
    prefix = edge_file.name[: -len(_EDGES)] + "_"
    files = {
        path.stem[len(prefix) :].lower(): path
        for path in paths
        if path.parent == edge_file.parent
        and path.name.lower().startswith(prefix.lower())
        and path.suffix.lower() == ".txt"
    }
    if "graph_indicator" not in files:
        raise ValueError(f"{source}: {prefix}graph_indicator.txt is missing")
    owners = _owners(load(files["graph_indicator"]))
    sizes = np.bincount(owners)
    nodes_of = _grouped(owners, len(sizes))
    position = np.empty_like(owners)
    position[np.concatenate(nodes_of)] = np.concatenate([np.arange(size) for size in sizes])
    edges = _edges(load(edge_file), owners)
    edges_of = _grouped(owners[edges[:, 0]], len(sizes))

    def rows(kind: str, count: int, unit: str) -> Table | None:
        if kind not in files:
            return None
        table = load(files[kind])
        if len(table.values) != count:
            raise ValueError(
                f"{table.place} has {len(table.values):,} rows, but the set has {count:,} {unit}"
            )
        return table

    table = rows("node_labels", len(owners), "nodes")
    labels = None if table is None else table.whole_numbers()
    attributes = rows("node_attributes", len(owners), "nodes")
    edge_labels = edge_attributes = None
    if options.edge_features:
        table = rows("edge_labels", len(edges), "rows of edges")
        edge_labels = None if table is None else table.whole_numbers()
        edge_attributes = rows("edge_attributes", len(edges), "rows of edges")
    target = "graph_labels" if "graph_labels" in files else "graph_attributes"
    targets = _targets(rows(target, len(sizes), "graphs"), len(sizes), target == "graph_labels")
    graphs = [
        RawGraph(
            place=f"{source}, graph id {index + 1}",
            num_nodes=len(nodes),
            edges=position[edges[listed]],
            node_labels=None if labels is None else labels[nodes].T.tolist(),
            node_attributes=None if attributes is None else attributes.finite_rows(nodes),
            edge_labels=None if edge_labels is None else edge_labels[listed].T.tolist(),
            edge_attributes=edge_attributes.finite_rows(listed) if edge_attributes else None,
            label=targets[index],
        )
        for index, (nodes, listed) in enumerate(zip(nodes_of, edges_of, strict=True))
    ]
    used = {target, "edge_labels", "edge_attributes"} if options.edge_features else {target}
    unused = {"edge_labels", "edge_attributes", "graph_attributes"} & files.keys() - used
    return RawSet(
        source=source, graphs=graphs, unused=tuple(sorted(x.replace("_", " ") for x in unused))
    )


def _owners(table: Table) -> np.ndarray:
    """Each node's graph, from 0."""
    ids = table.whole_numbers(columns=1)[:, 0]
    if not len(ids):
        raise ValueError(f"{table.place} is empty")
    table.require(ids >= 1, "graph ids start at 1")
    distinct = np.unique(ids)
    if distinct[-1] != len(distinct):
        absent = np.argmax(distinct != np.arange(1, len(distinct) + 1)) + 1
        table.require(ids < absent, f"graph id {absent} has no nodes, and ids must have no gaps")
    return ids - 1


def _edges(table: Table, owners: np.ndarray) -> np.ndarray:
    edges = table.whole_numbers(columns=2) - 1
    known = ((edges >= 0) & (edges < len(owners))).all(axis=1)
    table.require(known, f"node ids run from 1 to {len(owners)}, the rows of the graph indicator")
    table.require(owners[edges[:, 0]] == owners[edges[:, 1]], "the edge joins two graphs")
    return edges


def _grouped(owners: np.ndarray, num_graphs: int) -> list[np.ndarray]:
    """For each graph, the rows that belong to it, in the file's order."""
    ends = np.cumsum(np.bincount(owners, minlength=num_graphs))
    return np.split(np.argsort(owners, kind="stable"), ends[:-1])


def _targets(table: Table | None, num_graphs: int, are_classes: bool) -> list:
    if table is None:
        return [None] * num_graphs
    values = table.values
    if are_classes and table.is_whole().all():
        values = table.whole_numbers()
    return (values[:, 0] if values.shape[1] == 1 else values).tolist()
