"""Unbalanced problems as balanced ones of mass 1, and what the Sinkhorn layouts share.

Each side gets a last point, the reservoir; the lighter side's holds the missing mass. Potentials
are relative to the product measure: the plan is `a[i] * b[j] * exp((f[i] + g[j] - C) / epsilon)`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxdidm._arrays import Array, divide_or_zero
from jaxdidm._transport.problem import Ground, Measures, tie_tolerance

# Layers of a bracketed cost. Without an entropic layer in between, the lower one is solved.
LOWER, SOLVED, UPPER = 0, -2, -1


class Batch(NamedTuple):
    """The problems between measures `rows[xs[k]]` and `columns[ys[k]]`."""

    costs: Array  # [layers, n + 1, m + 1]
    price: Array  # taken off every surplus price, so that it does not swamp small costs
    rows: Measures
    columns: Measures
    xs: Array
    ys: Array

    @classmethod
    def build(
        cls, ground: Ground, rows: Measures, columns: Measures, xs: Array, ys: Array
    ) -> "Batch":
        price = jnp.minimum(ground.row_surplus.min(), ground.column_surplus.min())
        last_row = jnp.pad(ground.column_surplus - price, ((0, 0), (0, 1)))
        costs = jnp.concatenate([ground.cost, ground.row_surplus[..., None] - price], axis=2)
        return cls(
            jnp.concatenate([costs, last_row[:, None]], axis=1), price, rows, columns, xs, ys
        )

    @classmethod
    def all_pairs(cls, ground: Ground, rows: Measures, columns: Measures) -> "Batch":
        xs, ys = jnp.indices((len(rows.masses), len(columns.masses)), jnp.int32).reshape(2, -1)
        return cls.build(ground, rows, columns, xs, ys)

    @property
    def block_shape(self) -> tuple[int, int]:
        return self.rows.masses.shape[1] + 1, self.columns.masses.shape[1] + 1

    def marginals(self, problem: Array) -> "Marginals":
        return balance(self.rows.masses[self.xs[problem]], self.columns.masses[self.ys[problem]])

    def points(self, problem: Array) -> tuple[Array, Array]:
        """The rows and columns of `costs` that one problem's slots stand for."""

        def with_reservoir(measures: Measures, index: Array, size: int) -> Array:
            if measures.points is None:
                return jnp.arange(size)
            return jnp.append(measures.points[index], size - 1)

        _, n, m = self.costs.shape
        return (
            with_reservoir(self.rows, self.xs[problem], n),
            with_reservoir(self.columns, self.ys[problem], m),
        )

    def block(self, problem: Array) -> Array:
        """One problem's `[layers, p + 1, q + 1]` costs."""
        if self.rows.points is None and self.columns.points is None:
            return self.costs
        rows, columns = self.points(problem)
        places = rows[:, None] * self.costs.shape[2] + columns
        return jnp.stack([layer.ravel()[places] for layer in self.costs])


class Marginals(NamedTuple):
    a: Array
    b: Array
    mass: Array  # of the heavier measure
    excess: Array  # the rows' mass less the columns'; exactly 0 where they tie


class Target(NamedTuple):
    """When a problem is solved well enough.

    With `epsilon`: when its marginals are met at that epsilon. Otherwise: when its own gap is at
    most `relative * (kept + value) + scaled * mass * largest cost + absolute`. The gap inherited
    from the costs does not count, since no step could close it.
    """

    relative: Array
    scaled: Array
    absolute: Array
    kept: Array  # one for each problem
    epsilon: Array

    def allowed_gap(self, problem: Array, value: Array, extent: Array) -> Array:
        noise = 8 * jnp.finfo(value.dtype).eps
        floor = jnp.maximum(self.scaled, noise) * extent + self.absolute
        return self.relative * (self.kept[problem] + value) + floor


class Solved(NamedTuple):
    """One entry for each problem."""

    lower: Array
    value: Array  # the entropic value; only for a fixed epsilon
    upper: Array
    extent: Array  # the mass times the largest cost
    met: Array  # whether the target was
    epsilon: Array
    potentials: Array  # the columns' `[q + 1]`, if recorded

    @classmethod
    def empty(cls, batch: Batch, record: bool) -> "Solved":
        zeros = jnp.zeros(len(batch.xs), batch.costs.dtype)
        potentials = jnp.zeros((len(zeros), batch.block_shape[1] * record), zeros.dtype)
        return cls(zeros, zeros, zeros, zeros, zeros == 0, zeros + 1, potentials)

    def with_entries(self, places: Array, entries: "Solved") -> "Solved":
        """Places past the end are dropped."""
        entries = entries._replace(potentials=entries.potentials[:, : self.potentials.shape[1]])
        return jax.tree.map(lambda old, new: old.at[places].set(new, mode="drop"), self, entries)


def balance(row_masses: Array, column_masses: Array) -> Marginals:
    row_total, column_total = row_masses.sum(), column_masses.sum()
    mass, excess = jnp.maximum(row_total, column_total), row_total - column_total
    excess = jnp.where(abs(excess) <= tie_tolerance(mass.dtype) * mass, 0.0, excess)

    def normalised(masses: Array, total: Array, missing: Array) -> Array:
        # Two empty measures become reservoir against reservoir, which costs nothing.
        missing = jnp.where(mass == 0, 1.0, jnp.maximum(missing, 0.0))
        return jnp.append(masses, missing) / (total + missing)

    return Marginals(
        normalised(row_masses, row_total, -excess),
        normalised(column_masses, column_total, excess),
        mass,
        excess,
    )


def marginal_tolerance(dtype: Array) -> float:
    """The entropic value's error is the square of the marginals', so this leaves only rounding."""
    return float(jnp.finfo(dtype).eps) ** 0.5 / 4


def queue_of(todo: Array) -> tuple[Array, Array]:
    """The chosen problems moved to the front, and their number. A mask alone would save no work."""
    return jnp.nonzero(todo, size=len(todo), fill_value=0)[0], todo.sum()


def soft_transform(cost: Array, g: Array, b: Array, epsilon: Array) -> tuple[Array, Array]:
    """The row potentials that meet the row marginals, and the plan with each row scaled to 1."""
    gains = jnp.where(b > 0, g - cost, -jnp.inf)
    best = gains.max(axis=1, keepdims=True)
    weights = b * jnp.exp((gains - best) / epsilon)
    totals = weights.sum(axis=1, keepdims=True)
    return -(best + epsilon * jnp.log(totals))[:, 0], weights / totals


def potential_slope(g: Array, epsilon: Array, earlier_g: Array, earlier_epsilon: Array) -> Array:
    """Potentials become linear in epsilon, so two solves predict them at the next one, and at 0."""
    return jnp.where(earlier_epsilon > epsilon, 1 / (earlier_epsilon - epsilon), 0.0) * (
        earlier_g - g
    )


def dual_bound(cost: Array, transposed: Array, g: Array, a: Array, b: Array) -> Array:
    """A lower bound from any `g`: two c-transforms make feasible potentials of it.

    The cost comes both ways round, since a minimum down the columns vectorises best.
    """
    f = jnp.min(transposed - jnp.where(b > 0, g, -jnp.inf)[:, None], axis=0)
    f -= jnp.sum(a * f)  # any shift is feasible, and this one loses the fewest digits
    g = jnp.min(cost - jnp.where(a > 0, f, -jnp.inf)[:, None], axis=0)
    return jnp.maximum(jnp.sum(a * f) + jnp.sum(b * g), 0.0)


def feasible_plan(plan: Array, a: Array, b: Array) -> Array:
    """Round a plan whose rows are met: scale columns down, then add the rank-one remainder.

    Altschuler, Weed and Rigollet's rounding; its cost is an upper bound.
    """
    arrived = plan.sum(axis=0)
    plan *= jnp.where(arrived > b, divide_or_zero(b, arrived), 1.0)
    unsent, unfilled = jnp.maximum(a - plan.sum(axis=1), 0.0), jnp.maximum(b - arrived, 0.0)
    return plan + unsent[:, None] * divide_or_zero(unfilled, unfilled.sum())
