"""Sharper plans for gradients: a plan that is good enough for its value is still blurred.

No bound comes from here, so a round is plain scaling steps on the problem's own kernel.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxdidm._arrays import Array
from jaxdidm._transport.balanced import Batch, Solved, potential_slope, soft_transform
from jaxdidm._transport.layouts import gradient_width
from jaxdidm._transport.shared_kernel import product

_STEPS = 12  # in a round
_MARGINAL_ERROR = 0.02  # of a plan that may be kept


class _Annealing(NamedTuple):
    g: Array
    epsilon: Array
    best_g: Array  # at the least epsilon whose plan met its marginals
    best_epsilon: Array


def sharpen(batch: Batch, solved: Solved, problems: Array, count: Array, rounds: int) -> Solved:
    """New potentials for at least the first `count` problems, and estimates in their `value`."""
    width = gradient_width(batch, len(problems))

    def one(problem: Array) -> tuple[Array, Array, Array]:
        a, b, mass, excess = batch.marginals(problem)
        cost, start = batch.block(problem)[0], (solved.potentials[problem], solved.epsilon[problem])
        g, epsilon = anneal(cost, a, b, *start, rounds)
        plan = a[:, None] * soft_transform(cost, g, b, epsilon)[1]
        # The potentials price the mass that is still in the wrong column.
        value = jnp.sum(plan * (cost - g)) + jnp.sum(b * g)
        return g, epsilon, mass * value + batch.price * abs(excess)

    def chunk(index: Array, wholes: tuple[Array, ...]) -> tuple[Array, ...]:
        chosen = jax.lax.dynamic_slice_in_dim(problems, index * width, width)
        return jax.tree.map(lambda old, new: old.at[chosen].set(new), wholes, jax.vmap(one)(chosen))

    start = solved.potentials, solved.epsilon, solved.value
    potentials, epsilon, value = jax.lax.fori_loop(0, -(-count // width), chunk, start)
    return solved._replace(potentials=potentials, epsilon=epsilon, value=value)


def anneal(
    cost: Array, a: Array, b: Array, g: Array, epsilon: Array, rounds: int
) -> tuple[Array, Array]:
    """One solved problem's column potentials and epsilon, after at most `rounds` halvings."""
    largest = jnp.where((a > 0)[:, None] & (b > 0), cost, 0.0).max()
    least_epsilon = jnp.minimum(epsilon, 64 * jnp.finfo(cost.dtype).eps * largest + 1e-30)

    def one_round(_: Array, state: _Annealing) -> _Annealing:
        plan = a[:, None] * soft_transform(cost, state.g, b, state.epsilon)[1]
        scalings, error = _balance(plan, a, b)
        g = state.g + state.epsilon * jnp.log(scalings)
        g -= jnp.sum(b * g)
        met = error <= _MARGINAL_ERROR
        lower = jnp.where(met, jnp.maximum(state.epsilon / 2, least_epsilon), state.epsilon)
        slope = potential_slope(g, state.epsilon, state.best_g, state.best_epsilon)
        return _Annealing(
            g - (state.epsilon - lower) * slope,
            lower,
            jnp.where(met, g, state.best_g),
            jnp.where(met, state.epsilon, state.best_epsilon),
        )

    g -= jnp.sum(b * g)
    start = _Annealing(g, jnp.maximum(epsilon / 2, least_epsilon), g, epsilon)
    return jax.lax.fori_loop(0, rounds, one_round, start)[2:]


def _balance(plan: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """Factors on the columns of a plan whose rows are met, and the error that they leave."""

    def needed(masses: Array, sums: Array) -> Array:
        return jnp.clip(jnp.where(masses > 0, masses / sums, 1.0), 0.2, 5.0)

    def overshot(factor: Array) -> Array:
        return factor**2 * jax.lax.rsqrt(jnp.sqrt(factor))  # the power 1.75, but cheaper

    def step(_: Array, both: tuple[Array, Array]) -> tuple[Array, Array]:
        u, v = both
        v *= overshot(needed(b, v * product(u, plan)))
        return u * overshot(needed(a, u * product(plan, v))), v

    u, v = jax.lax.fori_loop(0, _STEPS, step, (jnp.ones_like(a), jnp.ones_like(b)))
    v *= needed(b, v * product(u, plan))
    u = jnp.where(a > 0, a / product(plan, v), 0.0)
    return v, abs(v * product(u, plan) - b).sum()
