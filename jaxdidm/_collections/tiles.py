"""How a matrix is cut into tiles within a memory budget, and how each is solved.

A checkpoint holds tiles by number. A change to how they are cut needs a new format and a migration.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import numpy as np

from jaxdidm import _memory
from jaxdidm._cascade.on_colours import ExactColours, SinkhornColours
from jaxdidm._cascade.pair import Solver
from jaxdidm._cascade.solve import solve_dense, solver_name
from jaxdidm._colours.colouring import Colouring, colour, merged
from jaxdidm._graph.collection import Collection
from jaxdidm._graph.graph import Graph
from jaxdidm._metrics.base import Metric
from jaxdidm._solvers.exact.solver import Exact
from jaxdidm._solvers.problem import Ragged
from jaxdidm._solvers.sinkhorn import tuning
from jaxdidm._threads import Workers

# A tile's or a matrix's arrays, under the names that `DistanceMatrix` gives them.
Parts = dict[str, np.ndarray]
Side: TypeAlias = Collection | Colouring  # colours alone serve the exact solver

# Not the number of threads, so that a job gives the same bits, and resumes, on any machine.
_EXACT_TILES_AT_ONCE = 4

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


def group_graphs(
    colouring: Colouring, most_rows: int, kinds: np.ndarray, sizes: np.ndarray
) -> list[np.ndarray]:
    """The members of each block: one graph, or graphs of one kind with `most_rows` in a table."""
    most_rows, tables = min(most_rows, _MOST_COLOURS), _table_rows(colouring)
    widths = np.zeros(colouring.num_colours, np.int64)
    if colouring.neighbourhoods:
        widths = colouring.neighbourhoods[-1].widths
    last_block = np.full((len(tables), colouring.table_size), -1)
    members: list[list[int]] = [[]]
    counts, neighbours = [int(colouring.has_blank)] * len(tables), 0
    # Masses depend on a graph's size, so graphs of one size share the most colours.
    for graph in np.lexsort((sizes, kinds)).tolist():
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


@dataclasses.dataclass(frozen=True)
class Recipe:
    """All that decides the bits of a result."""

    metric: Metric
    solver: Solver
    budget: int
    dtype: np.dtype

    @property
    def fields(self) -> dict[str, np.dtype]:
        """The arrays that a tile's result holds."""
        if isinstance(self.solver, Exact):
            return {"value": self.dtype}
        return dict.fromkeys(("value", "lower", "upper"), self.dtype) | {
            "converged": np.dtype(bool)
        }

    @property
    def bytes_per_pair(self) -> int:
        return sum(dtype.itemsize for dtype in self.fields.values())

    def blank(self, shape: tuple[int, int]) -> Parts:
        """Arrays that hold what the diagonal does."""
        return {
            name: (np.ones if name == "converged" else np.zeros)(shape, dtype)
            for name, dtype in self.fields.items()
        }

    def tiling(self, rows: Side, columns: Side | None) -> Tiling:
        # Half of Sinkhorn's budget goes to the tables, and half to the batches on the device.
        is_exact = isinstance(self.solver, Exact)
        bytes_per_entry = _memory.TABLE_BYTES[solver_name(self.solver)] * (1 if is_exact else 2)
        entries = self.budget // bytes_per_entry
        side = math.isqrt(entries // (_EXACT_TILES_AT_ONCE if is_exact else 1))

        def coloured(own: Side) -> Colouring:
            return own if isinstance(own, Colouring) else colour(own, self.metric, self.budget)

        def blocks(graphs: Any, colouring: Colouring, other_sizes: np.ndarray) -> list[Block]:
            # A graph is never split, so the other side's largest one limits this side's blocks.
            most_rows = min(side, entries // int(other_sizes.max()))
            dense = np.zeros(colouring.graphs.size, bool) if is_exact else colouring.dense_graphs()
            nodes, sizes = colouring.nodes, colouring.nodes.widths
            if graphs is colouring:  # its nodes may be merged, but the lightest tells the size
                sizes = -np.minimum.reduceat(nodes.masses, nodes.offsets[:-1])
            return [
                Block(at, own, colouring.take(own), [graphs.graph(i) for i in own[dense[own]]])
                for at, own in enumerate(group_graphs(colouring, most_rows, dense, sizes))
            ]

        row_colours = coloured(rows)
        row_sizes = table_sizes(row_colours)
        if columns is None:
            require_budget(row_sizes, None, bytes_per_entry, self.budget)
            return Tiling(blocks(rows, row_colours, row_sizes), None)
        column_colours = coloured(columns)
        column_sizes = table_sizes(column_colours)
        require_budget(row_sizes, column_sizes, bytes_per_entry, self.budget)
        return Tiling(
            blocks(rows, row_colours, column_sizes), blocks(columns, column_colours, row_sizes)
        )

    def solve(self, tile: Tile, workers: Workers) -> Parts:
        """On any thread of any process; Sinkhorn runs on that thread's default device."""
        sides = tile.rows.colouring, tile.columns.colouring
        if isinstance(self.solver, Exact):
            return {"value": ExactColours(self.metric, *sides, workers).distances()}
        with jax.enable_x64(self.dtype == np.float64):
            if not (tile.rows.graphs and tile.columns.graphs):
                own = SinkhornColours(self.metric, *sides, workers, self.solver, self.budget // 2)
                return own.run()[0]._asdict()
            parts, square = self.blank(tile.shape), tile.rows is tile.columns
            places = [(i, j) for i, j in np.ndindex(tile.shape) if i < j or not square]
            largest = max(g.num_nodes for block in (tile.rows, tile.columns) for g in block.graphs)
            size = tuning.dense_pairs_at_once(jax.default_backend() == "cpu", largest, self.budget)
            for start in range(0, len(places), size):
                workers.check()
                # The last batch is filled up with repeats, so that it compiles nothing new.
                batch: np.ndarray = np.resize(np.array(places[start : start + size]), (size, 2))
                pairs = [(tile.rows.graphs[i], tile.columns.graphs[j]) for i, j in batch]
                found = solve_dense(pairs, self.metric, self.solver)[0]
                for name, matrix in parts.items():
                    for entries in (batch.T, batch.T[::-1])[: 1 + square]:
                        matrix[tuple(entries)] = getattr(found, name)
            return parts
