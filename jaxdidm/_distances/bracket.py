"""How Sinkhorn's tolerance is shared among the levels, and how the last bracket is read.

Transport is monotone in its costs, so a lower and an upper matrix carried through the cascade
enclose the exact one. Their relative gap grows at each level by at most that level's own share.
"""

from typing import NamedTuple

import numpy as np

from jaxdidm._arrays import Array, divide_or_zero, namespace
from jaxdidm._transport.balanced import Target
from jaxdidm._transport.sinkhorn import Sinkhorn


class Bracket(NamedTuple):
    value: Array
    lower: Array
    upper: Array
    converged: Array


def level_target(
    solver: Sinkhorn, share: Array, kept: Array, weight: Array, dtype: np.dtype
) -> Target:
    """The target for problems that enter as `kept + weight * value`, given a share of `rtol`."""
    scaled = absolute = 0.0 * share
    if solver.atol is None:
        scaled = share / 2 * solver._absolute_tolerance(1.0, dtype)
    else:
        absolute = share / 2 * divide_or_zero(solver.atol, weight)
    return Target(
        share * solver.rtol, scaled, absolute, divide_or_zero(kept, weight), solver.epsilon
    )


def read_bracket(
    solver: Sinkhorn, lower: Array, entropic: Array, upper: Array, met: Array, cost_scale: Array
) -> Bracket:
    """`met` says whether every problem reached a fixed epsilon; otherwise only the width counts."""
    xp = namespace(lower)
    # Widened by the rounding error, so that the bounds hold against float64 too.
    slack = 8 * np.finfo(lower.dtype).eps * cost_scale
    lower, upper = xp.maximum(lower - slack, 0.0), upper + slack
    if solver.epsilon is not None:
        value = xp.maximum(entropic, lower)
        return Bracket(value, lower, xp.maximum(upper, value), met)
    value = (lower + upper) / 2
    tolerance = solver.rtol * value + solver._absolute_tolerance(cost_scale, lower.dtype)
    return Bracket(value, lower, upper, upper - lower <= tolerance)


def num_layers(solver: Sinkhorn) -> int:
    return 2 if solver.epsilon is None else 3


def layers(solver: Sinkhorn, lower: Array, entropic: Array, upper: Array) -> Array:
    return namespace(lower).stack(
        [lower, upper] if solver.epsilon is None else [lower, entropic, upper]
    )
