"""RDKit's molecules as graphs of their heavy atoms."""

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxdidm._optional import require
from jaxdidm.io._chemistry import atom_features
from jaxdidm.io._options import Options
from jaxdidm.io._raw import RawGraph, RawSet, refuse_or_skip

_LOG_LINE = re.compile(r"^\[[\d:]+\] (?:ERROR: |SMILES Parse Error: )?(\S.*)", re.MULTILINE)
# Up to this many atoms, one call for the adjacency matrix is quicker than three for each bond.
_MOST_FOR_A_MATRIX = 150


class Entry(NamedTuple):
    place: str
    text: Any
    name: str
    label: Any = None


class Unparsed(NamedTuple):
    """A file's molecules as text, so that other processes can each parse a piece."""

    source: str
    entries: list[Entry]
    parse: Callable[[Any], Any]  # for bad text it raises `ValueError`, or logs and gives None
    unused: tuple[str, ...] = ()
    found: frozenset[str] = frozenset()
    start: int = 0  # the first entry's position in the file

    def piece(self, start: int, stop: int) -> "Unparsed":
        return self._replace(entries=self.entries[start:stop], start=start)

    def parsed(self, options: Options) -> RawSet:
        logs = require("rdkit.rdBase", "reading molecules")
        graphs, skipped = [], []
        with logs.BlockLogs():
            for position, entry in enumerate(self.entries, self.start):
                try:
                    molecule = self.parse(entry.text)
                    if molecule is None:
                        with logs.CaptureErrorLog() as log:
                            self.parse(entry.text)
                        raise ValueError(f"the molecule does not parse ({_reason(log)})")
                    graphs.append(_raw_graph(molecule, entry, position, options))
                except ValueError as error:
                    skipped.append(refuse_or_skip(f"{entry.place}: {error}", "molecules", options))
        ignored = ("bond types",) * (not options.edge_features)
        ignored += ("any " + "charges or " * (not options.chemistry) + "stereochemistry",)
        return RawSet(
            source=self.source,
            graphs=graphs,
            unused=(*ignored, *self.unused),
            skipped=tuple(skipped),
            found=self.found,
            molecules=True,
        )


@functools.cache
def rdkit() -> Any:
    return require("rdkit.Chem", "reading molecules")


def _reason(log: Any) -> str:
    try:
        reason = _LOG_LINE.search(log.messages)
    except UnicodeDecodeError:  # RDKit quotes a fixed number of bytes, and may cut a character
        reason = None
    return f"{reason[1]:.160}" if reason else "RDKit gives no reason"


def _raw_graph(molecule: Any, entry: Entry, position: int, options: Options) -> RawGraph:
    """Without hydrogens, which only some files list."""
    chem = rdkit()
    if not molecule.GetNumAtoms():
        raise ValueError("the molecule has no atoms")
    atoms = map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms()))
    elements = list(map(_symbols().__getitem__, map(chem.Atom.GetAtomicNum, atoms)))
    attributes = atom_features(molecule) if options.chemistry else None
    kinds = None
    if options.edge_features or len(elements) > _MOST_FOR_A_MATRIX:
        bonds = list(map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())))
        ends = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in bonds]
        edges = np.array(ends, np.int64).reshape(-1, 2)
        kinds = np.array([bond.GetBondType().name.lower() for bond in bonds])
    else:
        edges = np.array(chem.GetAdjacencyMatrix(molecule, force=True).nonzero()).T
    if 0 < elements.count("H") < len(elements):
        heavy = np.array(elements) != "H"
        kept = heavy[edges].all(axis=1)
        elements = [symbol for symbol in elements if symbol != "H"]
        attributes = None if attributes is None else attributes[heavy]
        kinds = None if kinds is None else kinds[kept]
        edges = (np.cumsum(heavy) - 1)[edges[kept]]
    return RawGraph(
        place=entry.place,
        num_nodes=len(elements),
        edges=edges,
        node_labels=[elements],
        node_attributes=attributes,
        edge_labels=[kinds.tolist()] if options.edge_features and kinds is not None else None,
        name=entry.name or str(position),
        label=entry.label,
    )


@functools.cache
def _symbols() -> list[str]:
    return list(map(rdkit().GetPeriodicTable().GetElementSymbol, range(119)))
