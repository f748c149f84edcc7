"""The exact solver on the host: NumPy in, NumPy float64 out."""

import dataclasses
import itertools
from typing import ClassVar

import numpy as np

from jaxdidm._arrays import whole_number
from jaxdidm._settings import Settings
from jaxdidm._solvers.problem import Ground, Ragged, Slopes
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
) -> np.ndarray:
    """The value of every problem, as `[rows, columns]`. The measures hold no zero masses.

    `symmetric` promises the same measures on both sides, and a symmetric cost with zero diagonal.
    """
    from jaxdidm._solvers.exact import simplex

    values = np.empty((rows.size, columns.size))
    ground = _for_kernel(ground)
    totals = simplex.totals(rows), simplex.totals(columns)

    def solve(span: tuple[int, int]) -> None:
        simplex.solve_range(ground, rows, columns, *totals, symmetric, prokhorov, *span, values)

    workers.run(solve, _spans(rows, columns))
    return values


def pull_back(
    ground: Ground,
    row_slots: Ragged,
    column_slots: Ragged,
    weights: np.ndarray,
    tie_tolerance: float,
    workers: Workers,
    unit_masses: bool = False,
) -> Slopes:
    """The derivatives of `sum(weights * values)` in the ground costs and in each slot's mass.

    Problems of nonzero weight are solved again, so that no plan has to be stored.
    `unit_masses` says that mass put in an empty slot is taken from the others, so ties stay ties.
    """
    from jaxdidm._solvers.exact import simplex

    ground, weights = _for_kernel(ground), np.array(weights, np.float64, order="C")
    rows, columns = row_slots.without_zeros(), column_slots.without_zeros()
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


def _spans(rows: Ragged, columns: Ragged) -> list[tuple[int, int]]:
    """Ranges of problems, counted along the rows, with about equal work in each."""
    work_per_row = (rows.widths + 1) * float(len(columns.points) + columns.size)
    work = np.concatenate([[0], np.cumsum(work_per_row)])
    marks = np.linspace(0, work[-1], 2 + int(work[-1] // _ENTRIES_PER_CALL))
    cuts = np.interp(marks, work, np.arange(rows.size + 1) * columns.size)
    edges = np.unique(np.round(cuts).astype(np.int64)).tolist()
    return list(itertools.pairwise(edges))
