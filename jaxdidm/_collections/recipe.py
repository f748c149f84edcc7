"""How the tiles of one job are cut and solved: all that decides the bits of its result."""

import dataclasses
import math

import jax
import numpy as np

from jaxdidm._collections.collection import Collection
from jaxdidm._collections.sinkhorn_tiles import SinkhornTiles, is_dense
from jaxdidm._collections.tiles import (
    Block,
    Tile,
    Tiling,
    group_graphs,
    require_budget,
    table_sizes,
)
from jaxdidm._distances import memory
from jaxdidm._distances.colours import Colouring
from jaxdidm._distances.host import ExactColours
from jaxdidm._distances.metrics.base import Metric
from jaxdidm._distances.traced import Solver
from jaxdidm._transport.exact import Exact
from jaxdidm._workers import Workers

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
        bytes_per_entry = memory.EXACT_BYTES if is_exact else 2 * memory.SINKHORN_BYTES
        entries = self.budget // bytes_per_entry
        side = math.isqrt(entries // (_EXACT_TILES_AT_ONCE if is_exact else 1))

        def blocks(
            graphs: Collection, colouring: Colouring, other_sizes: np.ndarray
        ) -> list[Block]:
            # A graph is never split, so the other side's largest one limits this side's blocks.
            most_rows = min(side, entries // int(other_sizes.max()))
            dense = np.zeros(len(graphs), bool) if is_exact else is_dense(colouring)
            return [
                Block(at, own, colouring.take(own), [graphs.graph(i) for i in own[dense[own]]])
                for at, own in enumerate(group_graphs(colouring, most_rows, dense))
            ]

        row_colours = rows.colouring(self.metric)
        row_sizes = table_sizes(row_colours)
        if columns is None:
            require_budget(row_sizes, None, bytes_per_entry, self.budget)
            return Tiling(blocks(rows, row_colours, row_sizes), None)
        column_colours = columns.colouring(self.metric)
        column_sizes = table_sizes(column_colours)
        require_budget(row_sizes, column_sizes, bytes_per_entry, self.budget)
        return Tiling(
            blocks(rows, row_colours, column_sizes), blocks(columns, column_colours, row_sizes)
        )

    def solve(self, tile: Tile, workers: Workers) -> Parts:
        """On any thread of any process; Sinkhorn runs on that thread's default device."""
        if isinstance(self.solver, Exact):
            sides = tile.rows.colouring, tile.columns.colouring
            return {"value": ExactColours(self.metric, *sides, workers).run()[0]}
        rows = _alone(tile.rows)
        columns = rows if tile.rows is tile.columns else _alone(tile.columns)
        with jax.enable_x64(self.dtype == np.float64):
            solver = SinkhornTiles(
                self.metric,
                self.solver,
                rows.graphs,
                columns.graphs,
                self.budget // 2,
                workers.stopped,
            )
            parts = solver.solve(Tile(rows, columns))
        return {name: np.asarray(parts[name], dtype) for name, dtype in self.fields.items()}


def _alone(block: Block) -> Block:
    """The block as a collection of its own."""
    return dataclasses.replace(block, indices=np.arange(len(block.indices)))
