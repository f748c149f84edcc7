"""Text tables: the header, or else the cells, say whether the rows are molecules or edges."""

from jaxdidm.io import _edge_layout, _edge_list, _headings, _sheet, _smiles
from jaxdidm.io._files import File
from jaxdidm.io._molecules import Unparsed
from jaxdidm.io._options import Options
from jaxdidm.io._raw import RawSet


def read(file: File, options: Options) -> RawSet | Unparsed:
    source, lines = file.place, file.text().split("\n")
    first = next(_sheet.filled(lines), None)
    if first is None:
        raise ValueError(f"{source} holds no graphs")

    def scores(header: _sheet.Header) -> tuple[int, int]:
        return _edge_layout.score(header, lines, options), _smiles.score(header, options)

    header = _sheet.find_header(lines, lambda header: max(scores(header)))
    as_edges, as_smiles = scores(header) if header else (0, 0)
    if options.position("smiles") is not None:
        as_edges = 0
    elif options.position("source") is not None or file.ending in _edge_layout.ENDINGS:
        as_edges += as_smiles < 3
    if header and (as_edges, as_smiles) == (2, 1):
        raise ValueError(
            f"{source}, line {header.line}: the rows may be molecules or edges; name the smiles "
            "column or the source column (columns=, or --column ROLE=NAME)"
        )
    if as_edges <= as_smiles and (molecules := _smiles.from_table(source, lines, options)):
        return molecules
    if sheet := _edge_layout.sheet(source, lines, options, file.ending in _edge_layout.ENDINGS):
        return _edge_list.from_sheet(sheet, file.path.stem, options)
    wanted = [name for names in options.columns.values() for name in names]
    raise ValueError(
        f'{source}: found no header with a column "smiles", or with "source" and "target"'
        + (f" (you named {_headings.listed(wanted)})" if wanted else "")
        + "; add one, say which columns those are (columns=, or --column ROLE=NAME), or give the "
        f"format, such as edgelist or adjacency (format=, or --format). It starts with "
        f"{first[1]!r:.80}"
    )


def read_edges(file: File, options: Options) -> RawSet:
    sheet = _edge_layout.sheet(file.place, file.text().split("\n"), options, certain=True)
    if sheet is None:
        raise ValueError(f"{file.place} holds no edges")
    return _edge_list.from_sheet(sheet, file.path.stem, options)
