"""One tile with Sinkhorn: the cascade over colours on the host, its problems on the device.

Tables, measures and lists of problems are padded to a few shapes, so few programs are compiled.
"""

import dataclasses
import functools
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError

import jax
import numpy as np

from jaxdidm._arrays import Array, working_dtype
from jaxdidm._collections.tiles import Tile
from jaxdidm._distances.bracket import Bracket, layers, level_target, num_layers, read_bracket
from jaxdidm._distances.cascade import cascade
from jaxdidm._distances.colours import Colouring
from jaxdidm._distances.host import ColourTransport
from jaxdidm._distances.metrics.base import Metric
from jaxdidm._distances.solve import solve_padded
from jaxdidm._graph.graph import Graph
from jaxdidm._transport import layouts, log_layout
from jaxdidm._transport.balanced import LOWER, SOLVED, UPPER, Batch, Solved, Target
from jaxdidm._transport.problem import Ground, Measures, Ragged
from jaxdidm._transport.sinkhorn import Sinkhorn

_LEAST_WIDTH = 4
_LEAST_TABLE = 256
_ARRAYS_PER_CHUNK = 16
_CHUNKS_PER_CALL = 32  # short enough for Ctrl-C, long enough to keep the lanes full


def is_dense(colouring: Colouring) -> np.ndarray:
    """For each graph, whether the shared kernel would gain more than shared colours do."""
    graphs = colouring.graphs
    if not colouring.neighbourhoods or colouring.arrivals:
        return np.zeros(graphs.size, bool)
    widths = colouring.neighbourhoods[-1].widths[graphs.points]
    mean_width = np.add.reduceat(widths, graphs.offsets[:-1]) / graphs.widths
    return (mean_width > 8) & (8 * mean_width > graphs.widths)


class SinkhornTiles:
    """Solves the tiles of one job."""

    def __init__(
        self,
        metric: Metric,
        solver: Sinkhorn,
        rows: Sequence[Graph],
        columns: Sequence[Graph],
        budget: int,
        stopped: threading.Event,
    ) -> None:
        self.stopped = stopped
        self.metric, self.solver, self.rows, self.columns = metric, solver, rows, columns
        affordable = budget // (_ARRAYS_PER_CHUNK * working_dtype().itemsize)
        self.entries = min(layouts.chunk_entries(), 1 << (max(affordable, 1).bit_length() - 1))

    def solve(self, tile: Tile) -> dict[str, np.ndarray]:
        sides = tile.rows.colouring, tile.columns.colouring
        if all(is_dense(side).all() for side in sides):
            return self._pair_by_pair(tile)._asdict()
        transport = _SinkhornColours(self.metric, *sides, self.solver, self.entries, self.stopped)
        with np.errstate(over="ignore", invalid="ignore"):
            bracket = transport.run()
        if not np.isfinite(bracket.upper).all():
            raise ValueError(
                f"the costs overflow {working_dtype()}; scale the features down, or use Exact()"
            )
        return bracket._asdict()

    def _pair_by_pair(self, tile: Tile) -> Bracket:
        shape = len(tile.rows.indices), len(tile.columns.indices)
        result = Bracket(np.zeros(shape), np.zeros(shape), np.zeros(shape), np.ones(shape, bool))
        for i, j in np.ndindex(shape):
            if tile.rows is not tile.columns or i < j:
                _end_if_set(self.stopped)
                g, h = self.rows[tile.rows.indices[i]], self.columns[tile.columns.indices[j]]
                solution = solve_padded(g, h, self.metric, self.solver, details=False)
                for name, matrix in result._asdict().items():
                    matrix[i, j] = getattr(solution, name)
                    if tile.rows is tile.columns:
                        matrix[j, i] = matrix[i, j]
        return result


@dataclasses.dataclass(frozen=True)
class _SinkhornColours(ColourTransport):
    solver: Sinkhorn
    entries: int
    stopped: threading.Event
    # Of each batch: which problems met their target, and each one's mass times its largest cost.
    diagnostics: list[tuple[np.ndarray, np.ndarray]] = dataclasses.field(default_factory=list)

    def run(self) -> Bracket:
        first = self.feature_cost().astype(working_dtype())
        values, _ = cascade(self.metric, np.stack([first] * num_layers(self.solver)), self)
        heaviest = np.maximum.outer(_heaviest(self.rows), _heaviest(self.columns))
        scale = (self.diagnostics[-1][1] + self.metric.depth * heaviest).astype(first.dtype)
        bounds = values[LOWER], values[SOLVED], values[UPPER]
        bracket = read_bracket(self.solver, *bounds, self._all_met(), scale)
        if self.symmetric:
            for matrix, entry in zip(bracket, (0, 0, 0, True), strict=True):
                np.fill_diagonal(matrix, entry)
        return bracket

    def neighbourhoods(self, level: int, ground: Ground, kept: Array, weight: Array) -> Array:
        sides = self.rows.neighbourhoods[level - 1], self.columns.neighbourhoods[level - 1]
        return self._solve(ground, *sides, kept[LOWER] if np.ndim(kept) else kept, weight)

    def graphs(self, ground: Ground) -> Array:
        return self._solve(ground, self.rows.graphs, self.columns.graphs, 0.0, 1.0)

    def _all_met(self) -> np.ndarray:
        """For each pair of graphs, whether all the problems between their colours were met."""
        met, depth = self.diagnostics[-1][0].copy(), self.metric.depth
        if self.solver.epsilon is None:
            return met
        for level, (level_met, _) in enumerate(self.diagnostics[:-1], start=1):
            if not level_met.all():
                missed = ~level_met if level == depth else self.lift(~level_met, level, depth)
                for axis, nodes in enumerate((self.rows.nodes, self.columns.nodes)):
                    by_node = missed.take(nodes.points, axis)
                    missed = np.logical_or.reduceat(by_node, nodes.offsets[:-1], axis)
                met &= ~missed
        return met

    def _solve(
        self, ground: Ground, rows: Ragged, columns: Ragged, kept: Array, weight: Array
    ) -> Array:
        dtype, shape = working_dtype(), (rows.size, columns.size)
        kept = np.broadcast_to(kept, shape)
        lower, value, upper, extent = (np.zeros(shape, dtype) for _ in range(4))
        results = Solved(lower, value, upper, extent, np.ones(shape, bool), None, None)
        # One shape for all levels of the tile, and a square one unless that wastes much.
        sizes = [
            _power(max(side.table_size, side.graphs.size), _LEAST_TABLE)
            for side in (self.rows, self.columns)
        ]
        if max(sizes) <= 2 * min(sizes):
            sizes = [max(sizes)] * 2
        # Idle lanes cost as much as busy ones, and the smallest tables have few problems.
        entries = self.entries if max(sizes) > _LEAST_TABLE else max(1, self.entries // 8)
        table = jax.device_put(_padded_ground(ground, *sizes))
        row_widths, column_widths = _block_widths(rows.widths[:, None], columns.widths[None, :])
        kinds = row_widths * 64 + column_widths
        if self.symmetric:
            # A colour is at exactly 0 from itself, but its entropic value is not 0.
            kinds[np.tril_indices(rows.size, -1 if self.solver.epsilon else 0)] = 0
        share = 0.9 / (self.metric.depth + 1)
        for kind in np.flatnonzero(np.bincount(kinds.ravel())[1:]) + 1:
            p, q = (1 << int(exponent) for exponent in divmod(kind, 64))
            measures = jax.device_put((_slots(rows, sizes[0], p), _slots(columns, sizes[1], q)))
            length = _CHUNKS_PER_CALL * max(1, entries // ((p + 1) * (q + 1)))
            places = np.flatnonzero(kinds == kind)
            for start in range(0, len(places), length):
                _end_if_set(self.stopped)
                xs, ys = np.divmod(places[start : start + length], columns.size)
                queue = (
                    np.resize(xs, length).astype(np.int32),
                    np.resize(ys, length).astype(np.int32),
                )
                target = level_target(self.solver, share, kept[queue], weight, dtype)
                target = jax.tree.map(lambda part: np.asarray(part, dtype), target)
                solved = _solve_listed(
                    table, *measures, *queue, len(xs), target, self.solver.max_steps, entries
                )
                for matrix, part in zip(results[:5], solved, strict=False):
                    matrix[xs, ys] = np.asarray(part)[: len(xs)]
                    if self.symmetric:
                        matrix[ys, xs] = matrix[xs, ys]
        self.diagnostics.append((results.met, results.extent))
        return layers(self.solver, results.lower, results.value, results.upper)


@functools.partial(jax.jit, static_argnames=("max_steps", "entries"))
def _solve_listed(
    ground: Ground,
    rows: Measures,
    columns: Measures,
    xs: Array,
    ys: Array,
    count: Array,
    target: Target,
    max_steps: int,
    entries: int,
) -> Solved:
    batch = Batch.build(ground, rows, columns, xs, ys)
    todo = jax.numpy.arange(len(xs)) < count
    return log_layout.solve(batch, target, todo, Solved.empty(batch, False), max_steps, entries)


def _end_if_set(stopped: threading.Event) -> None:
    if stopped.is_set():
        raise CancelledError


def _power(size: int, least: int) -> int:
    return max(least, 1 << (size - 1).bit_length())


def _block_widths(rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Exponents of 2 that hold each problem: a square, or a strip where a hub meets a leaf."""
    p, q = (np.ceil(np.log2(np.maximum(w, _LEAST_WIDTH))).astype(np.int16) for w in (rows, columns))
    larger = np.maximum(p, q)
    strip = larger - np.minimum(p, q) > 3
    return np.where(strip, p, larger), np.where(strip, q, larger)


def _padded_ground(ground: Ground, n: int, m: int) -> Ground:
    _, height, width = ground.cost.shape
    rows, columns = (0, n - height), (0, m - width)
    return Ground(
        np.pad(ground.cost, ((0, 0), rows, columns)),
        np.pad(ground.row_surplus, ((0, 0), rows), mode="edge"),
        np.pad(ground.column_surplus, ((0, 0), columns), mode="edge"),
    )


def _slots(measures: Ragged, count: int, width: int) -> Measures:
    """The measures that fit in `width` slots, as rows of a table; the others are left empty."""
    owners = np.repeat(np.arange(measures.size), measures.widths)
    fits = measures.widths[owners] <= width
    places = owners[fits], (np.arange(len(owners)) - measures.offsets[owners])[fits]
    table = Measures(np.zeros((count, width), np.int32), np.zeros((count, width), working_dtype()))
    table.points[places], table.masses[places] = measures.points[fits], measures.masses[fits]
    return table


def _heaviest(colouring: Colouring) -> np.ndarray:
    """The largest neighbourhood mass in each graph."""
    nodes = colouring.nodes
    if not colouring.neighbourhoods:
        return np.zeros(nodes.size)
    measures = colouring.neighbourhoods[-1]
    owners = np.repeat(np.arange(measures.size), measures.widths)
    masses = np.bincount(owners, measures.masses, measures.size)
    return np.maximum.reduceat(masses[nodes.points], nodes.offsets[:-1])
