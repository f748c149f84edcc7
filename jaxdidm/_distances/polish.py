"""Closer node distances for Sinkhorn's gradient.

The gradient follows the last step's plan, and errors within the bracket can swap that for a nearly
tied one. So the node pairs that the plan may use are solved more closely at every level.
"""

import dataclasses

import jax
import jax.numpy as jnp

from jaxdidm._arrays import Array
from jaxdidm._distances.cascade import cascade
from jaxdidm._distances.traced import NodeTransport, Outcome, Pair, Step
from jaxdidm._transport.balanced import Batch
from jaxdidm._transport.problem import Ground, Measures
from jaxdidm._transport.sharpening import sharpen


def polished_steps(pair: Pair, outcome: Outcome) -> list[Step]:
    """The outcome's steps, with closer values for up to twice as many pairs as a plan uses."""
    last = outcome.steps[-1].potentials
    reduced = jnp.where(pair.active, outcome.node_distances - last.potentials[0, :-1], jnp.inf)
    regret = jnp.where(pair.active, reduced - reduced.min(axis=1, keepdims=True), jnp.inf)
    gains, candidates = jax.lax.top_k(-regret.ravel(), min(regret.size, 2 * sum(regret.shape)))
    doubt = outcome.upper - outcome.lower + 3 * last.epsilon[0]
    # One swap matters most in a small pair, and a lazy pair's value is too cheap to hide more work.
    count, rounds = (len(candidates), 3) if pair.lazy is None else (jnp.sum(-gains <= doubt), 2)
    transport = _Polishing(
        pair, recorded=outcome.steps, candidates=candidates, count=count, rounds=rounds
    )
    cascade(pair.metric, pair.feature_cost, transport)
    return transport.steps


@dataclasses.dataclass(kw_only=True)
class _Polishing(NodeTransport):
    recorded: list[Step]
    candidates: Array
    count: Array
    rounds: int

    def neighbourhoods(self, level: int, ground: Ground, kept: Array, weight: Array) -> Array:
        sides = self.pair.rows.neighbourhoods, self.pair.columns.neighbourhoods
        return self._polish(ground, *sides, self.candidates, self.count, self.rounds)

    def graphs(self, ground: Ground) -> Array:
        # One problem, whose plan all the others' weights come from.
        sides = self.pair.rows.nodes, self.pair.columns.nodes
        return self._polish(ground, *sides, jnp.zeros(1, int), 1, rounds=30)

    def _polish(
        self,
        ground: Ground,
        rows: Measures,
        columns: Measures,
        problems: Array,
        count: Array,
        rounds: int,
    ) -> Array:
        values, solved = self.recorded[len(self.steps)]
        batch = Batch.all_pairs(jax.tree.map(lambda part: part[None], ground), rows, columns)
        solved = sharpen(batch, solved._replace(value=values.ravel()), problems, count, rounds)
        self.steps.append(Step(solved.value.reshape(values.shape), solved))
        return self.steps[-1].values
