"""The driver: it works through a queue of problems of one shape, a fixed number at a time.

After each round, a group that is solved gives its place to the next in the queue. So a hard problem
holds up no other.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from jaxdidm._arrays import Array, divide_or_zero
from jaxdidm._solvers.problem import SOLVED, UPPER, tie_tolerance
from jaxdidm._solvers.sinkhorn import tuning
from jaxdidm._solvers.sinkhorn.layouts import least, total
from jaxdidm._solvers.sinkhorn.rounds import Balanced, Goal, Progress, Round, advance


class Pool(NamedTuple):
    """Any number of cost tables and measures, laid end to end.

    The cost between two slots is at the sum of their places, so either measure can be the rows.
    """

    costs: Float[Array, "layers cells"]
    masses: Float[Array, " slots"]
    places: Int[Array, " slots"]
    starts: Int[Array, " measures"]  # each one's first slot
    widths: Int[Array, " measures"]
    reservoirs: Int[Array, " measures"]  # the place of the reservoir on each one's side


class Target(NamedTuple):
    """The gap allowed to a problem is `relative * value + scaled * extent + slack`."""

    relative: Array
    scaled: Array
    slack: Array
    epsilon: Array = None  # asks for the entropic value at this epsilon instead
    average: Array = None  # the share of it that a shared kernel's problems reach on average


class Problems(NamedTuple):
    rows: Int[Array, "members groups"]  # measures of the pool
    columns: Int[Array, "members groups"]
    table: Int[Array, "members groups"]
    price: Float[Array, "members groups"]  # taken off its table's surplus prices
    target: Target
    weight: Float[Array, "members groups"] | None = None  # in the sum whose slopes are wanted


class Solved(NamedTuple):
    """An entry for each problem."""

    lower: Float[Array, "*problems"]
    value: Float[Array, "*problems"]
    upper: Float[Array, "*problems"]
    extent: Float[Array, "*problems"]  # its mass times its largest cost
    missed: Bool[Array, "*problems"]  # its target

    @classmethod
    def zeros(cls, size: int, dtype: Array) -> "Solved":
        return cls(*[jnp.zeros(size, dtype)] * 4, jnp.zeros(size, bool))


class PoolSlopes(NamedTuple):
    costs: Float[Array, " cells"]
    masses: Float[Array, " slots"]
    epsilon: Float[Array, " tables"]


class _Side(NamedTuple):
    slots: Int[Array, "width members groups"]  # past the pool's end where there is none
    places: Int[Array, "points groups"]
    masses: Float[Array, "points members groups"]


class _Loaded(NamedTuple):
    rows: _Side
    columns: _Side
    mass: Float[Array, "members groups"]  # of the heavier measure
    excess: Float[Array, "members groups"]  # the rows' less the columns'; 0 where they tie
    unit: Float[Array, " groups"]  # of the costs
    largest: Float[Array, " groups"]


def drive(
    pool: Pool,
    queue: Int[Array, "members length"],
    count: Int[Array, ""],
    describe: Callable[[Array], Problems],
    solved: Solved,
    slopes: PoolSlopes | None,
    *,
    shape: tuple[int, int],
    groups: int,
    max_steps: int,
    unit_masses: bool = False,
    is_final: Callable[[Array, Array], Array] | None = None,
) -> tuple[Solved, PoolSlopes | None]:
    """Solve the first `count` groups of the queue into `solved`, and add to `slopes` if given.

    The queue holds problems' numbers, for `describe`; one past the end of `solved` stands for none.
    A problem's slopes are left to a later solver unless `is_final(number, met)`.
    """
    (members, length), none = queue.shape, len(solved.lower)
    groups = min(groups, length)
    start = Progress.start(shape[1] + 1, members, groups, pool.costs.dtype)

    def one_round(state: tuple[Array, ...]) -> tuple[Array, ...]:
        positions, progress, solved, slopes = state
        numbers = take(queue, jnp.minimum(positions, length - 1))
        real = (numbers < none) & (positions < count)
        problems = describe(jnp.minimum(jnp.where(real, numbers, numbers[0]), none - 1))
        loaded, balanced = _load(pool, problems, real, shape)
        offset, scale = problems.price * abs(loaded.excess), loaded.mass * loaded.unit
        extent, target = loaded.mass * loaded.largest, problems.target
        # The masses were rounded, and so is each sum. Either moves the value by a share of this.
        rounding = tuning.rounding(scale.dtype, sum(shape)) * (
            extent + loaded.mass * problems.price
        )
        rounding += jnp.finfo(scale.dtype).tiny
        absolute = target.relative * offset + target.slack
        absolute += jnp.maximum(target.scaled * extent, rounding)
        goal = Goal(
            target.relative,
            jnp.where(scale > 0, absolute / scale, 1.0),
            None if target.epsilon is None else target.epsilon[0] / loaded.unit,
            None if target.average is None else target.average[0],
        )
        result = advance(balanced, goal, progress, max_steps)
        progress, finished = result.progress, real & result.done
        found = Solved(
            lower=jnp.maximum(scale * progress.lower + offset - rounding, 0.0),
            value=scale * result.value + offset,
            upper=scale * jnp.maximum(progress.lower, progress.upper) + offset + rounding,
            extent=extent,
            missed=~result.met,
        )
        places = jnp.where(finished, numbers, none)
        solved = jax.tree.map(lambda old, new: old.at[places].set(new, mode="drop"), solved, found)
        if slopes is not None:
            if is_final is not None:
                finished &= is_final(numbers, result.met)
            slopes = _add_slopes(slopes, problems, finished, loaded, balanced, result, unit_masses)
        done = result.done | (positions >= count)
        following = length if groups == length else positions.max() + jnp.cumsum(done)
        progress = jax.tree.map(lambda new, old: jnp.where(done, new, old), start, progress)
        return jnp.where(done, following, positions).astype(jnp.int32), progress, solved, slopes

    state = jnp.arange(groups, dtype=jnp.int32), start, solved, slopes
    return jax.lax.while_loop(lambda state: state[0].min() < count, one_round, state)[2:]


def take(array: Array, indices: Array) -> Array:
    """Along the last axis, with no checks on the indices."""
    return array.at[..., indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _load(
    pool: Pool, problems: Problems, real: Array, shape: tuple[int, int]
) -> tuple[_Loaded, Balanced]:
    def gathered(measures: Array, width: int) -> _Side:
        position = jnp.arange(width, dtype=jnp.int32)[:, None, None]
        used, slots = position < take(pool.widths, measures), take(pool.starts, measures) + position
        safe, reservoir = jnp.where(used, slots, 0), take(pool.reservoirs, measures[0])
        places = jnp.where(used[:, 0], take(pool.places, safe[:, 0]), reservoir)
        return _Side(
            jnp.where(used, slots, len(pool.masses)),
            jnp.concatenate([places, reservoir[None]]),
            jnp.where(used, take(pool.masses, safe), 0.0),
        )

    rows, columns = gathered(problems.rows, shape[0]), gathered(problems.columns, shape[1])
    row_total, column_total = total(rows.masses), total(columns.masses)
    mass, excess = jnp.maximum(row_total, column_total), row_total - column_total
    excess = jnp.where(abs(excess) <= tie_tolerance(mass.dtype) * mass, 0.0, excess)

    def filled(side: _Side, own_total: Array, missing: Array) -> Array:
        # Two empty measures become reservoir against reservoir, which costs nothing.
        missing = jnp.where(mass == 0, 1.0, jnp.maximum(missing, 0.0))
        return jnp.concatenate([side.masses, missing[None]]) / (own_total + missing)

    a, b = filled(rows, row_total, -excess), filled(columns, column_total, excess)
    rows, columns = rows._replace(masses=a), columns._replace(masses=b)
    costs = jnp.stack([take(layer, rows.places[:, None] + columns.places) for layer in pool.costs])
    # A reservoir counts even when empty, since rounding may have hidden a difference of mass.
    used_rows, used_columns = ((x > 0).any(axis=1).at[-1].set(True) for x in (a, b))
    largest = -least(least(jnp.where(used_rows[:, None] & used_columns, -costs[UPPER], 0.0)))
    unit = jnp.where(largest > 0, largest, 1.0)
    return _Loaded(rows, columns, mass, excess, unit, largest), Balanced(costs / unit, a, b, real)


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
    (rows, columns, mass, excess, unit, _), plans = loaded, result.plans

    def weighted(values: Array) -> Array:
        return jnp.where(finished, problems.weight * values, 0.0)

    # At most 1 while they multiply the scalings, whose products come near to overflow.
    shares, heaviest = weighted(mass), abs(weighted(mass)).max(axis=0)

    def summed(left: Array, right: Array) -> Array:
        left = jnp.where(finished, left * divide_or_zero(shares, heaviest), 0.0)
        right = jnp.where(finished, right, 0.0)
        if len(finished) == 1:
            return left * right[None, :, 0]
        return jnp.einsum("pwg,qwg->pqg", left, right, precision="highest")

    plan = jnp.where(plans.kernel > 0, plans.kernel * summed(plans.u, plans.v), 0.0)
    plan = heaviest * (plan + summed(plans.unsent, plans.unfilled))
    f, g, cost = unit * plans.f, unit * plans.g, unit * balanced.costs[SOLVED][:, :, None]
    # Adding mass to the lighter side drains its reservoir; adding it to the heavier side fills the
    # other one. Where the masses tie, the slope is the mean of the two.
    rows_heavier, columns_heavier = g[-1] + problems.price, f[-1] + problems.price
    shift = jnp.where(excess > 0, rows_heavier, -columns_heavier)
    shift = jnp.where(excess == 0, (rows_heavier - columns_heavier) / 2, shift)

    def own(side: _Side, potential: Array, shift: Array, heavier: Array, surplus: Array) -> Array:
        opening, surplus = potential + heavier, surplus + problems.price
        if problems.target.epsilon is None:
            opening = jnp.minimum(opening, surplus)
        opens = (side.masses == 0) & (excess == 0) & (not unit_masses)
        slope = jnp.where(opens, opening, potential + shift)
        return weighted(jnp.where(mass == 0, surplus, slope)[:-1])

    in_masses = (
        own(rows, f, shift, rows_heavier, cost[:, -1]),
        own(columns, g, -shift, columns_heavier, cost[-1]),
    )
    slots = jnp.concatenate([rows.slots, columns.slots])
    return PoolSlopes(
        slopes.costs.at[rows.places[:, None] + columns.places].add(plan),
        slopes.masses.at[slots].add(jnp.concatenate(in_masses), mode="drop"),
        slopes.epsilon.at[problems.table].add(weighted(mass * result.entropy)),
    )
