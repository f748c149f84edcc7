"""Cutting a distance matrix into tiles whose cost tables fit a memory budget.

A checkpoint holds tiles by number. A change to how they are cut needs a new format and a migration.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from jaxdidm import _memory
from jaxdidm._colours.colouring import Colouring, merged
from jaxdidm._graph.graph import Graph
from jaxdidm._solvers.problem import Ragged

# Larger blocks would share more colours, but their tables leave the processor's cache.
_MOST_COLOURS = 2048
# These two keep a tile to seconds, so that progress shows and threads finish together.
_MOST_NEIGHBOURS = 16_384
_MOST_GRAPHS = 512


@dataclasses.dataclass(frozen=True)
class Block:
    """Some graphs of a collection, coloured together."""

    number: int
    indices: np.ndarray
    colouring: Colouring
    graphs: Sequence[Graph] = ()  # only where the solver needs more than their colours


@dataclasses.dataclass(frozen=True, slots=True)
class Tile:
    rows: Block
    columns: Block

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows.indices), len(self.columns.indices)

    @property
    def entries(self) -> int:
        """The size of its largest table."""
        colours = self.rows.colouring.table_size * self.columns.colouring.table_size
        return max(colours, math.prod(self.shape))

    @property
    def num_pairs(self) -> int:
        height, width = self.shape
        return height * (height - 1) // 2 if self.rows is self.columns else height * width


@dataclasses.dataclass(frozen=True)
class Tiling:
    """The blocks of both sides. Without `columns` the matrix is square, and symmetric."""

    rows: list[Block]
    columns: list[Block] | None

    def tiles(self) -> list[Tile]:
        """Tiles that cover the matrix, or its upper triangle."""
        return [
            tile
            for rows in self.rows
            for columns in (self.rows[rows.number :] if self.columns is None else self.columns)
            if (tile := Tile(rows, columns)).num_pairs
        ]


def table_sizes(colouring: Colouring) -> np.ndarray:
    """For each graph alone, the most rows in one of its cost tables."""
    return np.max([rows.widths for rows in _table_rows(colouring)], axis=0) + colouring.has_blank


def require_budget(
    rows: np.ndarray, columns: np.ndarray | None, bytes_per_entry: int, budget: int
) -> int:
    """The bytes that the largest pair needs, from `table_sizes`; refused if over the budget."""
    if columns is None and len(rows) == 1:
        return 0
    if columns is None:
        (first, second), columns = sorted(np.argsort(rows)[-2:]), rows
    else:
        first, second = rows.argmax(), columns.argmax()
    needed = int(rows[first]) * int(columns[second]) * bytes_per_entry
    _memory.require_host(needed, f"the pair of graphs {first} and {second}")
    if needed > budget:
        raise ValueError(
            f"graphs {first} and {second} need {_memory.format_size(needed)} together, over the "
            f"memory budget of {_memory.format_size(budget)}; raise the budget"
        )
    return needed


def group_graphs(colouring: Colouring, most_rows: int, kinds: np.ndarray) -> list[np.ndarray]:
    """The members of each block: one graph, or graphs of one kind with `most_rows` in a table."""
    most_rows, tables = min(most_rows, _MOST_COLOURS), _table_rows(colouring)
    widths = np.zeros(colouring.num_colours, np.int64)
    if colouring.neighbourhoods:
        widths = colouring.neighbourhoods[-1].widths
    last_block = np.full((len(tables), colouring.table_size), -1)
    members: list[list[int]] = [[]]
    counts, neighbours = [int(colouring.has_blank)] * len(tables), 0
    # Masses depend on a graph's size, so graphs of one size share the most colours.
    for graph in np.lexsort((colouring.nodes.widths, kinds)).tolist():
        own = [rows.points[rows.offsets[graph] : rows.offsets[graph + 1]] for rows in tables]
        new = [rows[last[rows] != len(members)] for rows, last in zip(own, last_block, strict=True)]
        if members[-1] and (
            any(count + len(rows) > most_rows for count, rows in zip(counts, new, strict=True))
            or neighbours + widths[new[0]].sum() > _MOST_NEIGHBOURS
            or len(members[-1]) >= min(_MOST_GRAPHS, most_rows)
            or kinds[graph] != kinds[members[-1][0]]
        ):
            members.append([])
            counts, neighbours, new = [int(colouring.has_blank)] * len(tables), 0, own
        members[-1].append(graph)
        for table, rows in enumerate(new):
            last_block[table, rows] = len(members)
            counts[table] += len(rows)
        neighbours += widths[new[0]].sum()
    return [np.array(indices) for indices in members]


def _table_rows(colouring: Colouring) -> list[Ragged]:
    """Each graph's distinct last colours; then, if edge features count, its distinct arrivals."""
    colours = _distinct(colouring.nodes, colouring.num_colours)  # of massless nodes too
    if not colouring.arrivals:
        return [colours]
    reached = colouring.neighbourhoods[-1].take(colours.points)
    by_graph = reached._replace(offsets=reached.offsets[colours.offsets])
    return [colours, _distinct(by_graph, colouring.table_size)]


def _distinct(measures: Ragged, num_points: int) -> Ragged:
    counted = measures._replace(masses=np.ones(len(measures.points)))
    return merged(counted, np.arange(num_points))
