"""What a metric must say for the cascade to run it."""

import copy
import dataclasses
from collections.abc import Callable
from typing import ClassVar, Literal

import jax
from jaxtyping import Bool, Float

from jaxdidm._arrays import Array, namespace, whole_number
from jaxdidm._settings import Settings, checked_number
from jaxdidm._solvers.problem import Ground


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rule:
    """The choices of a `Metric` that shape the computation. The defaults are plain DIDM's.

    Attributes:
        adds_to: the matrix that a level adds its transport to, if any.
        surplus: the price of a unit of mass that one neighbourhood has over the other. `"blank"`
            prices it, in the last step too, as a move to an isolated node with zero features.
        features: whether node features count.
        cost: a JAX function of two feature vectors; None is the Euclidean distance.
        edge_features: whether the distance between edge features is added to the ground costs.
        undirected: whether a directed graph is an error.
        unit_masses: whether a neighbourhood keeps its total mass when an edge is added.
        prokhorov: whether the Prokhorov distance takes the place of transport.
    """

    adds_to: Literal["previous", "first"] | None = "previous"
    surplus: float | Literal["blank"] = 1.0
    features: bool = True
    cost: Callable[[Array, Array], Array] | None = None
    edge_features: bool = False
    undirected: bool = False
    unit_masses: bool = False
    prokhorov: bool = False

    def __post_init__(self) -> None:
        if self.adds_to not in ("previous", "first", None):
            raise ValueError(f'adds_to must be "previous", "first" or None; got {self.adds_to!r}')
        if not self._blank:
            checked_number(self.surplus, 'surplus, unless "blank",')

    @property
    def _blank(self) -> bool:
        """If so, the blank is row and column 0 of every cost matrix."""
        return isinstance(self.surplus, str) and self.surplus == "blank"


class Metric(Settings):
    """The base of all metrics: `C_l = an earlier C + level_weight(l) * OT(ground_cost(C_(l-1)))`.

    A metric is a frozen dataclass with a field `depth`, which overrides what differs from DIDM. Its
    numbers may be traced. The methods get NumPy arrays or JAX's, of any shape, and work entry by
    entry; take functions from `array.__array_namespace__()`.
    """

    depth: int

    _static: ClassVar[tuple[str, ...]] = ("depth",)

    def __post_init__(self) -> None:
        self._set("depth", whole_number(self.depth, "depth", 0))

    def rule(self) -> Rule:
        """What it reads, what a level adds to, and what surplus mass costs."""
        return Rule()

    def neighbourhoods(
        self, degrees: Float[Array, "*nodes"], size: Float[Array, "*nodes"]
    ) -> tuple[Float[Array, "*nodes"], Float[Array, "*nodes"] | None]:
        """Each node's factor on its neighbours' masses `a[x] * r`, and a mass on itself or None.

        `degrees` is `a @ r`, and `size` the sum of the node weights `r` in the node's graph. A mass
        on itself has no edge, so it cannot go with edge features.
        """
        return 1 / size, None

    def node_masses(
        self, weights: Float[Array, "*nodes"], degrees: Float[Array, "*nodes"]
    ) -> Float[Array, "*nodes"]:
        """The masses of the last step, which are then scaled to 1 unless blanks fill them up.

        Where all of a graph's are 0, its node weights stand in.
        """
        return weights

    def ground_cost(self, cost: Float[Array, "*pairs"]) -> Float[Array, "*pairs"]:
        """The cost of a move inside the neighbourhood problems.

        It must keep 0 at 0, and never fall when `cost` rises, since bounds go through it.
        """
        return cost

    def final_cost(self, cost: Float[Array, "*pairs"]) -> Float[Array, "*pairs"]:
        """The distance between two nodes, from the last level's cost. The last step moves by it.

        It must keep 0 at 0, and never fall when `cost` rises.
        """
        return cost

    def level_weight(self, level: int) -> Array:
        """The factor on this level's term, not negative; level 0 is the feature cost."""
        return 1.0

    def shallower(self, depth: int) -> "Metric | None":
        """A metric of this smaller depth whose distance never exceeds ours, to speed up searches.

        It must differ from this one in depth and level weights alone. None means there is none.
        """
        return None

    def is_valid(self) -> Bool[Array, ""] | bool:
        """Whether traced numbers would have passed the checks on concrete ones; if not, NaN."""
        valid = True
        for number in jax.tree.leaves(self):
            valid &= (number >= 0) & (number < float("inf"))
        return valid


def ground(metric: Metric, cost: Float[Array, "*layers n m"], *, last: bool = False) -> Ground:
    """The costs of the neighbourhood problems, or of the last step."""
    rule, cost = metric.rule(), cost if last else metric.ground_cost(cost)
    if rule._blank:
        return Ground(cost, cost[..., :, 0], cost[..., 0, :])
    # The last step's masses are equal, so nothing is left to price.
    price, full_like = 0.0 if last else rule.surplus, namespace(cost).full_like
    return Ground(cost, full_like(cost[..., :, 0], price), full_like(cost[..., 0, :], price))


def coupling_ground(metric: Metric, cost: Float[Array, "n m"], distance: Array) -> Ground:
    """Ground costs whose optimal plan is the coupling to report."""
    if metric.rule().prokhorov:  # the plan that moves the least mass further than the distance
        cost = (cost > distance).astype(cost.dtype)
    return ground(metric, cost, last=True)


def without_cost(metric: Metric) -> Metric:
    """The metric without a field that holds its cost function, which `jax.jit` may not take."""
    rest, cost = copy.copy(metric), metric.rule().cost
    vars(rest).update({name: None for name, value in vars(metric).items() if value is cost})
    return rest


def refuse_stay_with_edges(metric: Metric, rule: Rule) -> None:
    if rule.edge_features:
        raise ValueError(f"{type(metric).__name__} reads edge features, so no mass can stay put")
