"""How the tiles of one job are cut and solved: all that decides the bits of its result."""

import dataclasses
import math

import jax
import numpy as np

from jaxdidm import _memory
from jaxdidm._cascade.on_colours import ExactColours, SinkhornColours
from jaxdidm._cascade.pair import Solver
from jaxdidm._cascade.solve import solve_dense, solver_name
from jaxdidm._collections.tiles import (
    Block,
    Tile,
    Tiling,
    group_graphs,
    require_budget,
    table_sizes,
)
from jaxdidm._colours.colouring import Colouring, colour
from jaxdidm._graph.collection import Collection
from jaxdidm._metrics.base import Metric
from jaxdidm._solvers.exact.solver import Exact
from jaxdidm._solvers.sinkhorn import tuning
from jaxdidm._threads import Workers

# A tile's or a matrix's arrays, under the names that `DistanceMatrix` gives them.
Parts = dict[str, np.ndarray]

# Not the number of threads, so that a job gives the same bits, and resumes, on any machine.
_EXACT_TILES_AT_ONCE = 4


@dataclasses.dataclass(frozen=True)
class Recipe:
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

    def tiling(self, rows: Collection, columns: Collection | None) -> Tiling:
        # Half of Sinkhorn's budget goes to the tables, and half to the batches on the device.
        is_exact = isinstance(self.solver, Exact)
        bytes_per_entry = _memory.TABLE_BYTES[solver_name(self.solver)] * (1 if is_exact else 2)
        entries = self.budget // bytes_per_entry
        side = math.isqrt(entries // (_EXACT_TILES_AT_ONCE if is_exact else 1))

        def blocks(
            graphs: Collection, colouring: Colouring, other_sizes: np.ndarray
        ) -> list[Block]:
            # A graph is never split, so the other side's largest one limits this side's blocks.
            most_rows = min(side, entries // int(other_sizes.max()))
            dense = np.zeros(len(graphs), bool) if is_exact else colouring.dense_graphs()
            return [
                Block(at, own, colouring.take(own), [graphs.graph(i) for i in own[dense[own]]])
                for at, own in enumerate(group_graphs(colouring, most_rows, dense))
            ]

        row_colours = colour(rows, self.metric)
        row_sizes = table_sizes(row_colours)
        if columns is None:
            require_budget(row_sizes, None, bytes_per_entry, self.budget)
            return Tiling(blocks(rows, row_colours, row_sizes), None)
        column_colours = colour(columns, self.metric)
        column_sizes = table_sizes(column_colours)
        require_budget(row_sizes, column_sizes, bytes_per_entry, self.budget)
        return Tiling(
            blocks(rows, row_colours, column_sizes), blocks(columns, column_colours, row_sizes)
        )

    def solve(self, tile: Tile, workers: Workers) -> Parts:
        """On any thread of any process; Sinkhorn runs on that thread's default device."""
        sides = tile.rows.colouring, tile.columns.colouring
        if isinstance(self.solver, Exact):
            return {"value": ExactColours(self.metric, *sides, workers).run()[0]}
        with jax.enable_x64(self.dtype == np.float64):
            if not (tile.rows.graphs and tile.columns.graphs):
                on_colours = SinkhornColours(
                    self.metric, *sides, workers, self.solver, self.budget // 2
                )
                return on_colours.run()[0]._asdict()
            parts, square = self.blank(tile.shape), tile.rows is tile.columns
            places = [(i, j) for i, j in np.ndindex(tile.shape) if i < j or not square]
            largest = max(g.num_nodes for block in (tile.rows, tile.columns) for g in block.graphs)
            size = tuning.dense_pairs_at_once(jax.default_backend() == "cpu", largest, self.budget)
            for start in range(0, len(places), size):
                workers.check()
                # The last batch is filled up with repeats, so that it compiles nothing new.
                batch: np.ndarray = np.resize(np.array(places[start : start + size]), (size, 2))
                pairs = [(tile.rows.graphs[i], tile.columns.graphs[j]) for i, j in batch]
                found = solve_dense(pairs, self.metric, self.solver)
                for name, matrix in parts.items():
                    for entries in (batch.T, batch.T[::-1])[: 1 + square]:
                        matrix[tuple(entries)] = getattr(found, name)
            return parts
