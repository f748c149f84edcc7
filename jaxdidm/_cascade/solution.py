"""What `solve` returns."""

import dataclasses

import jax

from jaxdidm._arrays import Array, is_traced
from jaxdidm._cascade.missing_derivatives import refuse_if_used


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Solution:
    """The distance of one pair, with its bounds and the matching behind it. It is a pytree.

    Attributes:
        value: the distance, between `lower` and `upper`. NaN if traced input held bad numbers.
        lower, upper: bounds on the exact distance, which hold whether or not it converged.
        converged: whether the solver met its tolerance. If not, raise `Sinkhorn`'s `max_steps`.
        solver: `"exact"` or `"sinkhorn"`.
    """

    value: Array
    lower: Array
    upper: Array
    converged: Array
    solver: str = dataclasses.field(metadata={"static": True})
    _coupling: Array = dataclasses.field(repr=False)
    _node_distances: Array = dataclasses.field(repr=False)
    _blank: bool = dataclasses.field(default=False, repr=False, metadata={"static": True})

    @property
    def coupling(self) -> Array:
        """`[n, m]`: the mass that the last step moves between each pair of nodes."""
        return self._without_derivative("coupling", self._coupling)

    @property
    def node_distances(self) -> Array:
        """`[n, m]`: the last cost matrix. It is 0 on padding."""
        return self._without_derivative("node_distances", self._node_distances)

    def _without_derivative(self, name: str, array: Array) -> Array:
        if not is_traced(self.value):
            return array
        message = (
            f"Solution.{name} has no derivative; differentiate .value, "
            f"or take jax.lax.stop_gradient(solution).{name}"
        )
        return refuse_if_used(message, array, self.value)
