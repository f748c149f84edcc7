"""The derivative of a distance, by the envelope theorem.

The solvers run undifferentiated. The cascade is then replayed on their recorded values, with each
batch's plans and potentials as its derivative, and JAX differentiates only the level rule. The
value is a scalar, so this one gradient serves forward and reverse mode alike.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from jaxdidm._arrays import Array, usual_promotion
from jaxdidm._distances.cascade import cascade
from jaxdidm._distances.polish import polished_steps
from jaxdidm._distances.refusal import refuse_now
from jaxdidm._distances.traced import (
    NodeTransport,
    Outcome,
    Pair,
    Solver,
    Step,
    is_valid,
    run_exact,
)
from jaxdidm._distances.traced_sinkhorn import run_sinkhorn
from jaxdidm._transport import exact_callback, slopes
from jaxdidm._transport.exact import Exact
from jaxdidm._transport.problem import Ground, Measures

_NO_SECOND_DERIVATIVE = (
    "jaxdidm offers first derivatives only: a second one would need the derivative of every "
    "transport plan. Take finite differences of the gradient, with Sinkhorn(epsilon=...)."
)


@jax.custom_jvp
def differentiable_outcome(pair: Pair) -> Outcome:
    """The outcome, without its steps. The two bounds take the value's derivative."""
    return _run(pair, record=False)._replace(steps=[])


@usual_promotion()
def _outcome_jvp(primals: tuple[Pair], tangents: tuple[Pair]) -> tuple[Outcome, Outcome]:
    pair = refuse_now(_NO_SECOND_DERIVATIVE, primals[0])
    if pair.metric._prokhorov:
        raise NotImplementedError(
            "Prokhorov has no gradient; use DIDM for a differentiable distance"
        )
    outcome = _run(pair, record=True)
    steps = outcome.steps
    if not isinstance(pair.solver, Exact) and pair.solver.epsilon is None:
        steps = polished_steps(pair, outcome)
    leaves, structure = jax.tree.flatten(pair)
    moving = {
        index: tangent
        for index, tangent in enumerate(jax.tree.leaves(tangents[0]))
        if not isinstance(tangent, SymbolicZero) and tangent.dtype != jax.dtypes.float0
    }

    def replay(moved: dict[int, Array]) -> Array:
        pair = jax.tree.unflatten(structure, [moved.get(k, leaf) for k, leaf in enumerate(leaves)])
        transport = _Replay(pair, list(steps))
        return cascade(pair.metric, pair.feature_cost, transport)[0][0, 0]

    gradient = jax.grad(replay)({index: leaves[index] for index in moving})
    spoiled = jnp.where(jnp.isnan(outcome.value), jnp.nan, 1.0)
    slope = jnp.zeros_like(outcome.value)
    for index, tangent in moving.items():
        slope += jnp.sum(spoiled * gradient[index] * tangent).astype(slope.dtype)
    no_flag = np.zeros((), jax.dtypes.float0)
    unused = jnp.zeros_like(outcome.coupling)  # `Solution` refuses these two derivatives
    return outcome._replace(steps=[]), Outcome(slope, slope, slope, no_flag, unused, unused, [])


differentiable_outcome.defjvp(_outcome_jvp, symbolic_zeros=True)


def _run(pair: Pair, *, record: bool) -> Outcome:
    outcome = run_exact(pair) if isinstance(pair.solver, Exact) else run_sinkhorn(pair, record)
    valid = is_valid(pair) & jnp.isfinite(outcome.value)

    def checked(array: Array) -> Array:
        return jnp.where(valid, array, jnp.nan)

    return Outcome(
        value=checked(outcome.value),
        lower=checked(outcome.lower),
        upper=checked(outcome.upper),
        converged=valid & outcome.converged,
        coupling=checked(outcome.coupling),
        node_distances=checked(jnp.where(pair.active, outcome.node_distances, 0.0)),
        steps=outcome.steps,
    )


@dataclasses.dataclass
class _Replay(NodeTransport):
    def solve(self, ground: Ground, rows: Measures, columns: Measures) -> Array:
        unit_masses = self.pair.metric._has_unit_masses()
        return _recorded(unit_masses, self.pair.solver, ground, rows, columns, self.steps.pop(0))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recorded(
    unit_masses: bool, solver: Solver, ground: Ground, rows: Measures, columns: Measures, step: Step
) -> Array:
    return step.values


def _recorded_forward(unit_masses: bool, *arguments: Any) -> tuple[Array, Any]:
    return arguments[-1].values, arguments


def _recorded_backward(unit_masses: bool, arguments: Any, weights: Array) -> tuple[Any, ...]:
    solver, ground, rows, columns, step = arguments
    solver_slopes = None
    if isinstance(solver, Exact):
        parts = exact_callback.pull_back(solver, ground, rows, columns, weights, unit_masses)
    else:
        parts, solver_slopes = slopes.pull_back(
            solver, ground, rows, columns, step.potentials, weights, unit_masses
        )
    ground_slopes, row_slopes, column_slopes = parts
    return (
        solver_slopes,
        ground_slopes,
        Measures(None, row_slopes),
        Measures(None, column_slopes),
        None,
    )


_recorded.defvjp(_recorded_forward, _recorded_backward)
