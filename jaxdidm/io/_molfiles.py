"""Molecules in the formats that RDKit reads besides SMILES: SDF, MOL2, PDB and InChI."""

import re
from collections.abc import Iterator

from jaxdidm.io import _cells, _headings, _sheet
from jaxdidm.io._cells import tidy
from jaxdidm.io._files import File
from jaxdidm.io._molecules import Entry, Unparsed, rdkit
from jaxdidm.io._options import Options
from jaxdidm.io._smiles import LABELS, NAMES

_USUAL = {"name": NAMES, "label": LABELS}
_END = re.compile(r"^\$\$\$\$.*\n?", re.MULTILINE)
_COUNTS = re.compile(r"^[ \d]{6,}[vV][23]000\s*?$", re.MULTILINE)
_PROPERTY = re.compile(r"^>[^<\n]*<(.+)>.*\n(.*)", re.MULTILINE)


def read_sdf(file: File, options: Options) -> Unparsed:
    # Suppliers' properties come in any encoding; only one that is used must be UTF-8.
    records = list(_records(file.text("replace"), file.place))
    headings = list(dict.fromkeys(key for *_, properties in records for key in properties))
    roles = _headings.assign(headings, _USUAL, options, table=False)
    found = frozenset(_headings.chosen(headings, _USUAL, options, table=False))

    def column(positions: list[int]) -> list[str]:
        keys = [headings[position] for position in positions]
        return [next(filter(None, map(record[2].get, keys)), "") for record in records]

    several = "label" in found and len(options.columns["label"]) > 1
    groups = [[at] for at in roles["label"]] if several else [roles.get("label", [])]
    labels = _cells.targets(list(map(column, groups)), len(records), lambda at: records[at][0])
    entries, names = [], column(roles.get("name", []))
    for (place, block, _), name, label in zip(records, names, labels, strict=True):
        title = tidy(block.partition("\n")[0]) * (options.columns.get("name") != [])
        name = name or title if "name" in found else title or name
        if "\ufffd" in f"{name}{label}":
            raise ValueError(
                f"{place}: its name or label is not UTF-8 text; save the file as UTF-8"
            )
        entries.append(Entry(place, block, name, label))
    others = _headings.others(headings, roles)
    unused = (f"properties {_headings.listed(others)}",) if others else ()
    return Unparsed(file.place, entries, _parse, unused, found)


def read_mol2(file: File, options: Options) -> Unparsed:
    start = "@<TRIPOS>MOLECULE"
    entries = [
        Entry(f"{file.place}, molecule {at}", start + block, tidy(f"{block}\n".split("\n")[1]))
        for at, block in enumerate(file.text().split(start)[1:], 1)
    ]
    return Unparsed(file.place, entries, _parse_mol2)


def read_pdb(file: File, options: Options) -> Unparsed:
    entry = Entry(file.place, file.text("replace"), file.path.stem)
    return Unparsed(file.place, [entry], _parse_pdb)


def read_inchi(file: File, options: Options) -> Unparsed:
    entries = [
        Entry(f"{file.place}, line {number}", line.split()[0], " ".join(line.split()[1:]))
        for number, line in _sheet.filled(file.text().split("\n"))
        if line.strip() and not _sheet.is_comment(line)
    ]
    return Unparsed(file.place, entries, _parse_inchi)


def _parse_mol2(block: str) -> object:
    return rdkit().MolFromMol2Block(block + "\n")


def _parse_pdb(block: str) -> object:
    return rdkit().MolFromPDBBlock(block)


def _parse_inchi(text: str) -> object:
    return rdkit().MolFromInchi(text)


def _records(text: str, path: str) -> Iterator[tuple[str, str, dict[str, str]]]:
    """Each record's place, its molfile, and the first line of each property."""
    line = 1
    for record in _END.split(text):
        if record.strip():
            # The three lines above the counts may be blank, so count back from there.
            counts = _COUNTS.search(record)
            above = record.count("\n", 0, counts.start()) if counts else 3
            extra = above - 3
            block = record.split("\n", extra)[-1] if extra > 0 else "\n" * -extra + record
            if record[: -len(block)].strip():
                block, extra = record, 0  # more than blank lines, which RDKit will refuse
            properties = _PROPERTY.findall(block.partition("\nM  END")[2])
            place = f"{path}, line {line + max(extra, 0)}"
            yield place, block, {tidy(key): tidy(value) for key, value in properties}
        line += record.count("\n") + 1


def _parse(block: str) -> object:
    if block.count("\nM  END") > 1:
        raise ValueError("two molecules have no line $$$$ between them")
    supplier = rdkit().SDMolSupplier()  # unlike MolFromMolBlock, it logs its reasons as errors
    supplier.SetData(block.rstrip() + "\n\n$$$$\n")
    return next(supplier, None)
