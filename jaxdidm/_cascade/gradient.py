"""The derivative of a traced distance, by the envelope theorem.

The solvers run undifferentiated. The cascade is then replayed on their values, and JAX
differentiates only the level rule: each level's slopes come from solving again the problems that
carry weight, so nothing is stored for them. The value is a scalar, so this one gradient serves
forward and reverse mode alike.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from jaxdidm._arrays import Array, usual_settings
from jaxdidm._cascade import traced
from jaxdidm._cascade.missing_derivatives import refuse_now
from jaxdidm._cascade.pair import Pair
from jaxdidm._solvers.exact import callback
from jaxdidm._solvers.exact.solver import Exact
from jaxdidm._solvers.problem import Ground, Measures, Slopes
from jaxdidm._solvers.sinkhorn import pool, tuning
from jaxdidm._solvers.sinkhorn.solver import Bracket

NO_SECOND_DERIVATIVE = (
    "jaxdidm offers first derivatives only: a second one would need the derivative of every "
    "transport plan. Take finite differences of the gradient, with Sinkhorn(epsilon=...)."
)
NO_PROKHOROV_GRADIENT = "Prokhorov has no gradient; use DIDM to differentiate"


def _outcome(details: bool, pair: Pair) -> tuple[Bracket, Array, Array]:
    """The bracket, node distances and, with `details`, coupling. Bounds take the value's slope."""
    return traced.run(pair.prepared(), slopes=details)[:3]


@usual_settings()
def _outcome_jvp(details: bool, primals: tuple[Pair], tangents: tuple[Pair]) -> tuple[Any, Any]:
    pair = refuse_now(NO_SECOND_DERIVATIVE, primals[0])
    if pair.metric.rule().prokhorov:
        raise NotImplementedError(NO_PROKHOROV_GRADIENT)
    fixed = pair.prepared()
    outcome = traced.run(fixed, slopes=True, share=tuning.SHARP_SHARE)
    leaves, structure = jax.tree.flatten(pair)
    moving = {
        index: tangent
        for index, tangent in enumerate(jax.tree.leaves(tangents[0]))
        if not isinstance(tangent, SymbolicZero) and tangent.dtype != jax.dtypes.float0
    }

    def replay(moved: dict[int, Array]) -> Array:
        pair = jax.tree.unflatten(structure, [moved.get(k, leaf) for k, leaf in enumerate(leaves)])
        return _Replay.run(pair, given=outcome.values, fixed=fixed, last=outcome.slopes)[1]

    gradient = jax.grad(replay)({index: leaves[index] for index in moving})
    spoiled = jnp.where(jnp.isnan(outcome.bracket.value), jnp.nan, 1.0)
    slope = jnp.zeros_like(outcome.bracket.value)
    for index, tangent in moving.items():
        slope += jnp.sum(spoiled * gradient[index] * tangent).astype(slope.dtype)
    matrices = outcome.node_distances, outcome.coupling if details else None
    unused = jax.tree.map(jnp.zeros_like, matrices)  # `Solution` refuses these two derivatives
    no_flag = np.zeros((), jax.dtypes.float0)
    return (outcome.bracket, *matrices), (Bracket(slope, slope, slope, no_flag), *unused)


differentiable_outcome = jax.custom_jvp(_outcome, nondiff_argnums=(0,))
differentiable_outcome.defjvp(_outcome_jvp, symbolic_zeros=True)


@dataclasses.dataclass(kw_only=True)
class _Replay(traced.OnNodes):
    fixed: Pair
    last: Slopes

    def neighbourhoods(self, level: int, ground: Ground, kept: Array, weight: Array) -> Array:
        solver, inputs = self.fixed.solver, self._inputs(ground, *self.pair.neighbourhoods)
        values = self.given if isinstance(solver, Exact) else solver._estimate(self.given)
        return _recorded(inputs, values, (self.fixed, kept, weight))

    def graphs(self, ground: Ground) -> Array:
        """A linear function with the last step's slopes."""
        inputs = self._inputs(ground, self.pair.rows.nodes, self.pair.columns.nodes)
        terms = jax.tree.map(lambda slope, own: jnp.sum(slope * own), self.last, inputs)
        return sum(jax.tree.leaves(terms))

    def _inputs(self, ground: Ground, rows: Measures, columns: Measures) -> Slopes:
        """What the problems depend on, laid out like their slopes."""
        epsilon = getattr(self.pair.solver, "epsilon", None)
        return Slopes(ground, rows.masses, columns.masses, epsilon)


@jax.custom_vjp
def _recorded(inputs: Slopes, values: Array, context: Any) -> Array:
    return values


def _pull_back(saved: Any, weights: Array) -> tuple[Slopes, None, None]:
    inputs, (pair, kept, weight) = saved
    solver, unit_masses = pair.solver, pair.metric.rule().unit_masses
    rows, columns = pair.neighbourhoods
    if isinstance(solver, Exact):
        exact = callback.pull_back(solver, inputs.ground, rows, columns, weights, unit_masses)
        return exact, None, None
    # Blurred plans touch every problem. Those dropped weigh less than the tolerance together.
    share = jnp.maximum(jnp.finfo(weights.dtype).eps, solver.rtol * (solver.epsilon is None))
    todo = (abs(weights) > share * abs(weights).mean()) & pair.active & pair.is_valid()
    small = pair.dense & ~pair.screen
    target = solver._target(jnp.where(small, *tuning.GRADIENT_SHARES), kept, weight)
    finish = None
    if pair.dense:
        target = target._replace(average=1.0)
        finish = 0 * weights + (tuning.GRADIENT_SHORTFALL if solver.epsilon is None else 1.0)
    _, slopes = pool.solve(
        jax.tree.map(lambda part: jnp.stack([part, part]), inputs.ground),
        *(rows, columns, todo, target, weights, finish),
        max_steps=solver.max_steps,
        usual_width=pair.usual_width,
        unit_masses=unit_masses,
    )
    assert slopes is not None
    return slopes, None, None


_recorded.defvjp(lambda inputs, values, context: (values, (inputs, context)), _pull_back)
