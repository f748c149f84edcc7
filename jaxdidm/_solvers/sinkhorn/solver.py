"""The Sinkhorn solver's settings: how they become targets for problems, and a last bracket.

Transport is monotone in its costs, so a lower and an upper matrix carried through the levels
enclose the exact one. Their relative gap grows at each level by at most that level's own share.
"""

import dataclasses
from typing import ClassVar, NamedTuple

import numpy as np

from jaxdidm._arrays import Array, divide_or_zero, namespace, whole_number
from jaxdidm._settings import Settings, checked_number
from jaxdidm._solvers.problem import LOWER, SOLVED, UPPER
from jaxdidm._solvers.sinkhorn import tuning
from jaxdidm._solvers.sinkhorn.driver import Solved, Target


class Bracket(NamedTuple):
    value: Array
    lower: Array
    upper: Array
    converged: Array


@dataclasses.dataclass(frozen=True)
class Sinkhorn(Settings):
    """Solves the transport problems with batched Sinkhorn steps, wholly on JAX's device.

    Whatever the settings, and converged or not, `lower <= exact <= upper`.

    Args:
        rtol: epsilon is lowered until `upper - lower <= rtol * value + atol`. The value is then
            the middle of the bracket.
        atol: None means a small share of the cost scale, which lets pairs at distance 0 converge.
        epsilon: solve the entropic relaxation at this epsilon instead, for a smooth loss; `rtol`
            and `atol` then play no part. It may be traced.
        max_steps: the most steps for one transport problem.

    Example:
        >>> import jaxdidm as jd
        >>> g = jd.Graph.from_edges([(0, 1), (1, 2)], features=[0.0, 1.0, 2.0])
        >>> bool(jd.distance(g, g, solver=jd.Sinkhorn()) < 1e-4)
        True
        >>> bool(jd.distance(g, g, solver=jd.Sinkhorn(epsilon=0.5)) > 0.1)
        True
    """

    rtol: float = 1e-2
    _: dataclasses.KW_ONLY
    atol: float | None = None
    epsilon: float | None = None
    max_steps: int = 5000

    _static: ClassVar = ("max_steps",)

    def __post_init__(self) -> None:
        self._set("rtol", checked_number(self.rtol, "rtol"))
        self._set("max_steps", whole_number(self.max_steps, "max_steps", 1))
        if self.atol is not None:
            self._set("atol", checked_number(self.atol, "atol"))
        if self.epsilon is not None:
            self._set("epsilon", checked_number(self.epsilon, "epsilon", positive=True))

    def _layers(self, lower: Array, entropic: Array, upper: Array) -> Array:
        layers = [lower, upper] if self.epsilon is None else [lower, entropic, upper]
        return namespace(*layers).stack(layers)

    def _values(self, solved: Solved) -> Array:
        return self._layers(solved.lower, solved.value, solved.upper)

    def _estimate(self, layers: Array) -> Array:
        return layers[LOWER] / 2 + layers[UPPER] / 2 if self.epsilon is None else layers[SOLVED]

    def _target(self, share: Array, kept: Array, weight: Array) -> Target:
        """For problems that enter as `kept + weight * value`, given a share of the tolerance."""
        relative = share * self.rtol
        absolute = 0.0 if self.atol is None else share / 2 * self.atol
        slack = divide_or_zero(relative * kept + absolute, weight)
        scaled = relative / 2 * tuning.FLOOR * (self.atol is None)
        return Target(relative, scaled, slack, self.epsilon)

    def _bracket(
        self, layers: Array, missed: Array, scale: Array, depth: int, points: Array, dtype: np.dtype
    ) -> Bracket:
        """From the last step's values. `missed` counts only for a fixed epsilon; else the width."""
        xp, floats = namespace(layers), np.finfo(dtype)
        # The level rule rounds too, and so does the conversion of a host's float64.
        widened = (depth + 2) * float(floats.eps)
        lower, upper = layers[LOWER] * (1 - widened), layers[UPPER] * (1 + widened)
        lower = xp.where(lower < floats.tiny, 0.0, lower).astype(dtype)
        upper = xp.where(upper > 0, xp.maximum(upper, floats.tiny), upper).astype(dtype)
        if self.epsilon is not None:
            value = xp.maximum(layers[SOLVED].astype(dtype), lower)
            return Bracket(value, lower, xp.maximum(upper, value), ~missed)
        value, atol = lower / 2 + upper / 2, self.atol
        if atol is None:
            noise = tuning.NOISE_FLOOR * tuning.rounding(dtype, points)
            atol = scale * xp.maximum(tuning.FLOOR * self.rtol, noise) + floats.tiny**0.4
        return Bracket(value, lower, upper, upper - lower <= self.rtol * value + atol)

    def _is_valid(self) -> Array:
        """Whether traced numbers would have passed the checks on concrete ones."""
        valid = (self.rtol >= 0) & (self.atol is None or self.atol >= 0)
        if self.epsilon is not None:
            valid &= (self.epsilon > 0) & (self.epsilon < np.inf)
        return valid
