"""Training, and the splits that it is judged on."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np
import optax


def training_mask(size: int, seed: int) -> np.ndarray:
    """True on a random four fifths."""
    return np.random.default_rng(seed).permutation(size) >= size // 5


@eqx.filter_jit
def fit(
    loss: Callable[..., jax.Array],
    model: Any,
    *data: Any,
    steps: int,
    rate: float,
    by_step: tuple = (),
) -> Any:
    """Adam on `loss(model, *data, *rows)`, with a rate that decays to 0.

    Each array of `by_step` has one row for each step.
    """
    optimizer = optax.adam(optax.cosine_decay_schedule(rate, steps))
    weights, rest = eqx.partition(model, eqx.is_inexact_array)

    def step(carry: tuple, rows: tuple) -> tuple[tuple, None]:
        weights, state = carry
        gradient = eqx.filter_grad(loss)(eqx.combine(weights, rest), *data, *rows)
        updates, state = optimizer.update(gradient, state)
        return (eqx.apply_updates(weights, updates), state), None

    (weights, _), _ = jax.lax.scan(step, (weights, optimizer.init(weights)), by_step, steps)
    return eqx.combine(weights, rest)
