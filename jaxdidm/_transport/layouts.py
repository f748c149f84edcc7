"""Choosing a Sinkhorn layout from static shapes."""

import os
import jax

from jaxdidm._arrays import Array
from jaxdidm._transport import kernel_layout, log_layout
from jaxdidm._transport.balanced import Batch, Solved, Target


def chunk_entries() -> int:
    """How many numbers one array of a chunk holds: a CPU's cache, or enough to fill a device."""
    return 2 ** int(os.environ.get("CH", 16)) if jax.default_backend() == "cpu" else 2**23


def uses_shared_kernel(batch: Batch) -> bool:
    (_, n, m), (p, q) = batch.costs.shape, batch.block_shape
    return len(batch.xs) > 1 and kernel_layout.suits_shared_kernel(n - 1, m - 1, p - 1, q - 1)


def solve(
    batch: Batch, target: Target, todo: Array, *, each: Array, max_steps: int, record: bool
) -> Solved:
    """Solve the problems where `todo`. Unless `each`, a shared kernel meets the target on average."""
    solved, entries = Solved.empty(batch, record), chunk_entries()
    if uses_shared_kernel(batch):
        solved = kernel_layout.solve(batch, target, todo, solved, each, max_steps, 4 * entries)
        todo &= each & ~solved.met
    return log_layout.solve(batch, target, todo, solved, max_steps, entries)
