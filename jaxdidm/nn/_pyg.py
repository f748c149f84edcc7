"""A PyTorch Geometric network as an `MPNN`."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import block_diag

from jaxdidm._arrays import working_dtype
from jaxdidm.nn._architectures import Bypassed
from jaxdidm.nn._edge_reading import EdgeReading
from jaxdidm.nn._messages import Function
from jaxdidm.nn._mpnn import MPNN
from jaxdidm.nn._pyg_steps import Convolution, Jumps, Part, parts
from jaxdidm.nn._slopes import Affine


class _Round(NamedTuple):
    """Steps on the state and the aggregate joined, the first of them affine, plus a bypass."""

    steps: list[Any]
    bypass: np.ndarray | None = None


def from_pyg(layers: Any, *, pooling: str = "mean", readout: Any = None) -> MPNN:
    """A copy of a PyTorch Geometric network, as an `MPNN` whose `metric` bounds it.

    It computes `readout(pool(layers(x, edge_index)))`. A part that has no bound, such as attention
    or max aggregation, raises a ValueError that names it.

    Args:
        layers: `models.GIN`, `models.GraphSAGE`, or a list of modules in the order they are called:
            those two, `GINConv`, `GraphConv` and `SAGEConv`, all with sum or all with mean
            aggregation, linear layers, MLPs, activations, and batch norm and dropout in
            evaluation mode.
        pooling: `"mean"` for `global_mean_pool`, `"sum"` for `global_add_pool`.
        readout: a module, or a list of them, for the pooled vector. None is the identity.
    """
    on_nodes = [*parts(layers, "layers")]
    on_pooled = [] if readout is None else [*parts(readout, "readout")]
    for convolution in _convolutions(on_pooled):
        raise ValueError(f"{convolution.name} passes messages, but comes after the pooling")
    normalize, reading = _aggregation(_convolutions(on_nodes))
    in_size = _in_size(on_nodes + on_pooled)
    initial, rounds, size = _rounds(on_nodes, in_size)
    updates = [
        _function(steps) if bypass is None else Bypassed(_function(steps), _linear(bypass, None))
        for steps, bypass in rounds
    ]
    return MPNN(
        in_size,
        updates,
        initial=_function(initial),
        readout=_function(_rounds(on_pooled, size)[0]),
        normalize=normalize,
        pooling=pooling,
    )._reading(reading)


def _convolutions(given: Iterable[Part]) -> list[Convolution]:
    found = []
    for part in given:
        if isinstance(part, Jumps):
            found += _convolutions(inner for block in part.blocks for inner in block)
        elif isinstance(part, Convolution):
            found.append(part)
    return found


def _aggregation(convolutions: list[Convolution]) -> tuple[str | float, EdgeReading]:
    if not convolutions:
        return 1.0, EdgeReading()
    first = convolutions[0]
    for other in convolutions:
        if (other.mean, other.incoming) != (first.mean, first.incoming):
            raise ValueError(
                f"{first.name} and {other.name} differ in "
                f"{'aggr' if other.mean != first.mean else 'flow'}, and no one distance bounds both"
            )
    weights: Literal["masses", "none", "counted"] = "none"
    if all(convolution.weighted for convolution in convolutions):
        weights = "counted" if first.mean else "masses"
    return "degree" if first.mean else 1.0, EdgeReading(first.incoming, weights)


def _in_size(given: list[Part]) -> int:
    """The width that the first matrix takes, since all that comes before it keeps the width."""
    for part in given:
        if isinstance(part, Jumps):
            return _in_size(part.blocks[0])
        if isinstance(part, Affine | Convolution):
            matrix = part.weight if isinstance(part, Affine) else part.own
            if np.ndim(matrix):
                return matrix.shape[1]
    raise ValueError("the layers have no weights, so the number of feature columns is unknown")


def _rounds(given: list[Part], size: int) -> tuple[list[Any], list[_Round], int]:
    """The steps before the first convolution, the rounds, and the width that they end with."""
    initial: list[Any] = []
    rounds: list[_Round] = []
    for part in given:
        if isinstance(part, Jumps):
            rounds += _jumping(part, size)
            size = len(part.last.bias)
        elif isinstance(part, Convolution):
            rounds += _convolving(part, size)
            size = len(rounds[-1].steps[0].bias)
        else:
            if isinstance(part, Affine):
                _require_width(part.weight, size)
            if rounds and rounds[-1].bypass is not None:  # nothing can follow the bypass's sum
                rounds.append(_Round([_unbiased(np.eye(size, 2 * size))]))
            (rounds[-1].steps if rounds else initial).append(part)
            size = len(part.bias) if isinstance(part, Affine) else size
    return initial, rounds, size


def _convolving(part: Convolution, size: int) -> list[_Round]:
    own, sent = (m if np.ndim(m) else m * np.eye(size) for m in (part.own, part.neighbours))
    _require_width(own, size)
    if part.projection is None:
        return [_Round([_unbiased(np.hstack([own, sent]))])]
    # A round that reads no neighbour puts the projection beside the state.
    weight, bias = part.projection
    project = Affine(np.hstack([weight, 0 * weight]), bias)
    beside = [project, jax.nn.relu, _unbiased(np.eye(2 * size, size, -size))]
    gather = _unbiased(np.hstack([own, 0 * own, 0 * sent, sent]))
    return [_Round(beside, np.eye(2 * size, size)), _Round([gather])]


def _jumping(part: Jumps, size: int) -> list[_Round]:
    """Each state carries the sum, so far, of the blocks' shares in the last affine map."""
    rounds, carried, total = [], 0, len(part.last.bias)
    shares = np.split(part.last.weight, len(part.blocks), axis=1)
    for block, share in zip(part.blocks, [np.zeros((total, size)), *shares], strict=False):
        _, plain, _ = _rounds(block, size)
        for steps, bypass in plain:
            first, out = steps[0], len([s for s in steps if isinstance(s, Affine)][-1].bias)
            halves = [np.pad(half, ((0, 0), (0, carried))) for half in np.hsplit(first.weight, 2)]
            widen = _unbiased(np.eye(out + total, out))
            kept = np.zeros((out, size)) if bypass is None else bypass
            kept = block_diag(kept, np.eye(total, carried))
            kept[out:, :size] = share
            rounds.append(_Round([Affine(np.hstack(halves), first.bias), *steps[1:], widen], kept))
            size, carried, share = out, total, np.zeros((total, out))
    finish = np.hstack([shares[-1], np.eye(total)])
    last = _Round([*rounds[-1].steps, Affine(finish, part.last.bias)], finish @ rounds[-1].bypass)
    return [*rounds[:-1], last]


def _require_width(matrix: np.ndarray, size: int) -> None:
    if matrix.shape[1] != size:
        raise ValueError(
            f"a module that takes {matrix.shape[1]} channels follows one that gives {size}"
        )


def _unbiased(weight: np.ndarray) -> Affine:
    return Affine(weight, np.zeros(len(weight)))


def _function(steps: list[Any]) -> Function:
    """The steps in turn. Affine maps in a row become one, which every bound holds tighter."""
    merged: list[Any] = []
    for step in steps:
        if merged and isinstance(step, Affine) and isinstance(merged[-1], Affine):
            weight, bias = merged.pop()
            step = Affine(step.weight @ weight, step.weight @ bias + step.bias)
        merged.append(step)
    return eqx.nn.Sequential(
        [_linear(*step) if isinstance(step, Affine) else eqx.nn.Lambda(step) for step in merged]
    )


def _linear(weight: np.ndarray, bias: np.ndarray | None) -> eqx.nn.Linear:
    outline = eqx.filter_eval_shape(
        eqx.nn.Linear, *weight.shape[::-1], use_bias=bias is not None, key=jax.random.key(0)
    )
    leaves = [jnp.asarray(leaf, working_dtype()) for leaf in jax.tree.leaves([weight, bias])]
    return jax.tree.unflatten(jax.tree.structure(outline), leaves)
