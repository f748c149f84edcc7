"""Choosing a Sinkhorn layout from static shapes."""

import math
from typing import NamedTuple

import jax

from jaxdidm._arrays import Array
from jaxdidm._transport import kernel_layout, log_layout
from jaxdidm._transport.balanced import Batch, Solved, Target


def chunk_entries() -> int:
    """How many numbers one array of a chunk holds: a CPU's cache, or enough to fill a device."""
    return 2**16 if jax.default_backend() == "cpu" else 2**23


def gradient_width(batch: Batch, problems: int) -> int:
    """How many problems the backward pass takes at a time. Few of them carry weight."""
    if jax.default_backend() == "cpu":
        problems = min(problems, max(16, problems // 16))
    return max(1, min(problems, 4 * chunk_entries() // math.prod(batch.block_shape)))


def uses_shared_kernel(batch: Batch) -> bool:
    (_, n, m), (p, q) = batch.costs.shape, batch.block_shape
    return len(batch.xs) > 1 and kernel_layout.suits_shared_kernel(n - 1, m - 1, p - 1, q - 1)


class Effort(NamedTuple):
    """How much a shared kernel's batch is asked for. Gathered blocks always meet their target."""

    goal: Array  # the share of the allowed gap that its problems reach on average
    finish: Array  # those that the log domain takes over if they miss their target
    lazy: Array = None  # whether only the likeliest are solved; None where that is never tried


def solve(
    batch: Batch, target: Target, todo: Array, effort: Effort, *, max_steps: int, record: bool
) -> Solved:
    """Solve the problems where `todo`; with `record`, keep their potentials."""
    solved, entries = Solved.empty(batch, record), chunk_entries()
    if uses_shared_kernel(batch):
        # Chunks no wider than the few problems of a lazy attempt.
        points = sum(batch.costs.shape[1:])
        scalings = min(4 * entries, (4 if jax.default_backend() == "cpu" else 16) * points**2)
        solved = kernel_layout.solve(batch, target, todo, solved, effort.goal, max_steps, scalings)
        todo &= effort.finish & ~solved.met
    if jax.default_backend() == "cpu":
        # A lane costs the same busy or idle, so each should have several problems to go through.
        entries = min(entries, math.prod(batch.block_shape) * max(8, len(todo) // 16))
    return log_layout.solve(batch, target, todo, solved, max_steps, entries)
