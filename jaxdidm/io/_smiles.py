"""SMILES: a .smi file, or a table with a column of them."""

import re
from pathlib import Path

from jaxdidm.io import _cells, _headings
from jaxdidm.io._molecules import Entry, molecule_set, rdkit
from jaxdidm.io._options import Options
from jaxdidm.io._raw import RawSet
from jaxdidm.io._sheet import Header, Sheet, find_header
from jaxdidm.io._text import read_file, tidy

NAMES = (
    *("name", "title", "moleculename", "compoundname", "id", "identifier"),
    *("molid", "moleculeid", "compoundid", "molecule", "compound"),
)
LABELS = ("label", "class", "activity", "y")
_USUAL = {
    "smiles": ("smiles", "canonicalsmiles", "isomericsmiles", "cxsmiles", "smile", "smi"),
    "name": NAMES,
    "label": LABELS,
}
# The SMILES, with any extension between bars; then the name, which a tab ends; then the rest.
_LINE = re.compile(r"\s*(\S+(?: \|[^|]*\|)?)\s*([^\t]*)(.*)")


def read_smi(path: Path, options: Options) -> RawSet:
    lines = read_file(path).split("\n")
    header = find_header(lines, lambda headings: score(headings, options) > 1)
    # A comment that mentions SMILES is no header, unless it also says where the names are.
    if header is not None and (
        not lines[header.line - 1].startswith("#")
        or "name" in _headings.assign(header.headings, _USUAL, options)
    ):
        return from_table(str(path), lines, header, options)
    entries, unused = [], set()
    for number, line in enumerate(lines, 1):
        if (parts := _LINE.match(line)) and not parts[1].startswith("#"):
            entries.append(Entry(f"{path}, line {number}", parts[1], tidy(parts[2])))
            if parts[3].strip():
                unused.add("columns after the name, which have no header")
    return molecule_set(str(path), entries, _parse, options, tuple(unused))


def score(headings: list[str], options: Options) -> int:
    """0 if no heading is that of SMILES, 1 if one only mentions them, and more if it is sure."""
    if "smiles" in _headings.found(headings, _USUAL, options):
        return 4
    if "smiles" in _headings.assign(headings, _USUAL, options):
        return 3
    return int(bool(_mentions(headings)))


def from_table(source: str, lines: list[str], header: Header, options: Options) -> RawSet:
    roles = _headings.assign(header.headings, _USUAL, options)
    roles.setdefault("smiles", _mentions(header.headings))
    sheet = Sheet(source, lines, header, roles)
    labels = _cells.labels(sheet.column("label"), sheet.place)
    cells = zip(sheet.column("smiles"), sheet.column("name"), labels, strict=True)
    entries = [Entry(sheet.place(row), *parts) for row, parts in enumerate(cells)]
    found = _headings.found(header.headings, _USUAL, options)
    return molecule_set(source, entries, _parse, options, sheet.unused(), found)


def _mentions(headings: list[str]) -> list[int]:
    return [at for at, heading in enumerate(headings) if "smiles" in _headings.plain(heading)]


def _parse(smiles: str) -> object:
    if not smiles:
        raise ValueError("the SMILES is missing")
    # RDKit would drop these at either end, and take what follows a space as a name.
    if not smiles.isascii() or " " in smiles.partition(" |")[0]:
        raise ValueError(f"the SMILES {smiles!r:.80} holds a space or a character outside ASCII")
    return rdkit().MolFromSmiles(smiles)
