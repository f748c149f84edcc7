"""The Sinkhorn solver's settings."""

import dataclasses
from typing import ClassVar

import numpy as np

from jaxdidm._arrays import Array, namespace, whole_number
from jaxdidm._settings import Settings, checked_number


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

    def _absolute_tolerance(self, cost_scale: Array, dtype: np.dtype) -> Array:
        if self.atol is not None:
            return self.atol
        xp = namespace(cost_scale, self.rtol)
        return cost_scale * xp.maximum(1e-3 * self.rtol, 64 * np.finfo(dtype).eps)

    def _is_valid(self) -> Array:
        """Whether traced numbers would have passed the checks on concrete ones."""
        valid = (self.rtol >= 0) & (self.atol is None or self.atol >= 0)
        if self.epsilon is not None:
            valid &= (self.epsilon > 0) & (self.epsilon < np.inf)
        return valid
