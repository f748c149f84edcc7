"""Graphons that are step functions."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxdidm._arrays import Array, as_floats, is_traced, namespace, usual_settings, whole_number
from jaxdidm._graph.checks import usable_weight
from jaxdidm._graph.graph import Graph
from jaxdidm.graphons._graphon import ASYMMETRY, Graphon, Sparsity, checked_share


@dataclasses.dataclass(frozen=True, eq=False)
class BlockModel(Graphon):
    """A stochastic block model. The blocks lie side by side on [0, 1], in their order.

    Args:
        probabilities: `[k, k]`, symmetric: the chance of an edge between two blocks.
        weights: `[k]` sizes of the blocks, on any scale. None means equal sizes.
        signal: `[k, d]`, or `[k]` for one column: a row for each block. None means a constant.
        sparsity: a factor in (0, 1] on the chances, or a function from the number of nodes to one.

    Example:
        >>> import jax
        >>> import jaxdidm as jd
        >>> limit = jd.graphons.BlockModel([[0.8, 0.1], [0.1, 0.5]], signal=[0.0, 1.0])
        >>> graph, positions = limit.sample(jax.random.key(0), 200)
        >>> bool(jd.distance(graph, limit.to_graph()) < 0.5)
        True
    """

    probabilities: Any
    _: dataclasses.KW_ONLY
    weights: Any = None
    signal: Any = None
    sparsity: Sparsity = 1.0

    def __post_init__(self) -> None:
        self._set("probabilities", _checked_probabilities(self.probabilities))
        self._set("weights", _checked_weights(self.weights, len(self.probabilities)))
        self._set("signal", _checked_signal(self.signal, len(self.probabilities)))
        self._check_sparsity()

    @usual_settings()
    def to_graph(self, resolution: int | None = None) -> Graph:
        if resolution is not None:
            whole_number(resolution, "resolution", 1)
        return Graph.from_dense(self._table(), self.signal, node_weights=self.weights)

    @usual_settings()
    def locate(self, positions: Any, resolution: int | None = None) -> Array:
        return self._blocks(self._checked_positions(positions))

    def _blocks(self, positions: Array) -> Array:
        xp = jnp if is_traced(positions, self.weights) else np
        ends = xp.cumsum(xp.asarray(self.weights))
        blocks = xp.searchsorted(ends, xp.asarray(positions) * ends[-1], side="right")
        return xp.minimum(blocks, xp.argmax(ends))  # position 1 is in the last block with a size

    def _table(self) -> Array:
        table = self.probabilities
        if not is_traced(table, self.weights):
            return np.asarray(table)
        valid = (table >= 0) & (table <= 1) & (abs(table - table.T) <= ASYMMETRY)
        valid = valid.all() & usable_weight(self.weights).all() & (self.weights > 0).any()
        # The mean keeps a gradient symmetric, and so the matrix after a descent step.
        return jnp.where(valid, (table + table.T) / 2, jnp.nan)

    def _values(self, first: Array, second: Array) -> Array:
        table, rows, columns = self._table(), self._blocks(first), self._blocks(second)
        return namespace(table, rows).asarray(table)[rows, columns]

    def _features(self, positions: Array) -> Array:
        blocks = self._blocks(positions)
        return namespace(self.signal, blocks).asarray(self.signal)[blocks]

    def _ceiling(self) -> Array:
        return self._table().max()


class ErdosRenyi(BlockModel):
    """The constant graphon: a block model with one block.

    Args:
        probability: the chance of each edge.
        signal: every node's features, a number or a vector. None means 1.
        sparsity: a factor in (0, 1] on the chance, or a function from the number of nodes to one.

    Example:
        >>> import jaxdidm as jd
        >>> jd.graphons.ErdosRenyi(0.25).to_graph().to_dense().tolist()
        [[0.25]]
    """

    def __init__(self, probability: float, *, signal: Any = None, sparsity: Sparsity = 1.0) -> None:
        super().__init__(
            [[checked_share(probability, "probability")]],
            signal=None if signal is None else as_floats(signal, "signal")[None],
            sparsity=sparsity,
        )


def _checked_probabilities(probabilities: Any) -> Array:
    table = as_floats(probabilities, "probabilities")
    if table.ndim != 2 or not 0 < len(table) == table.shape[1]:
        raise ValueError(f"probabilities must be a square matrix; got shape {table.shape}")
    if is_traced(table):
        return table
    for wrong, rule in (
        (~((table >= 0) & (table <= 1)), "lie in [0, 1]"),
        (~np.isclose(table, table.T, rtol=0, atol=ASYMMETRY), "be symmetric"),
    ):
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            raise ValueError(
                f"probabilities must {rule}; entry [{row}, {column}] is {table[row, column]}"
            )
    return (table + table.T) / 2


def _checked_weights(weights: Any, num_blocks: int) -> Array:
    weights = np.ones(num_blocks) if weights is None else as_floats(weights, "weights")
    if weights.shape != (num_blocks,):
        raise ValueError(
            f"weights must have shape ({num_blocks},), one for each block; got {weights.shape}"
        )
    if not is_traced(weights) and not (usable_weight(weights).all() and weights.any()):
        raise ValueError(f"weights must be finite, not negative and not all 0; got {weights}")
    return weights


def _checked_signal(signal: Any, num_blocks: int) -> Array:
    signal = np.ones(num_blocks) if signal is None else as_floats(signal, "signal")
    if signal.ndim not in (1, 2) or len(signal) != num_blocks or signal.size == 0:
        raise ValueError(
            f"signal must have one row for each block, {num_blocks} in all; "
            f"got shape {signal.shape}"
        )
    signal = signal.reshape(num_blocks, -1)
    if not is_traced(signal) and not np.isfinite(signal).all():
        block = np.argmin(np.isfinite(signal).all(axis=1))
        raise ValueError(f"the signal of block {block} is not finite")
    return signal
