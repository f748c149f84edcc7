"""What a metric must say for the cascade to run it."""

import dataclasses
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import jax

from jaxdidm._arrays import Array, namespace, whole_number
from jaxdidm._settings import Settings
from jaxdidm._transport.problem import Ground


class Weighting(NamedTuple):
    """A graph's measures. Node x's neighbourhood is `scale[x] * a[x] * r`, plus `stay[x]` at x."""

    scale: Array
    nodes: Array  # the measure of the last step
    stay: Array = None


class Metric(Settings):
    """A level rule: `C_l = an earlier C + weight * transport(ground(C_(l-1)))`.

    The methods run on NumPy and JAX arrays alike. A cost matrix may have leading axes for the sides
    of a bracket, so `_ground` must never fall when a cost rises. The defaults are plain DIDM.
    """

    depth: int

    _static: ClassVar[tuple[str, ...]] = ("depth",)
    # The matrix that a level adds its transport to: the "previous" one, the "first", or None.
    _adds_to: ClassVar[str | None] = "previous"
    _reads_features: ClassVar[bool] = True
    _needs_undirected: ClassVar[bool] = False
    # With a blank, row and column 0 of every cost matrix are an isolated node with zero features.
    _needs_blank: ClassVar[bool] = False
    # The Prokhorov distance in place of transport; it has no Sinkhorn form and no derivative.
    _prokhorov: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self._set("depth", whole_number(self.depth, "depth", 0))

    def _weigh(self, node_weights: Array, degrees: Array) -> Weighting:
        """The measures, from the node weights `r` and the weighted degrees `a @ r`."""
        total = node_weights.sum()
        return Weighting(namespace(degrees).ones_like(degrees) / total, node_weights / total)

    def _has_unit_masses(self) -> bool:
        """Whether a neighbourhood that is not empty keeps mass 1 when an edge is added."""
        return False

    def _reads_edges(self) -> bool:
        """Whether the distance between edge features is added to the neighbourhoods' costs."""
        return False

    def _feature_cost(self) -> Callable[[Array, Array], Array] | None:
        """The cost between two feature vectors; None is the Euclidean distance."""
        return None

    def _without_feature_cost(self) -> "Metric":
        """The rest of the metric, for use once the feature cost is computed."""
        return self

    def _ground(self, cost: Array) -> Ground:
        """The ground costs of the neighbourhood problems."""
        return at_surplus_price(cost, 1.0)

    def _last_ground(self, cost: Array) -> Ground:
        """The ground costs of the last step. Its masses are equal, so nothing is left to price."""
        return at_surplus_price(cost, 0.0)

    def _coupling_ground(self, cost: Array, distance: Array) -> Ground:
        """Ground costs whose optimal plan is the coupling to report."""
        return self._last_ground(cost)

    def _weight(self, level: int) -> Array:
        """The factor on this level's term; level 0 is the feature cost."""
        return 1.0

    def _lower_bound(self, depth: int) -> "Metric | None":
        """A metric of this smaller depth whose distance never exceeds ours, if there is one."""
        return dataclasses.replace(self, depth=depth)  # type: ignore[type-var]

    def _is_valid(self) -> Array:
        """Whether traced numbers would have passed the checks on concrete ones."""
        valid = True
        for number in jax.tree.leaves(self):
            valid &= (number >= 0) & (number < float("inf"))
        return valid


def at_surplus_price(cost: Array, price: float) -> Ground:
    full_like = namespace(cost).full_like
    return Ground(cost, full_like(cost[..., :, 0], price), full_like(cost[..., 0, :], price))
