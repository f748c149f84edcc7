"""RDKit's molecules as graphs of their heavy atoms."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxdidm._optional import require
from jaxdidm.io._options import Options
from jaxdidm.io._raw import Label, RawGraph, RawSet

_LOG_LINE = re.compile(r"^\[[\d:]+\] (?:ERROR: |SMILES Parse Error: )?(\S.*)", re.MULTILINE)


class Entry(NamedTuple):
    place: str
    text: str
    name: str
    label: Label | None = None


def rdkit() -> Any:
    return require("rdkit.Chem", "reading molecules")


def molecule_set(
    source: str,
    entries: list[Entry],
    parse: Callable[[str], Any],
    options: Options,
    unused: tuple[str, ...],
    found: frozenset[str] = frozenset(),
) -> RawSet:
    """`parse` gives a molecule. For bad text it raises `ValueError`, or logs and gives None."""
    logs = require("rdkit.rdBase", "reading molecules")
    table = rdkit().GetPeriodicTable()
    symbols = [table.GetElementSymbol(number) for number in range(119)]
    bond_names = {kind: name.lower() for name, kind in rdkit().BondType.names.items()}
    graphs, skipped = [], []
    with logs.BlockLogs():
        for position, entry in enumerate(entries):
            try:
                with logs.CaptureErrorLog() as log:
                    molecule = parse(entry.text)
                if molecule is None:
                    raise ValueError(f"the molecule does not parse ({_reason(log)})")
                if not molecule.GetNumAtoms():
                    raise ValueError("the molecule has no atoms")
            except ValueError as error:
                if not options.skip_invalid:
                    raise ValueError(
                        f"{entry.place}: {error}; mend it, or skip such molecules "
                        "(skip_invalid=True, or --skip-invalid)"
                    ) from None
                skipped.append(f"{entry.place}: {error}")
                continue
            elements, edges, bonds = _heavy_atoms(molecule, options.edge_features)
            graphs.append(
                RawGraph(
                    place=entry.place,
                    num_nodes=len(elements),
                    edges=edges,
                    node_labels=[[symbols[number] for number in elements]],
                    edge_labels=[[bond_names[x] for x in bonds]] if options.edge_features else None,
                    name=entry.name or str(position),
                    label=entry.label,
                )
            )
    if skipped and not graphs:
        raise ValueError(f"{source} holds no valid molecule; the first fault is in {skipped[0]}")
    ignored = ("bond types",) * (not options.edge_features) + ("any charges or stereochemistry",)
    return RawSet(
        source=source,
        graphs=graphs,
        unused=(*ignored, *unused),
        skipped=tuple(skipped),
        found=found,
        molecules=True,
    )


def _reason(log: Any) -> str:
    try:
        reason = _LOG_LINE.search(log.messages)
    except UnicodeDecodeError:  # RDKit quotes a fixed number of bytes, and may cut a character
        reason = None
    return f"{reason[1]:.160}" if reason else "RDKit gives no reason"


def _heavy_atoms(molecule: Any, with_types: bool) -> tuple[list[int], np.ndarray, list[Any]]:
    """Atomic numbers, bonds and bond types, without hydrogens, which only some files list."""
    elements = [molecule.GetAtomWithIdx(at).GetAtomicNum() for at in range(molecule.GetNumAtoms())]
    bonds = list(map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())))
    ends = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in bonds]
    edges = np.array(ends, np.int64).reshape(-1, 2)
    if 0 < elements.count(1) < len(elements):
        heavy = np.array(elements) != 1
        kept = heavy[edges].all(axis=1)
        elements = [number for number in elements if number != 1]
        bonds = [bond for bond, keep in zip(bonds, kept, strict=True) if keep]
        edges = (np.cumsum(heavy) - 1)[edges[kept]]
    return elements, edges, [bond.GetBondType() for bond in bonds] if with_types else []
