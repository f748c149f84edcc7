"""Derivatives of Sinkhorn's values, from the recorded potentials alone.

The plan is the derivative in the costs, and the potentials that in the masses. Nothing is
unrolled, so memory does not grow with the steps.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxdidm._arrays import Array
from jaxdidm._transport import layouts
from jaxdidm._transport.balanced import Batch, Solved, queue_of, soft_transform
from jaxdidm._transport.problem import Ground, Measures
from jaxdidm._transport.shared_kernel import product
from jaxdidm._transport.sinkhorn import Sinkhorn


class _Slopes(NamedTuple):
    costs: Array  # with the reservoirs' row and column
    rows: Array
    columns: Array
    epsilon: Array


def pull_back(
    solver: Sinkhorn,
    ground: Ground,
    rows: Measures,
    columns: Measures,
    solved: Solved,
    weights: Array,
    unit_masses: bool,
) -> tuple[tuple[Ground, Array, Array], Sinkhorn]:
    """The derivatives of `sum(weights * values)` in the ground, the masses and the solver.

    `unit_masses` says that mass put in an empty slot is taken from the others, so ties stay ties.
    """
    batch = Batch.all_pairs(jax.tree.map(lambda part: part[None], ground), rows, columns)
    xs, ys = batch.xs, batch.ys
    weights, entropic = weights.ravel(), solver.epsilon is not None
    # Blurred plans touch every problem. Those dropped weigh less than the tolerance together.
    share: Array = jnp.finfo(weights.dtype).eps
    if not entropic:
        share = jnp.maximum(share, solver.rtol)
    negligible = share * abs(weights).mean()
    queue, count = queue_of(~(abs(weights) <= negligible))
    width = layouts.gradient_width(batch, len(xs))

    def add_chunk(index: Array, total: _Slopes) -> _Slopes:
        positions = index * width + jnp.arange(width)
        problems = queue[jnp.minimum(positions, len(xs) - 1)]
        weight = jnp.where(positions < count, weights[problems], 0.0)
        parts = jax.vmap(lambda k: _problem_slopes(batch, solved, k, entropic, unit_masses))(
            problems
        )
        plans = parts.costs.reshape(width, -1)
        parts = jax.vmap(lambda w, part: jax.tree.map(lambda x: w * x, part))(weight, parts)
        if rows.points is None and columns.points is None:
            costs = total.costs + product(weight, plans).reshape(total.costs.shape)
        else:
            row_points, column_points = jax.vmap(batch.points)(problems)
            costs = total.costs.at[row_points[:, :, None], column_points[:, None]].add(parts.costs)
        return _Slopes(
            costs,
            total.rows.at[xs[problems]].add(parts.rows),
            total.columns.at[ys[problems]].add(parts.columns),
            total.epsilon + parts.epsilon.sum(),
        )

    like = _Slopes(batch.costs[0], rows.masses, columns.masses, batch.price)
    total = jax.lax.fori_loop(0, -(-count // width), add_chunk, jax.tree.map(jnp.zeros_like, like))
    ground_slopes = Ground(total.costs[:-1, :-1], total.costs[:-1, -1], total.costs[-1, :-1])
    solver_slopes = jax.tree.map(jnp.zeros_like, solver)
    if entropic:
        solver_slopes._set("epsilon", total.epsilon)
    return (ground_slopes, total.rows, total.columns), solver_slopes


def _problem_slopes(
    batch: Batch, solved: Solved, problem: Array, entropic: bool, unit_masses: bool
) -> _Slopes:
    a, b, mass, excess = batch.marginals(problem)
    cost, g, epsilon = batch.block(problem)[0], solved.potentials[problem], solved.epsilon[problem]
    f, conditional = soft_transform(cost, g, b, epsilon)
    plan = a[:, None] * conditional
    # The transforms reach empty slots too, and give the one-sided slopes there.
    if entropic:
        entropy = jnp.sum(plan * (f[:, None] + g - cost)) / epsilon
        g = soft_transform(cost.T, f, a, epsilon)[0]
    else:
        entropy = jnp.zeros_like(epsilon)
        # The sum's largest term stands for it, which halves the exponentials.
        g = jnp.where(b > 0, g, jnp.min(cost - (f + epsilon * jnp.log(a))[:, None], axis=0))
    # Adding mass to the lighter side drains its reservoir; adding it to the heavier side fills the
    # other one. Where the masses tie, the slope is the mean of the two.
    rows_heavier, columns_heavier = g[-1] + batch.price, f[-1] + batch.price
    shift = jnp.where(excess > 0, rows_heavier, -columns_heavier)
    shift = jnp.where(excess == 0, (rows_heavier - columns_heavier) / 2, shift)

    def slopes(
        potential: Array, masses: Array, shift: Array, if_heavier: Array, surplus: Array
    ) -> Array:
        opening = potential + if_heavier
        if not entropic:
            opening = jnp.minimum(opening, surplus)
        breaks_tie = (excess == 0) & (masses == 0) & (not unit_masses)
        result = jnp.where(breaks_tie, opening, potential + shift)
        return jnp.where(mass == 0, surplus, result)[:-1]

    return _Slopes(
        mass * plan,
        slopes(f, a, shift, rows_heavier, cost[:, -1] + batch.price),
        slopes(g, b, -shift, columns_heavier, cost[-1] + batch.price),
        mass * entropy,
    )
