"""The exact solver on the host: NumPy in, NumPy float64 out."""

import dataclasses
import itertools
from typing import ClassVar

import numpy as np

from jaxdidm._arrays import Array, whole_number
from jaxdidm._settings import Settings
from jaxdidm._solvers.problem import Ground, Pending, Ragged, Slopes
from jaxdidm._threads import Workers, available_cores

# Cost entries for each kernel call: a few milliseconds, so that threads balance and Ctrl-C is seen.
_ENTRIES_PER_CALL = 200_000


@dataclasses.dataclass(frozen=True)
class Exact(Settings):
    """Solves every transport problem exactly, with a compiled network simplex on the CPU.

    It works under jit, vmap and grad through host callbacks.

    Args:
        threads: how many threads to use. None means every core that the process may run on.

    Example:
        >>> import jaxdidm as jd
        >>> edge, no_edge = jd.Graph.from_edges([(0, 1)]), jd.Graph.from_edges([], num_nodes=2)
        >>> float(jd.distance(edge, no_edge, solver=jd.Exact()))
        1.0
    """

    _: dataclasses.KW_ONLY
    threads: int | None = None

    _static: ClassVar = ("threads",)

    def __post_init__(self) -> None:
        if self.threads is not None:
            self._set("threads", whole_number(self.threads, "threads", 1))

    def _workers(self) -> Workers:
        return Workers(self.threads or available_cores())


def solve_all(
    ground: Ground,
    rows: Ragged,
    columns: Ragged,
    workers: Workers,
    *,
    symmetric: bool = False,
    prokhorov: bool = False,
    pending: Pending | None = None,
    limit: float = np.inf,
) -> np.ndarray:
    """The value of every problem, as `[rows, columns]`. The measures hold no zero masses.

    `symmetric` promises the same measures on both sides, and a symmetric cost with zero diagonal.
    With `pending`, the costs are lower bounds, and so may be a value over `limit`.
    """
    from jaxdidm._solvers.exact import simplex

    values = np.empty((rows.size, columns.size))
    totals = simplex.totals(rows), simplex.totals(columns)
    # Small problems of one shape in a row let the processor predict the kernel's loops.
    column_order = np.lexsort((totals[1], columns.widths))
    row_order = column_order if symmetric else np.argsort(rows.widths)
    fixed = _for_kernel(ground), rows, columns, *totals, row_order, column_order
    workers.run(
        lambda span: simplex.solve_range(
            *fixed, symmetric, prokhorov, pending, float(limit), *span, values
        ),
        _spans(rows.widths[row_order], columns),
    )
    return values


def postponed(
    ground: Ground, rows: Ragged, columns: Ragged, kept: Array, weight: float, has_blank: bool
) -> Pending:
    from jaxdidm._solvers.exact import simplex

    kept = np.ascontiguousarray(kept) if np.ndim(kept) else np.zeros((rows.size, columns.size))
    totals = simplex.totals(rows), simplex.totals(columns)
    return Pending(_for_kernel(ground), rows, columns, *totals, kept, float(weight), has_blank)


def lower_bounds(problems: Pending, workers: Workers) -> np.ndarray:
    """For each problem, what either side pays if each of its points takes its cheapest move."""
    from jaxdidm._solvers.exact import bounds

    ground, columns, values = problems.ground, problems.columns, np.empty(problems.kept.shape)
    prices = bounds.cheapest(ground.column_surplus[None], columns)[0]
    fixed = problems, bounds.cheapest(ground.cost, columns), prices, columns.owners()
    step = 1 + _ENTRIES_PER_CALL // columns.size
    workers.run(
        lambda start: bounds.bound_rows(*fixed, start, min(start + step, len(values)), values),
        range(0, len(values), step),
    )
    return values


def pull_back(
    ground: Ground,
    row_slots: Ragged,
    column_slots: Ragged,
    weights: np.ndarray,
    tie_tolerance: float,
    workers: Workers,
    unit_masses: bool = False,
    of_masses: bool = True,
) -> Slopes:
    """The derivatives of `sum(weights * values)` in the ground costs and in each slot's mass.

    Problems of nonzero weight are solved again, so that no plan has to be stored.
    `unit_masses` says that mass put in an empty slot is taken from the others, so ties stay ties.
    """
    from jaxdidm._solvers.exact import simplex

    ground, weights = _for_kernel(ground), np.array(weights, np.float64, order="C")
    rows, columns = row_slots.without_zeros(), column_slots.without_zeros()
    if not of_masses:
        row_slots, column_slots = (
            Ragged(0 * own.offsets, own.points[:0], own.masses[:0]) for own in (rows, columns)
        )
    problems = np.argwhere(weights != 0).copy(order="C")
    entries = (rows.widths[problems[:, 0]] + 1) * (columns.widths[problems[:, 1]] + 1)
    calls = np.array_split(problems, 1 + entries.sum() // _ENTRIES_PER_CALL)
    shapes = [part.shape for part in (*ground, row_slots.masses, column_slots.masses)]
    shares = [[np.zeros(shape) for shape in shapes] for _ in calls[: workers.threads]]

    def accumulate(share: int) -> None:
        *ground_slopes, row_slopes, column_slopes = shares[share]
        fixed = ground, rows, columns, row_slots, column_slots
        slopes = Ground(*ground_slopes), row_slopes, column_slopes
        workers.alone().run(
            lambda call: simplex.pull_back_range(
                *fixed, call, weights, tie_tolerance, unit_masses, *slopes
            ),
            calls[share :: len(shares)],
        )

    workers.run(accumulate, range(len(shares)))
    *ground_slopes, row_slopes, column_slopes = (
        np.sum(parts, axis=0) for parts in zip(*shares, strict=True)
    )
    return Slopes(Ground(*ground_slopes), row_slopes, column_slopes)


def _for_kernel(ground: Ground) -> Ground:
    # One array type, so one compilation: numba tells read-only and strided arrays apart.
    return Ground(*(np.require(part, np.float64, ["C", "W"]) for part in ground))


def _spans(row_widths: np.ndarray, columns: Ragged) -> list[tuple[int, int]]:
    """Ranges of problems, counted along the rows, with about equal work in each."""
    work_per_row = (row_widths + 1) * float(len(columns.points) + columns.size)
    work = np.concatenate([[0], np.cumsum(work_per_row)])
    if 0 < work[-1] < _ENTRIES_PER_CALL:
        return [(0, len(row_widths) * columns.size)]
    marks = np.linspace(0, work[-1], 2 + int(work[-1] // _ENTRIES_PER_CALL))
    cuts = np.interp(marks, work, np.arange(len(work)) * columns.size)
    edges = np.unique(np.round(cuts).astype(np.int64)).tolist()
    return list(itertools.pairwise(edges))
