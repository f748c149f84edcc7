"""Which reader a path gets."""

import dataclasses
import errno
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from jaxdidm.io import _edge_layout, _files, _matrices, _molfiles, _smiles, _tables, _tu
from jaxdidm.io import _networkx_formats as networks
from jaxdidm.io._download import fetch_tu
from jaxdidm.io._files import File
from jaxdidm.io._headings import listed, plain
from jaxdidm.io._molecules import Unparsed
from jaxdidm.io._options import Options
from jaxdidm.io._raw import RawSet

_READERS: dict[str, tuple[Callable[[File, Options], RawSet | Unparsed], tuple[str, ...]]] = {
    "smiles": (_smiles.read, _smiles.ENDINGS),
    "sdf": (_molfiles.read_sdf, (".sdf", ".sd", ".mol")),
    "mol2": (_molfiles.read_mol2, (".mol2",)),
    "pdb": (_molfiles.read_pdb, (".pdb", ".ent")),
    "inchi": (_molfiles.read_inchi, (".inchi",)),
    "table": (_tables.read, (".csv", ".tsv", ".txt", *_edge_layout.ENDINGS)),
    "edgelist": (_tables.read_edges, ()),
    "adjlist": (networks.read_adjlist, (".adjlist",)),
    "adjacency": (_matrices.read_table, (".adj",)),
    "mtx": (_matrices.read_market, (".mtx", ".mm")),
    "array": (_matrices.read_arrays, (".npy", ".npz", ".mat")),
    "graphml": (networks.read_graphml, (".graphml",)),
    "gexf": (networks.read_gexf, (".gexf",)),
    "gml": (networks.read_gml, (".gml",)),
    "pajek": (networks.read_pajek, (".net", ".paj", ".pajek")),
    "graph6": (networks.read_graph6, (".g6", ".s6", ".graph6", ".sparse6")),
    "json": (networks.read_json, (".json", ".jsonl", ".ndjson")),
}
_BY_ENDING = {ending: name for name, (_, endings) in _READERS.items() for ending in endings}
FORMATS = (*_READERS, "tu", "ogb")
_ALIASES = {"matrixmarket": "mtx", "nodelink": "json", "edges": "edgelist", "matrix": "adjacency"}
_NO_DATA = ("readme", "license", "licence", "citation")


def known(format: str | None) -> str | None:
    """A format's own name, from any that it goes by."""
    name = plain(str(format))
    name = name if name in FORMATS else _ALIASES.get(name) or _BY_ENDING.get(f".{name}", "")
    if not name and format is not None:
        raise ValueError(f"format must be one of {', '.join(FORMATS)}; got {format!r}")
    return name or None


def read_path(given: str | os.PathLike[str], options: Options) -> RawSet | Unparsed:
    if isinstance(given, str) and given[:3].lower() == "tu:":
        given = fetch_tu(given[3:])
    path = Path(os.path.expanduser(given))
    if not os.fspath(given) or not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(given))
    if path.is_dir():
        return _read_several(str(path), _files.in_folder(path), options)
    file = File.on_disk(path)
    if file.ending in _files.ARCHIVES:
        return _read_several(file.place, [_files.in_archive(file)], options)
    if options.format in (None, "tu") and _tu.is_edge_file(file):
        return _tu.read(file.place, file, next(_files.in_folder(path.parent)), options)
    return _read_file(file, options)


def parsed(found: RawSet | Unparsed, options: Options) -> RawSet:
    raw_set = found.parsed(options) if isinstance(found, Unparsed) else found
    if options.directed is False:
        graphs = [dataclasses.replace(raw, directed=False) for raw in raw_set.graphs]
        return dataclasses.replace(raw_set, graphs=graphs)
    return raw_set


def _read_file(file: File, options: Options) -> RawSet | Unparsed:
    name = options.format or _BY_ENDING.get(file.ending)
    if name in ("tu", "ogb"):
        raise ValueError(f"{file.place}: a set in the format {name} is a folder or an archive")
    if name is None:
        raise ValueError(
            f"{file.place}: unknown format; name it (format=, or --format): {', '.join(FORMATS)}"
        )
    return _READERS[name][0](file, options)


def _read_several(source: str, levels: Iterable[list[File]], options: Options) -> RawSet | Unparsed:
    """A TU or OGB set if there is one, and otherwise every file of graphs."""
    files: list[File] = []
    for level in levels:
        for name, marks, read in (
            ("tu", _tu.is_edge_file, _tu.read),
            ("ogb", _tu.is_ogb_sizes, _tu.read_ogb),
        ):
            found = sorted(filter(marks, level), key=_natural)
            if options.format in (None, name) and found:
                if len(found) > 1:
                    raise ValueError(
                        f"{source} holds {len(found)} {name.upper()} data sets, such as "
                        f"{found[0].place} and {found[1].place}; give the folder or the _A.txt "
                        "file of one"
                    )
                return read(source, found[0], level, options)
        files += level
    if options.format in (None, "tu"):
        _tu.refuse_without_edges(source, files)
    data = [x for x in sorted(files, key=_natural) if not x.path.stem.lower().startswith(_NO_DATA)]
    wanted = [options.format] if options.format else _READERS
    taken = [x for x in data if _BY_ENDING.get(x.ending) in wanted]
    taken = taken or (data if options.format in _READERS else [])
    if not taken:
        raise ValueError(
            f"{source} holds no TU data set (NAME_A.txt), OGB set (num-node-list.csv) or file of a "
            "known format; name the files' format (format=, or --format)"
        )
    _files.require_room(sum(file.size for file in taken), source)
    if len(files) == 1 and not Path(source).is_dir():
        return _read_file(taken[0], options)
    left = sorted({x.stored_as.name for x in data} - {x.stored_as.name for x in taken})
    return _joined(source, taken, (f"files {listed(left)}",) if left else (), options)


def _joined(source: str, files: list[File], unused: tuple[str, ...], options: Options) -> RawSet:
    sets, graphs = [parsed(_read_file(file, options), options) for file in files], []
    for file, own in zip(files, sets, strict=True):
        alone = len(own.graphs) + len(own.skipped) == 1
        for position, raw in enumerate(own.graphs):
            if raw.name in (None, str(position)):
                raw = dataclasses.replace(raw, name=file.path.stem + f" {position}" * (not alone))
            graphs.append(raw)
    return RawSet(
        source=source,
        graphs=graphs,
        unused=(*dict.fromkeys(part for own in sets for part in own.unused), *unused),
        skipped=tuple(fault for own in sets for fault in own.skipped),
        found=frozenset[str]().union(*(own.found for own in sets)),
        molecules=all(own.molecules for own in sets),
        labels_name_nodes=all(own.labels_name_nodes for own in sets),
    )


def _natural(file: File) -> tuple[list[tuple[int, str]], str]:
    """g2 before g10."""
    parts = re.split(r"([0-9]+)", file.place.casefold())
    return [
        (len(x.lstrip("0")), x.lstrip("0")) if at % 2 else (0, x) for at, x in enumerate(parts)
    ], file.place
