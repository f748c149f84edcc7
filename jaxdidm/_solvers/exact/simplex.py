"""Exact kernels: the network simplex on dense blocks, and the loops over a batch.

They share one file because numba's cache does not see edits to a callee in another.

A problem is loaded into scratch arrays as a balanced one. Nodes `0..p-1` are sources (the lighter
measure, then a reservoir that holds the missing mass), nodes `p..p+q-1` are sinks (the heavier
measure), and `block[i * q + j]` is a cost. A basis is a spanning tree in which each node keeps the
flow on the arc to its parent. A problem that fails is NaN, never a number.
"""

from typing import Any

import numpy as np

from jaxdidm._compiled import inlined_kernel, inner_kernel, kernel
from jaxdidm._solvers.problem import Ground, Pending, Ragged

# Rows of the scratch arrays `reals` and `links`.
MASS, FLOW, POTENTIAL = range(3)
POINT, PARENT, DEPTH, CHILD, NEXT, PREVIOUS, ORDER = range(7)
ROUNDING = 2.0**-52
NONE = -1
# `_three_ends` grows with the cube of its items, and passes the simplex at about this many.
_MOST_FOR_THREE_ENDS = 5
# Its dual value is a difference, which is kept only if it lost no more than three digits.
_LEAST_UNCANCELLED = 1e-3

Scratch = np.ndarray


@kernel
def _scratch(rows: Ragged, columns: Ragged) -> tuple[Scratch, Scratch, Scratch]:
    p = q = 0
    for k in range(len(rows.offsets) - 1):
        p = max(p, rows.offsets[k + 1] - rows.offsets[k])
    for k in range(len(columns.offsets) - 1):
        q = max(q, columns.offsets[k + 1] - columns.offsets[k])
    nodes = p + q + 2
    return np.empty((p + 1) * (q + 1)), np.empty((3, nodes)), np.empty((7, nodes), np.int64)


@inner_kernel
def _total(measures: Ragged, k: int) -> float:
    # Compensated, so that equal totals tie however many entries they have.
    total = lost = 0.0
    for entry in range(measures.offsets[k], measures.offsets[k + 1]):
        term = measures.masses[entry] - lost
        grown = total + term
        lost = (grown - total) - term
        total = grown
    return total


@kernel
def totals(measures: Ragged) -> np.ndarray:
    """The total mass of each measure."""
    result = np.empty(len(measures.offsets) - 1)
    for k in range(len(result)):
        result[k] = _total(measures, k)
    return result


@inlined_kernel
def _load(
    ground: Ground,
    rows: Ragged,
    columns: Ragged,
    x: int,
    y: int,
    row_total: float,
    column_total: float,
    block: Scratch,
    reals: Scratch,
    links: Scratch,
) -> tuple[Any, Any]:
    """Load the problem between measures x and y, which hold no zero masses; return p and q."""
    at, flipped = np.uint64, row_total > column_total
    row_start, column_start = at(rows.offsets[at(x)]), at(columns.offsets[at(y)])
    height = at(rows.offsets[at(x + 1)]) - row_start
    width = at(columns.offsets[at(y + 1)]) - column_start
    missing = abs(row_total - column_total)
    shipped, q = (width, height) if flipped else (height, width)
    p = shipped + at(missing > 4 * ROUNDING * max(row_total, column_total))
    first_row, first_column = (p, at(0)) if flipped else (at(0), p)
    row_step, column_step = (at(1), q) if flipped else (q, at(1))
    for j in range(width):
        reals[MASS, first_column + j] = columns.masses[column_start + j]
        links[POINT, first_column + j] = columns.points[column_start + j]
    for i in range(height):
        point = rows.points[row_start + i]
        reals[MASS, first_row + i], links[POINT, first_row + i] = rows.masses[row_start + i], point
        for j in range(width):
            other = at(columns.points[column_start + j])
            block[i * row_step + j * column_step] = ground.cost[at(point), other]
    if p > shipped:
        reals[MASS, shipped], links[POINT, shipped] = missing, NONE
        for j in range(q):
            heavy = at(links[POINT, p + j])
            price = ground.row_surplus[heavy] if flipped else ground.column_surplus[heavy]
            block[shipped * q + j] = price
    return np.int64(p), np.int64(q)


@inner_kernel
def _greedy_tree(p: int, q: int, block: Scratch, reals: Scratch, links: Scratch) -> None:
    """Ship each source to its cheapest open sinks; whichever end runs out hangs from the other.

    The last source is the root. A tie closes the source, so arcs without flow point away from the
    root: the tree is strongly feasible, which rules out cycling.
    """
    flow, potential, parent, order = reals[FLOW], reals[POTENTIAL], links[PARENT], links[ORDER]
    open_sinks, num_open, closed = links[NEXT], q, 0
    for j in range(q):
        open_sinks[j] = j
        flow[p + j] = reals[MASS, p + j]
    for i in range(p - 1):
        left = reals[MASS, i]
        while True:
            place, cheapest = 0, np.inf
            for k in range(num_open):
                cost = block[np.uint64(i * q + open_sinks[k])]
                if cost < cheapest:
                    place, cheapest = k, cost
            sink = p + open_sinks[place]
            if left <= flow[sink] or num_open == 1:
                flow[sink] = max(flow[sink] - left, 0.0)
                flow[i], parent[i], order[closed] = left, sink, i
                closed += 1
                break
            left -= flow[sink]
            parent[sink], order[closed] = i, sink
            closed += 1
            num_open -= 1
            open_sinks[place] = open_sinks[num_open]
    root = p - 1
    for k in range(num_open):
        parent[p + open_sinks[k]], order[closed] = root, p + open_sinks[k]
        closed += 1
    parent[root], flow[root], potential[root], links[DEPTH, root] = NONE, 0.0, 0.0, 0
    for k in range(closed - 1, -1, -1):
        _settle(order[k], p, q, block, reals, links)


@inner_kernel
def _arc(node: int, above: int, p: int, q: int) -> np.uint64:
    return np.uint64(min(node, above) * q + max(node, above) - p)


@inner_kernel
def _settle(node: int, p: int, q: int, block: Scratch, reals: Scratch, links: Scratch) -> None:
    """Set a node's depth and potential from its parent's, so that rounding never accumulates."""
    here, above = np.uint64(node), links[PARENT, np.uint64(node)]
    links[DEPTH, here] = links[DEPTH, np.uint64(above)] + 1
    reals[POTENTIAL, here] = block[_arc(node, above, p, q)] - reals[POTENTIAL, np.uint64(above)]


@inner_kernel
def _attach(node: int, above: int, links: Scratch) -> None:
    here, first = np.uint64(node), links[CHILD, np.uint64(above)]
    links[PARENT, here], links[NEXT, here], links[PREVIOUS, here] = above, first, NONE
    if first != NONE:
        links[PREVIOUS, np.uint64(first)] = node
    links[CHILD, np.uint64(above)] = node


@inner_kernel
def _detach(node: int, links: Scratch) -> None:
    before, after = links[PREVIOUS, np.uint64(node)], links[NEXT, np.uint64(node)]
    if before == NONE:
        links[CHILD, np.uint64(links[PARENT, np.uint64(node)])] = after
    else:
        links[NEXT, np.uint64(before)] = after
    if after != NONE:
        links[PREVIOUS, np.uint64(after)] = before


@inner_kernel
def _pivot(
    source: int, sink: int, p: int, q: int, block: Scratch, reals: Scratch, links: Scratch
) -> float:
    """Bring an arc into the tree, and return the size of the largest potential that changed.

    Of the arcs that block the cycle, the first from its apex leaves.
    """
    flow, parent, depth = reals[FLOW], links[PARENT], links[DEPTH]
    source_room = sink_room = np.inf
    source_block = sink_block = NONE
    down, up = source, sink
    while down != up:
        if depth[np.uint64(down)] > depth[np.uint64(up)]:
            if down < p and flow[np.uint64(down)] <= source_room:
                source_room, source_block = flow[np.uint64(down)], down
            down = parent[np.uint64(down)]
        else:
            if up >= p and flow[np.uint64(up)] < sink_room:
                sink_room, sink_block = flow[np.uint64(up)], up
            up = parent[np.uint64(up)]
    apex, moved = down, min(source_room, sink_room)
    if moved > 0:
        for node, change in ((source, moved), (sink, -moved)):
            while node != apex:
                flow[np.uint64(node)] += -change if node < p else change
                node = parent[np.uint64(node)]

    # Turn the path below the leaving arc upside down, and hang it from the entering arc.
    if source_room <= sink_room:
        top, above, leaving = source, sink, source_block
    else:
        top, above, leaving = sink, source, sink_block
    node = top
    while above != leaving:
        old_parent, old_flow = parent[np.uint64(node)], flow[np.uint64(node)]
        _detach(node, links)
        _attach(node, above, links)
        flow[np.uint64(node)] = moved
        above, node, moved = node, old_parent, old_flow
    return _settle_from(top, p, q, block, reals, links)


@inlined_kernel
def _settle_from(top: int, p: int, q: int, block: Scratch, reals: Scratch, links: Scratch) -> float:
    """Settle a node and all below it, and return the size of their largest potential."""
    pending, done, queued, largest = links[ORDER], 0, 1, 0.0
    pending[0] = top
    while done < queued:
        node = pending[np.uint64(done)]
        done += 1
        _settle(node, p, q, block, reals, links)
        largest = max(largest, abs(reals[POTENTIAL, np.uint64(node)]))
        child = links[CHILD, np.uint64(node)]
        while child != NONE:
            pending[np.uint64(queued)] = child
            queued += 1
            child = links[NEXT, np.uint64(child)]
    return largest


@inner_kernel
def _link_children(p: int, q: int, links: Scratch) -> None:
    for node in range(p + q):
        links[CHILD, node] = NONE
    for node in range(p + q):
        if node != p - 1:
            _attach(node, links[PARENT, node], links)


@inner_kernel
def _simplex(p: int, q: int, block: Scratch, reals: Scratch, links: Scratch, warm: bool) -> float:
    """Leave an optimal tree in the scratch arrays and return its cost.

    A `warm` start goes on from the tree that is there, whose costs may have changed.
    """
    if warm:
        _link_children(p, q, links)
        child = links[CHILD, p - 1]
        while child != NONE:
            _settle_from(child, p, q, block, reals, links)
            child = links[NEXT, child]
    else:
        _greedy_tree(p, q, block, reals, links)
    potential = reals[POTENTIAL]
    largest = 0.0
    for node in range(p + q):
        largest = max(largest, abs(potential[node]))
    # Price about 2 * sqrt(p * q) arcs, in whole rows, before taking the best one.
    stride = 1 + int(np.sqrt(4 * p / q))
    i, linked = 0, warm
    for _ in range(1000 + 50 * (p + q) * (1 + int(np.log2(p + q)))):
        best, source, sink = -(p + q) * ROUNDING * largest, NONE, NONE
        for scanned in range(1, p + 1):
            start, level = np.uint64(i * q), potential[np.uint64(i)]
            least, place = np.inf, 0
            for j in range(q):
                reduced = block[start + np.uint64(j)] - potential[np.uint64(p + j)]
                if reduced < least:
                    least, place = reduced, j
            if least - level < best:
                best, source, sink = least - level, i, p + place
            i = i + 1 if i + 1 < p else 0
            if source != NONE and scanned >= stride:
                break
        if source == NONE:
            value = 0.0
            for node in range(p + q):
                if node != p - 1:
                    value += reals[FLOW, node] * block[_arc(node, links[PARENT, node], p, q)]
            return value
        if not linked:
            linked = True
            _link_children(p, q, links)
        largest = max(largest, _pivot(source, sink, p, q, block, reals, links))
    return np.nan


@inlined_kernel
def _two_ends(
    count: int, first: int, room: float, step: int, gap: int, block: Scratch, reals: Scratch
) -> float:
    """One side has two points: fill the first with the items that gain most by going there.

    Item k is node `first + k`; it costs `block[k * step]` or `block[k * step + gap]`.
    """
    extra, value = reals[POTENTIAL], 0.0
    for k in range(count):
        extra[k] = block[np.uint64(k * step)] - block[np.uint64(k * step + gap)]
    for item in range(count):
        left = room
        for k in range(count):
            ahead = (extra[k] < extra[item]) | ((extra[k] == extra[item]) & (k < item))
            left -= ahead * reals[MASS, np.uint64(first + k)]
        mass = reals[MASS, np.uint64(first + item)]
        taken = min(mass, max(left, 0.0))
        value += taken * block[np.uint64(item * step)]
        value += (mass - taken) * block[np.uint64(item * step + gap)]
    return value


@inlined_kernel
def _three_ends(
    count: int, first: int, ends: int, step: int, gap: int, block: Scratch, reals: Scratch
) -> float:
    """One side has three points, from node `ends`: the best of the dual's corners, or NaN.

    The dual has two free prices. At a corner one item is torn between all three ends, or two items
    each between two. Trying them all takes no branch that depends on a cost.
    """
    to_second, to_third, level, size = reals[FLOW], reals[POTENTIAL], 0.0, 0.0
    for k in range(count):
        own = block[np.uint64(k * step)]
        to_second[k] = block[np.uint64(k * step + gap)] - own
        to_third[k] = block[np.uint64(k * step + 2 * gap)] - own
        level += reals[MASS, np.uint64(first + k)] * own
        size = max(size, own + abs(to_second[k]) + abs(to_third[k]))
    second_mass, third_mass = reals[MASS, np.uint64(ends + 1)], reals[MASS, np.uint64(ends + 2)]
    best = -np.inf
    for i in range(count):
        for j in range(i + 1):
            meeting = min(to_second[i] + to_third[j], to_second[j] + to_third[i])
            second = meeting - min(to_third[i], to_third[j])
            third = meeting - min(to_second[i], to_second[j])
            value = second_mass * second + third_mass * third
            for k in range(count):
                gain = min(min(to_second[k] - second, to_third[k] - third), 0.0)
                value += reals[MASS, np.uint64(first + k)] * gain
            best = max(best, value)
    size *= reals[MASS, np.uint64(ends)] + second_mass + third_mass
    return level + best if level + best > _LEAST_UNCANCELLED * size else np.nan


@inlined_kernel
def _least_cost(p: int, q: int, block: Scratch, reals: Scratch, links: Scratch) -> float:
    """The value alone, in closed form where one side has at most three points."""
    if min(p, q) <= 1:
        value, first = 0.0, p if p == 1 else 0
        for k in range(p * q):
            value += reals[MASS, np.uint64(first + k)] * block[k]
        return value
    if p == 2 and q <= 64:
        return _two_ends(q, p, reals[MASS, 0], 1, q, block, reals)
    if q == 2 and p <= 64:
        return _two_ends(p, 0, reals[MASS, p], 2, 1, block, reals)
    if min(p, q) == 3 and max(p, q) <= _MOST_FOR_THREE_ENDS:
        count, first, ends, step, gap = (q, p, 0, 1, q) if p == 3 else (p, 0, p, 3, 1)
        value = _three_ends(count, first, ends, step, gap, block, reals)
        if not np.isnan(value):
            return value
    return _simplex(p, q, block, reals, links, False)


@inner_kernel
def _prokhorov(
    p: int, q: int, costs: Scratch, block: Scratch, reals: Scratch, links: Scratch
) -> float:
    """The least t at which at most t of the heavier measure cannot be matched along costs <= t.

    The unmatched mass is a transport problem with costs 0 and 1, and only falls where t passes a
    cost, so this bisects over the costs.
    """
    shipped = p - (p > 0 and links[POINT, p - 1] == NONE)
    best = 0.0
    for j in range(q):
        best += reals[MASS, p + j]
    for arc in range(p * q):
        costs[arc] = block[arc] if arc < shipped * q else np.inf
    too_small = -1.0
    for _ in range(shipped * q):
        middle, threshold = (max(too_small, 0.0) + best) / 2, np.inf
        for arc in range(shipped * q):
            if too_small < costs[arc] < best and abs(costs[arc] - middle) < abs(threshold - middle):
                threshold = costs[arc]
        if threshold == np.inf:
            break
        for arc in range(p * q):
            block[arc] = costs[arc] > threshold
        unmatched = _least_cost(p, q, block, reals, links)
        if np.isnan(unmatched):
            return np.nan
        if unmatched > threshold:
            too_small = threshold
        best = min(best, max(threshold, unmatched))
    return best


@inner_kernel
def _lazily(
    p: int,
    q: int,
    flipped: bool,
    limit: float,
    pending: Pending,
    outer: tuple[Scratch, Scratch, Scratch],
    inner: tuple[Scratch, Scratch, Scratch],
    known: np.ndarray,
) -> float:
    """Solve the costs that the plan uses, and go on from that plan, until it uses no others.

    Each plan's cost is a lower bound, so it stops early at one over the limit.
    """
    block, reals, links = outer
    for arc in range(p * q):
        known[arc] = False
    warm, changed, value = False, True, 0.0
    while changed:
        value = _simplex(p, q, block, reals, links, warm)
        if not value <= limit:
            break
        warm, changed = True, False
        for node in range(p + q):
            above = links[PARENT, node]
            if node == p - 1 or reals[FLOW, node] == 0 or known[_arc(node, above, p, q)]:
                continue
            light, heavy = links[POINT, min(node, above)], links[POINT, max(node, above)]
            if light == NONE and not pending.has_blank:
                continue
            x, y = (heavy, max(light, 0)) if flipped else (max(light, 0), heavy)
            sides, totals = (pending.rows, pending.columns), pending.row_totals
            shape = _load(pending.ground, *sides, x, y, totals[x], pending.column_totals[y], *inner)
            cost = pending.kept[x, y] + pending.weight * _least_cost(*shape, *inner)
            if np.isnan(cost):
                return cost
            changed |= cost != block[_arc(node, above, p, q)]
            block[_arc(node, above, p, q)], known[_arc(node, above, p, q)] = cost, True
    return value


@kernel
def solve_range(
    ground: Ground,
    rows: Ragged,
    columns: Ragged,
    row_totals: np.ndarray,
    column_totals: np.ndarray,
    row_order: np.ndarray,
    column_order: np.ndarray,
    symmetric: bool,
    prokhorov: bool,
    pending: Pending | None,
    limit: float,
    start: int,
    stop: int,
    values: np.ndarray,
) -> None:
    """Fill entries `start` to `stop` of `values`, counted along its rows in the given orders.

    If `symmetric`, only those above the diagonal are solved, and each fills its mirror image too.
    """
    block, reals, links = outer = _scratch(rows, columns)
    costs = np.empty(len(block) if prokhorov else 0)
    if pending is not None:
        inner, known = _scratch(pending.rows, pending.columns), np.empty(len(block), np.bool_)
    width = values.shape[1]
    for i in range(start // width, (stop - 1) // width + 1):
        x = row_order[i]
        for j in range(max(start - i * width, i * symmetric), min(stop - i * width, width)):
            y = column_order[j]
            if symmetric and x == y:
                values[x, y] = 0.0
                continue
            own, other = row_totals[x], column_totals[y]
            p, q = _load(ground, rows, columns, x, y, own, other, block, reals, links)
            if pending is not None:
                values[x, y] = _lazily(p, q, own > other, limit, pending, outer, inner, known)
            elif prokhorov:
                values[x, y] = _prokhorov(p, q, costs, block, reals, links)
            else:
                values[x, y] = _least_cost(p, q, block, reals, links)
            if symmetric:
                values[y, x] = values[x, y]


@inner_kernel
def _add_slopes(
    cost: np.ndarray,
    surplus: np.ndarray,
    slots: Ragged,
    k: int,
    others: np.ndarray,
    other_potentials: np.ndarray,
    shift: float,
    shift_if_heavier: float,
    lead: int,
    weight: float,
    slopes: np.ndarray,
) -> None:
    """Add the slope in each slot of measure k: the c-transform of the other side's potentials.

    `lead` is 1 if this is the heavier measure, 0 if the masses tie and -1 otherwise.
    """
    for entry in range(slots.offsets[k], slots.offsets[k + 1]):
        point, least = slots.points[entry], np.inf
        for j in range(len(others)):
            least = min(least, cost[point, others[j]] - other_potentials[j])
        if lead > 0 or (lead == 0 and slots.masses[entry] == 0):
            slopes[entry] += weight * min(least + shift_if_heavier, surplus[point])
        else:
            slopes[entry] += weight * (least + shift)


@kernel
def pull_back_range(
    ground: Ground,
    rows: Ragged,
    columns: Ragged,
    row_slots: Ragged,
    column_slots: Ragged,
    problems: np.ndarray,
    weights: np.ndarray,
    tie_tolerance: float,
    unit_masses: bool,
    ground_slopes: Ground,
    row_slopes: np.ndarray,
    column_slopes: np.ndarray,
) -> None:
    """Add the derivatives of `sum(weights * values)` over the listed `problems`.

    By the envelope theorem the plan is the derivative in the costs, and the potentials that in the
    masses. The `slots` are the same measures with their zero masses, where slopes are one-sided.
    """
    block, reals, links = _scratch(rows, columns)
    potential, point = reals[POTENTIAL], links[POINT]
    for problem in range(len(problems)):
        x, y = problems[problem, 0], problems[problem, 1]
        weight, row_total, column_total = weights[x, y], _total(rows, x), _total(columns, y)
        p, q = _load(ground, rows, columns, x, y, row_total, column_total, block, reals, links)
        flipped = row_total > column_total
        if q > 0 and np.isnan(_simplex(p, q, block, reals, links, False)):
            weight = np.nan
        for node in range(p + q):
            if node == p - 1:
                continue
            above = links[PARENT, node]
            light, heavy = point[min(node, above)], point[max(node, above)]
            carried = weight * reals[FLOW, node]
            if light == NONE and flipped:
                ground_slopes.row_surplus[heavy] += carried
            elif light == NONE:
                ground_slopes.column_surplus[heavy] += carried
            elif flipped:
                ground_slopes.cost[heavy, light] += carried
            else:
                ground_slopes.cost[light, heavy] += carried

        shipped = p - (p > 0 and point[p - 1] == NONE)
        row_start, row_stop = (p, p + q) if flipped else (0, shipped)
        column_start, column_stop = (0, shipped) if flipped else (p, p + q)
        # Potentials are fixed up to a shift. The heavier side's surplus prices pin it; where the
        # masses tie, each side pins one end of an interval, and the slope is taken at its middle.
        rows_heavier = columns_heavier = np.inf
        for node in range(row_start, row_stop):
            rows_heavier = min(rows_heavier, ground.row_surplus[point[node]] - potential[node])
        for node in range(column_start, column_stop):
            gap = ground.column_surplus[point[node]] - potential[node]
            columns_heavier = min(columns_heavier, gap)
        lead, shift = 0, (rows_heavier - columns_heavier) / 2
        if abs(row_total - column_total) > tie_tolerance * max(row_total, column_total):
            lead, shift = (1, rows_heavier) if flipped else (-1, -columns_heavier)
        # Where a tie cannot be broken, an empty slot is priced like those of a lighter measure.
        row_lead, column_lead = (-1, -1) if unit_masses and lead == 0 and q > 0 else (lead, -lead)
        _add_slopes(
            ground.cost,
            ground.row_surplus,
            row_slots,
            x,
            point[column_start:column_stop],
            potential[column_start:column_stop],
            shift,
            rows_heavier,
            row_lead,
            weight,
            row_slopes,
        )
        _add_slopes(
            ground.cost.T,
            ground.column_surplus,
            column_slots,
            y,
            point[row_start:row_stop],
            potential[row_start:row_stop],
            -shift,
            columns_heavier,
            column_lead,
            weight,
            column_slopes,
        )
