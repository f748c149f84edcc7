"""SD files: molfiles with properties, each ended by a line of four dollar signs."""

import re
from collections.abc import Iterator
from pathlib import Path

from jaxdidm.io import _cells, _headings
from jaxdidm.io._molecules import Entry, molecule_set, rdkit
from jaxdidm.io._options import Options
from jaxdidm.io._raw import RawSet
from jaxdidm.io._smiles import LABELS, NAMES
from jaxdidm.io._text import read_file, tidy

_USUAL = {"name": NAMES, "label": LABELS}
_END = re.compile(r"^\$\$\$\$.*\n?", re.MULTILINE)
_COUNTS = re.compile(r"^[ \d]{6,}[vV][23]000\s*?$", re.MULTILINE)
_PROPERTY = re.compile(r"^>[^<\n]*<(.+)>.*\n(.*)", re.MULTILINE)


def read(path: Path, options: Options) -> RawSet:
    records = list(_records(read_file(path), path))
    headings = list(dict.fromkeys(key for *_, properties in records for key in properties))
    roles = _headings.assign(headings, _USUAL, options)
    found = _headings.found(headings, _USUAL, options)

    def column(role: str) -> list[str]:
        keys = [headings[position] for position in roles.get(role, [])]
        return [next(filter(None, map(record[2].get, keys)), "") for record in records]

    labels = _cells.labels(column("label"), lambda index: records[index][0])
    entries = []
    for (place, block, _), name, label in zip(records, column("name"), labels, strict=True):
        title = tidy(block.partition("\n")[0])
        entries.append(
            Entry(place, block, name or title if "name" in found else title or name, label)
        )
    others = _headings.others(headings, roles)
    unused = (f"properties {_headings.listed(others)}",) if others else ()
    return molecule_set(str(path), entries, _parse, options, unused, found)


def _records(text: str, path: Path) -> Iterator[tuple[str, str, dict[str, str]]]:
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
