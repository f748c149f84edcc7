"""Lower bounds on a batch of transport problems, for a small part of their cost."""

import numpy as np

from jaxdidm._compiled import inlined_kernel, kernel
from jaxdidm._solvers.problem import Pending, Ragged

# The heavier side's bound is a difference; this keeps its rounding on the safe side.
_SHADED = 1 - 1e-13


@kernel
def cheapest(cost: np.ndarray, columns: Ragged) -> np.ndarray:
    """From each row of `cost`, the cheapest move into each measure; 0 into an empty one."""
    count = len(columns.offsets) - 1
    owners, start = np.empty(len(columns.points), np.uint64), np.zeros(count)
    for y in range(count):
        for entry in range(columns.offsets[y], columns.offsets[y + 1]):
            owners[entry], start[y] = y, np.inf
    moves = np.empty((len(cost), count))
    for point in range(len(cost)):
        own, least = cost[point], moves[point]
        for y in range(count):
            least[y] = start[y]
        for entry in range(len(owners)):
            least[owners[entry]] = min(least[owners[entry]], own[np.uint64(columns.points[entry])])
    return moves


@inlined_kernel
def _one_sided(moves: float, saving: float, price: float, excess: float) -> float:
    """All of one side takes its cheapest `moves`.

    If it has mass in `excess`, each unit saves at most `saving` by staying. If it lacks mass, each
    unit pays at least the other side's least surplus `price`.
    """
    return moves * _SHADED - excess * saving if excess > 0 else moves - excess * price


@kernel
def bound_rows(
    problems: Pending,
    row_moves: np.ndarray,
    column_prices: np.ndarray,
    owners: np.ndarray,
    start: int,
    stop: int,
    bounds: np.ndarray,
) -> None:
    """Fill some rows of `bounds`, given `cheapest` of the costs and of the columns' prices."""
    ground, rows, columns, width = problems.ground, problems.rows, problems.columns, bounds.shape[1]
    moves, savings = np.empty(width), np.empty(width)
    back_moves, back_savings = np.empty(width), np.empty(width)
    back = np.empty(ground.cost.shape[1])
    for x in range(start, stop):
        first, end = rows.offsets[x], rows.offsets[x + 1]
        price = np.inf if end > first else 0.0
        for y in range(width):
            moves[y] = back_moves[y] = 0.0
            savings[y] = back_savings[y] = -np.inf
        for point in range(len(back)):
            back[point] = price
        for entry in range(first, end):
            point, mass = rows.points[entry], rows.masses[entry]
            own_price, own_moves = ground.row_surplus[point], row_moves[point]
            price, own_costs = min(price, own_price), ground.cost[point]
            for y in range(width):
                moves[y] += mass * own_moves[y]
                savings[y] = max(savings[y], own_moves[y] - own_price)
            for other in range(len(back)):
                back[other] = min(back[other], own_costs[other])
        for entry in range(len(owners)):
            owner, reached = np.uint64(owners[entry]), np.uint64(columns.points[entry])
            back_moves[owner] += columns.masses[entry] * back[reached]
            saving = back[reached] - ground.column_surplus[reached]
            back_savings[owner] = max(back_savings[owner], saving)
        total, own_bounds = problems.row_totals[x], bounds[x]
        for y in range(width):
            excess = total - problems.column_totals[y]
            forth = _one_sided(moves[y], savings[y], column_prices[y], excess)
            own_bounds[y] = max(forth, _one_sided(back_moves[y], back_savings[y], price, -excess))
