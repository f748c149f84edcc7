"""The driver: it works through a queue of problems of one shape, on a fixed number of lanes.

After each round, a lane whose group is solved takes its next from the queue. So a hard problem
holds up no other lane.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Float, Int

from jaxdidm._arrays import Array, divide_or_zero
from jaxdidm._solvers.problem import SOLVED, UPPER, tie_tolerance
from jaxdidm._solvers.sinkhorn import tuning
from jaxdidm._solvers.sinkhorn.layouts import convenient, least, stored, total
from jaxdidm._solvers.sinkhorn.rounds import Balanced, Goal, Progress, Round, advance


class Pool(NamedTuple):
    """Any number of cost tables and measures, laid end to end.

    The cost between two slots is at the sum of their places, so either measure can be the rows.
    A measure's first slot is its reservoir, of mass 0.
    """

    costs: list[Float[Array, " cells"]]  # for each layer
    masses: Float[Array, " slots"]
    places: Int[Array, " slots"]


class Target(NamedTuple):
    """The gap allowed to a problem is `relative * value + scaled * extent + slack`."""

    relative: Array
    scaled: Array
    slack: Array
    epsilon: Array = None  # asks for the entropic value at this epsilon instead
    average: Array = None  # the share of it that a shared kernel's problems reach on average


class Problems(NamedTuple):
    starts: Int[Array, "2 members groups"]  # the first slots of the rows' measure and the columns'
    widths: Int[Array, "2 members groups"]
    price: Float[Array, "members groups"]  # taken off its table's surplus prices
    target: Target
    weight: Float[Array, "members groups"] | None  # in the sum whose slopes are wanted


class Solved(NamedTuple):
    """An entry for each problem. The driver holds those asked for as one array's columns."""

    lower: Float[Array, "*problems"] = None
    upper: Float[Array, "*problems"] = None
    value: Float[Array, "*problems"] = None
    shortfall: Float[Array, "*problems"] = None  # 1 or less meets the target
    extent: Float[Array, "*problems"] = None  # its mass times its largest cost
    entropy: Float[Array, "*problems"] = None  # the value's slope in epsilon


class PoolSlopes(NamedTuple):
    costs: Float[Array, " cells"]
    masses: Float[Array, " slots"]


class _Loaded(NamedTuple):
    slots: Int[Array, "points members groups"]  # the rows', then the columns'
    cells: Int[Array, "p q groups"]
    mass: Float[Array, "members groups"]  # of the heavier measure
    excess: Float[Array, "members groups"]  # the rows' less the columns'; 0 where they tie
    largest: Float[Array, " groups"]  # cost
    unit: Float[Array, " groups"]  # the same, or 1 for 0


def drive(
    pool: Pool,
    queue: Int[Array, "members length"],
    describe: Callable[[Array], Problems],
    solved: Float[Array, "problems fields"],
    slopes: PoolSlopes | None,
    *,
    fields: tuple[str, ...],
    shape: tuple[int, int],
    lanes: int,
    max_steps: int,
    unit_masses: bool = False,
    is_final: Callable[[Array, Array], Array] | None = None,
) -> tuple[Array, PoolSlopes | None]:
    """Write the queued problems' `fields` into `solved`, and add to `slopes` if given.

    The queue holds problems' numbers, for `describe`. One past the end of `solved` stands for none,
    and ends its lane. Slopes are left to a later solver unless `is_final(number, shortfall)`.
    """
    (members, length), none = queue.shape, len(solved)
    lanes, (p, q) = min(lanes, length), (convenient(width) + 1 for width in shape)

    def queued(positions: Array) -> Array:
        numbers = queue if lanes == length else take(queue, jnp.minimum(positions, length - 1))
        return jnp.where(positions < length, numbers, none)

    def in_hand(numbers: Array) -> tuple[Problems, _Loaded, Balanced]:
        real = numbers < none
        problems = describe(jnp.minimum(jnp.where(real, numbers, numbers[0]), none - 1))
        return problems, *_load(pool, problems, real, p, q)

    whole = in_hand(queue) if lanes == length else None  # as on a GPU, nothing is left to load

    def one_round(state: tuple[Array, ...]) -> tuple[Array, ...]:
        positions, earlier, progress, solved, slopes = state
        if whole is None:
            # XLA may compute `done` twice and round it apart, so only `positions` depends on it.
            progress = jnp.where(positions == earlier, progress, 0.0)
        numbers = queued(positions)
        (problems, loaded, balanced), real = whole or in_hand(numbers), numbers < none
        offset, scale = problems.price * abs(loaded.excess), loaded.mass * loaded.unit
        extent, target = loaded.mass * loaded.largest, problems.target
        # The masses were rounded, and so is each sum. Either moves the value by a share of this.
        rounding = tuning.rounding(scale.dtype, p + q) * (extent + loaded.mass * problems.price)
        in_range = loaded.mass <= tuning.largest_number(scale.dtype)
        rounding += jnp.where(in_range, jnp.finfo(scale.dtype).tiny, jnp.inf)
        absolute = target.relative * offset + target.slack
        absolute += jnp.maximum(target.scaled * extent, rounding)
        goal = Goal(
            target.relative,
            jnp.where(scale > 0, absolute / scale, 1.0),
            None if target.epsilon is None else target.epsilon[0] / loaded.unit,
            None if target.average is None else target.average[0],
        )
        result = advance(balanced, goal, Progress.unpacked(progress, q), max_steps)
        progress, finished = result.progress, real & result.done
        found = Solved(
            lower=jnp.maximum(scale * progress.lower + offset - rounding, 0.0),
            upper=scale * jnp.maximum(progress.lower, progress.upper) + offset + rounding,
            value=scale * result.value + offset,
            shortfall=result.shortfall,
            extent=extent,
            entropy=loaded.mass * result.entropy,
        )
        columns = jnp.stack([getattr(found, name) for name in fields], axis=-1)
        solved = solved.at[numbers].set(columns, mode="drop", wrap_negative_indices=False)
        if slopes is not None:
            if is_final is not None:
                finished &= is_final(numbers, result.shortfall)
            slopes = _add_slopes(slopes, problems, finished, loaded, balanced, result, unit_masses)
        following = jnp.where(result.done & real[0], positions + lanes, positions)
        return following, positions, progress.packed(), solved, slopes

    def unfinished(state: tuple[Array, ...]) -> Array:
        return least((queued(state[0])[0] == none).astype(jnp.float32)) == 0

    first = jnp.arange(lanes, dtype=jnp.int32)
    rows = Progress.packed_rows(p, q, with_slopes=slopes is not None)
    progress = jnp.zeros((rows, members, lanes), solved.dtype)
    return jax.lax.while_loop(unfinished, one_round, (first, first, progress, solved, slopes))[3:]


def take(array: Array, indices: Array) -> Array:
    """Along the last axis, with no checks on the indices."""
    return array.at[..., indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _load(pool: Pool, problems: Problems, real: Array, p: int, q: int) -> tuple[_Loaded, Balanced]:
    """Both sides at once. A point past a measure's width stands for its reservoir."""
    point = jnp.arange(p + q, dtype=jnp.int32)[:, None, None]
    position, is_row = jnp.where(point < p, point, point - p) + 1, point < p
    starts, widths = (jnp.where(is_row, x[0], x[1]) for x in (problems.starts, problems.widths))
    slots = stored(starts + jnp.where(position <= widths, position, 0))
    masses, places = take(pool.masses, slots), take(pool.places, slots[:, 0])
    row_total, column_total = total(masses[:p]), total(masses[p:])
    mass, excess = jnp.maximum(row_total, column_total), row_total - column_total
    excess = jnp.where(abs(excess) <= tie_tolerance(mass.dtype) * mass, 0.0, excess)
    # Two empty measures become reservoir against reservoir, which costs nothing.
    missing = jnp.where(mass == 0, 1.0, jnp.maximum(jnp.where(is_row, -excess, excess), 0.0))
    is_reservoir = (point == p - 1) | (point == p + q - 1)
    masses = stored(jnp.where(is_reservoir, missing, masses) / jnp.where(mass == 0, 1.0, mass))

    cells = places[:p, None] + places[p:]
    costs = [take(layer, cells) for layer in pool.costs]
    # A reservoir counts even when empty, since rounding may have hidden a difference of mass.
    used = (total(masses, 1) > 0 if len(real) > 1 else masses[:, 0] > 0) | is_reservoir[:, 0]
    unused = stored(jnp.where(used, 0.0, -jnp.inf).astype(mass.dtype))
    largest = -least(least(-costs[UPPER], 0, unused[:p, None]), 0, unused[p:])
    unit = jnp.where(largest > 0, largest, 1.0)
    balanced = Balanced([cost / unit for cost in costs], masses[:p], masses[p:], real)
    return _Loaded(slots, cells, mass, excess, largest, unit), balanced


def _add_slopes(
    slopes: PoolSlopes,
    problems: Problems,
    finished: Array,
    loaded: _Loaded,
    balanced: Balanced,
    result: Round,
    unit_masses: bool,
) -> PoolSlopes:
    """By the envelope theorem, the plan is the slope in the costs and the potentials in the masses.

    `unit_masses` says that mass put in an empty slot is taken from the others, so ties stay ties.
    """
    (slots, cells, mass, excess, _, unit), plans = loaded, result.plans

    def weighted(values: Array) -> Array:
        return jnp.where(finished, problems.weight * values, 0.0)

    if len(finished) == 1:
        plan = jnp.where(finished, weighted(mass) * plans.matrices(), 0.0)
    else:
        # At most 1 while they multiply the scalings, whose products come near to overflow.
        heaviest = abs(weighted(mass)).max(axis=0)
        shares = divide_or_zero(weighted(mass), heaviest)
        factors = [(shares * plans.u, plans.v), (shares * plans.unsent, plans.unfilled)]
        factors = jax.tree.map(lambda part: jnp.where(finished, part, 0.0), factors)
        scaled, remainder = (jnp.einsum("pwg,qwg->pqg", *x, precision="highest") for x in factors)
        plan = heaviest * (jnp.where(plans.kernel > 0, plans.kernel * scaled, 0.0) + remainder)
    f, g, cost = unit * result.f, unit * result.g, unit * balanced.costs[SOLVED][:, :, None]
    # Adding mass to the lighter side drains its reservoir; adding it to the heavier side fills the
    # other one. Where the masses tie, the slope is the mean of the two.
    rows_heavier, columns_heavier = g[-1] + problems.price, f[-1] + problems.price
    shift = jnp.where(excess > 0, rows_heavier, -columns_heavier)
    shift = jnp.where(excess == 0, (rows_heavier - columns_heavier) / 2, shift)

    def own(masses: Array, potential: Array, shift: Array, heavier: Array, surplus: Array) -> Array:
        opening, surplus = potential + heavier, surplus + problems.price
        if problems.target.epsilon is None:
            opening = jnp.minimum(opening, surplus)
        opens = (masses == 0) & (excess == 0) & (not unit_masses)
        slope = jnp.where(opens, opening, potential + shift)
        return weighted(jnp.where(mass == 0, surplus, slope))

    in_masses = (
        own(balanced.a, f, shift, rows_heavier, cost[:, -1]),
        own(balanced.b, g, -shift, columns_heavier, cost[-1]),
    )
    options = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
    return PoolSlopes(
        slopes.costs.at[cells].add(plan, **options),
        slopes.masses.at[slots].add(jnp.concatenate(in_masses), **options),
    )
