"""Adjacency matrices: Matrix Market, NumPy's, SciPy's and MATLAB's files, and tables of text."""

import io
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxdidm.io import _cells, _headings, _sheet
from jaxdidm.io._files import File, require_room
from jaxdidm.io._options import Options, column_option
from jaxdidm.io._raw import RawGraph, RawSet, library_errors, require_nodes


def read_market(file: File, options: Options) -> RawSet:
    from scipy.io import mminfo, mmread

    text = file.text("replace").lstrip()  # only its comments hold words
    if text[:15].lower().lstrip("%").startswith("matrixmarket"):
        text = "%%MatrixMarket" + text.lstrip("%")[len("matrixmarket") :].lower() + "\n"
    with library_errors(file.place, "Matrix Market"):
        rows, _, entries, *_ = mminfo(io.BytesIO(text.encode()))
    require_nodes(rows + entries, file.place)
    with library_errors(file.place, "Matrix Market"):
        matrix = mmread(io.BytesIO(text.encode()))
    return _set(file, {"": matrix}, options)


def read_arrays(file: File, options: Options) -> RawSet:
    """A matrix or a stack of them, or several by name. Nothing is unpickled."""
    from scipy import io as scipy_io
    from scipy import sparse

    data = io.BytesIO(file.data())
    with library_errors(file.place, "array"):
        if zipfile.is_zipfile(data):
            require_room(sum(x.file_size for x in zipfile.ZipFile(data).infolist()), file.place)
        data.seek(0)
        if data.getbuffer()[:6] == b"MATLAB":
            arrays = scipy_io.loadmat(data, simplify_cells=True)
            arrays = arrays.get("Problem", arrays)  # as in the SuiteSparse collection
            arrays = {name: x for name, x in arrays.items() if np.ndim(x) > 1 or sparse.issparse(x)}
        else:
            loaded = np.load(data, allow_pickle=False)
            arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
            if arrays.keys() >= {"format", "shape"}:
                data.seek(0)
                arrays = {"": sparse.load_npz(data)}
                getattr(arrays[""], "check_format", lambda: None)()
    return _set(file, arrays, options)


def read_table(file: File, options: Options) -> RawSet:
    """Under any title, and with or without the nodes' names above and before the numbers."""
    lines = [x for x in _sheet.filled(file.text().split("\n")) if not _sheet.is_comment(x[1])]
    if not lines:
        raise ValueError(f"{file.place} holds no graphs")
    separator = _sheet.separator_of(lines[-1][1])
    rows = [_sheet.split(line.rstrip(" \t,;"), separator) for _, line in lines]
    width = len(rows[-1])
    start = next(
        at
        for at, row in enumerate(rows)
        if (row[1:] and _cells.is_number(row[-1])) or row is rows[-1]
    )

    def are_names(cells: list[str]) -> bool:
        counted = ([str(at + first) for at in range(len(cells))] for first in (0, 1))
        return cells in counted or not any(map(_cells.is_number, cells))

    header = rows[start - 1] if start else []
    top, *below = rows[start:]
    if below and (
        (not _cells.is_number(top[0]) and top[1:] == [row[0] for row in below])
        or (len(below) == len(top) and are_names(top))
    ):
        header, start = rows[start], start + 1
    body, first_cells = rows[start:], [row[0] for row in rows[start:]]
    named = width == len(body) + 1 and (
        header[-len(body) :] == first_cells or are_names(first_cells)
    )
    if named and header[-len(body) :] != first_cells and set(header) >= set(first_cells):
        raise ValueError(f"{file.place}: the rows and the columns are not in the same order")
    matrix = []
    for (number, _), row in zip(lines[start:], body, strict=True):
        place = f"{file.place}, line {number}"
        if len(row) - named != len(body):
            raise ValueError(
                f"{place}: {len(row) - named} numbers in one of {len(body)} rows; "
                "an adjacency matrix is square"
            )
        matrix.append(_cells.numbers(row[named:], _always(place), "entry"))
    return _set(file, {"": np.array(matrix)}, options)


def _always(place: str) -> Callable[[int], str]:
    return lambda _: place


def _set(file: File, arrays: dict[str, Any], options: Options) -> RawSet:
    names = list(arrays)
    found = _headings.chosen(names, {"weight": ()}, options, table=False)
    square = [x for x in names if arrays[x].ndim in (2, 3) and len({*arrays[x].shape[-2:]}) == 1]
    taken = [names[at] for at in found.get("weight", [])] or square or names[:1]
    if len(taken) != 1:
        raise ValueError(
            f"{file.place} holds {len(taken)} matrices {_headings.listed(taken)}; name the "
            f"adjacency matrix {column_option('weight')}"
        )
    matrices = arrays[taken[0]]
    if taken[0] not in square or matrices.dtype.kind not in "biuf":
        raise ValueError(
            f"{file.place}: an adjacency matrix is square and real; got {matrices.dtype} "
            f"of shape {matrices.shape}"
        )
    if matrices.ndim == 2:
        graphs = [_graph(matrices, file.place, file.path.stem, options)]
    else:
        places = (f"{file.place}, matrix {at}" for at in range(len(matrices)))
        graphs = [_graph(*own, None, options) for own in zip(matrices, places, strict=True)]
    unused = tuple(f'array "{name}"' for name in names if name != taken[0])
    return RawSet(source=file.place, graphs=graphs, unused=unused, found=frozenset(found))


def _graph(matrix: Any, place: str, name: str | None, options: Options) -> RawGraph:
    from scipy import sparse

    require_nodes(matrix.shape[0], place)
    entries = sparse.coo_array(matrix.astype(np.float64))
    entries.sum_duplicates()
    entries.eliminate_zeros()
    weights = None if options.columns.get("weight") == [] else entries.data
    if weights is not None and not (usable := np.isfinite(weights) & (weights > 0)).all():
        at = usable.argmin()
        raise ValueError(
            f"{place}: row {entries.row[at] + 1}, column {entries.col[at] + 1} holds "
            f"{weights[at]}, but a weight is finite and not negative; mend it, or read only "
            f"where the edges are {column_option('weight', None)}"
        )
    return RawGraph(
        place=place,
        num_nodes=matrix.shape[0],
        edges=np.column_stack([entries.row, entries.col]).astype(np.int64),
        edge_weights=weights,
        directed=True,
        name=name,
    )
