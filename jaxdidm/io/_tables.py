"""Text tables: the header says whether the rows are molecules or edges."""

from pathlib import Path

from jaxdidm.io import _edge_list, _headings, _sheet, _smiles
from jaxdidm.io._options import Options
from jaxdidm.io._raw import RawSet
from jaxdidm.io._text import read_file


def read(path: Path, options: Options) -> RawSet:
    def score(headings: list[str]) -> int:
        return max(_smiles.score(headings, options), _edge_list.score(headings, options))

    lines = read_file(path).split("\n")
    header = _sheet.find_header(lines, score) or _edge_list.implied_header(path, lines)
    if header is None:
        first = next((line for line in lines if line.strip(" \t,;")), None)
        if first is None:
            raise ValueError(f"{path} holds no graphs")
        wanted = [name for names in options.columns.values() for name in names]
        raise ValueError(
            f'{path}: found no header with a column "smiles", or with "source" and "target"'
            + (f" (you named {_headings.listed(wanted)})" if wanted else "")
            + "; add one, or say which columns those are (columns=, or --column ROLE=NAME). "
            f"The file starts with {first!r:.80}"
        )
    as_edges, as_smiles = (kind.score(header.headings, options) for kind in (_edge_list, _smiles))
    if (as_edges, as_smiles) == (2, 1):
        raise ValueError(
            f"{path}, line {header.line}: the rows may be molecules or edges; name the smiles "
            "column or the source column (columns=, or --column ROLE=NAME)"
        )
    reader = _edge_list if as_edges > as_smiles else _smiles
    return reader.from_table(str(path), lines, header, options)
