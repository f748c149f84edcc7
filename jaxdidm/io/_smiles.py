"""SMILES: a .smi file, or a table with a column of them."""

import itertools
import re

from jaxdidm.io import _cells, _headings, _sheet
from jaxdidm.io._files import File
from jaxdidm.io._molecules import Entry, Unparsed, rdkit
from jaxdidm.io._options import Options, column_option
from jaxdidm.io._sheet import Header, Sheet

ENDINGS = (".smi", ".smiles", ".ism", ".cxsmiles", ".can")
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
_ATOM = r"\[[^\]]+\]|Br|Cl|[BCNOPSFIbcnops*]"
_LOOKS_LIKE_SMILES = re.compile(rf"({_ATOM})({_ATOM}|[-\d=#$:/\\.%()~<>])*( \|.*\|)?")
_SAMPLE_ROWS = 20


def read(file: File, options: Options) -> Unparsed:
    lines = file.text().split("\n")
    header = _sheet.find_header(lines, lambda header: score(header, options) > 1)
    # A comment that mentions SMILES is no header, unless it also says where the names are.
    if header is not None and (
        not lines[header.line - 1].startswith("#")
        or "name" in _headings.assign(header.headings, _USUAL, options, table=False)
    ):
        return _under(file.place, lines, header, None, options)
    is_table = file.ending not in ENDINGS
    if is_table or any(options.position(role) is not None for role in _USUAL):
        return from_table(file.place, lines, options) or _by_line(file.place, lines)
    return _by_line(file.place, lines)


def score(header: Header, options: Options) -> int:
    """0 if no heading is that of SMILES, 1 if one only mentions them, and more if it is sure."""
    by_name = options.position("smiles") is None
    if by_name and "smiles" in _headings.chosen(header.headings, _USUAL, options, table=False):
        return 4
    if set(map(_headings.plain, header.headings)).intersection(_USUAL["smiles"]):
        return 3
    return int(bool(_mentions(header.headings)))


def from_table(source: str, lines: list[str], options: Options) -> Unparsed | None:
    """None if neither a heading nor the cells show a column of SMILES."""
    if header := _sheet.find_header(lines, lambda header: score(header, options)):
        return _under(source, lines, header, None, options)
    shown = ((number, line) for number, line in _sheet.filled(lines) if line.lstrip()[:1] != "#")
    sample = list(itertools.islice(shown, _sheet.MOST_TITLE_LINES + _SAMPLE_ROWS))
    separator = _sheet.separator_of(sample[-1][1]) if sample else None
    rows = [_sheet.split(line, separator) for _, line in sample]
    position = options.position("smiles")
    position = _by_cells(source, rows[-_SAMPLE_ROWS:]) if position is None else position
    if position is None:
        return None
    molecular = [any(map(_LOOKS_LIKE_SMILES.fullmatch, x[position : position + 1])) for x in rows]
    first = molecular.index(True) if any(molecular) else 0
    if first and len(rows[first - 1]) >= len(rows[first]) - (separator is None):
        header = Header(line=sample[first - 1][0], separator=separator, headings=rows[first - 1])
        return _under(source, lines, header, position, options)
    positions = [int(x) for names in options.columns.values() for x in names if str(x).isdecimal()]
    if position == 0 and separator in (None, "\t") and not any(positions):
        return _by_line(source, [""] * (sample[first][0] - 1) + lines[sample[first][0] - 1 :])
    width = max(map(len, rows[first:]))
    if separator is None and options.position("name") == max([position, *positions]):
        width = min(width, max(positions) + 1)  # so that the name takes the rest of the line
    header = Header(line=sample[first][0] - 1, separator=separator, headings=[""] * width)
    return _under(source, lines, header, position, options)


def parse(smiles: str) -> object:
    if not smiles:
        raise ValueError("the SMILES is missing")
    # RDKit would drop these at either end, and take what follows a space as a name.
    if not smiles.isascii() or " " in smiles.partition(" |")[0]:
        raise ValueError(f"the SMILES {smiles!r:.80} holds a space or a character outside ASCII")
    return rdkit().MolFromSmiles(smiles)


def _by_line(source: str, lines: list[str]) -> Unparsed:
    entries, unused = [], set()
    for number, line in enumerate(lines, 1):
        if (parts := _LINE.match(line)) and not parts[1].startswith("#"):
            entries.append(Entry(f"{source}, line {number}", parts[1], _cells.tidy(parts[2])))
            if parts[3].strip():
                unused.add("columns after the name, which have no header")
    return Unparsed(source, entries, parse, tuple(unused), frozenset({"smiles"}))


def _by_cells(source: str, rows: list[list[str]]) -> int | None:
    """The column that mostly holds SMILES. Single letters are more often names or classes."""
    columns = itertools.zip_longest(*rows, fillvalue="")
    matches = [list(filter(_LOOKS_LIKE_SMILES.fullmatch, column)) for column in columns]
    found = [
        at
        for at, cells in enumerate(matches)
        if 2 * len(cells) >= len(rows) and any(sum(map(str.isalpha, cell)) > 2 for cell in cells)
    ]
    if len(found) > 1:
        raise ValueError(
            f"{source}: {_headings.listed(found)} could each hold the SMILES; choose one "
            + column_option("smiles", found[0])
        )
    return found[0] if found else None


def _under(
    source: str, lines: list[str], header: Header, position: int | None, options: Options
) -> Unparsed:
    headings = header.headings
    found = _headings.chosen(headings, _USUAL, options, table=True)
    if position is not None and position >= len(headings):
        raise ValueError(f"{source} has no column at position {position}; positions start at 0")
    free = ["" if at == position else heading for at, heading in enumerate(headings)]
    roles = _headings.assign(free, _USUAL, options, table=True) | found
    roles.setdefault("smiles", _mentions(headings) if position is None else [position])
    _headings.require_distinct(headings, roles, options, f"{source}, line {header.line}")
    sheet = Sheet(source, headings, _sheet.rows_under(source, lines, header), roles)
    names = sheet.column("name")
    if "name" in roles or (position is not None and "name" not in options.columns):
        for at, heading in enumerate(map(_headings.plain, headings)):
            spare = all(at not in taken for taken in roles.values())
            if spare and (heading in NAMES or heading.endswith("id")) and not all(names):
                names = [name or other for name, other in zip(names, sheet.cells[at], strict=True)]
                roles.setdefault("name", []).append(at)
    labels = _cells.targets(sheet.columns("label"), len(sheet), sheet.place)
    cells = zip(sheet.column("smiles"), names, labels, strict=True)
    entries = [Entry(sheet.place(row), *parts) for row, parts in enumerate(cells)]
    return Unparsed(source, entries, parse, sheet.unused(), frozenset(found))


def _mentions(headings: list[str]) -> list[int]:
    return [at for at, heading in enumerate(headings) if "smiles" in _headings.plain(heading)]
