"""How a set's features were made, and how the columns of two sets are brought into line."""

import dataclasses
import itertools
from typing import Any

import numpy as np

from jaxdidm._cascade import feature_cost
from jaxdidm._colours.colouring import Colouring
from jaxdidm._graph.codes import Features, moved
from jaxdidm._metrics.base import Metric

# For each column of labels, its values in the order of the first, one-hot, feature columns.
Labels = list[list[Any]] | None


@dataclasses.dataclass(frozen=True)
class Origin:
    features: str
    encoding: Labels
    edge_encoding: Labels
    # The other arguments of `io.read` that shaped the graphs, where the command line knows them.
    options: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, graphs: Any) -> "Origin | None":
        """That of a `Dataset`, whose class lies above this package."""
        if type(graphs).__name__ != "Dataset" or not hasattr(graphs, "edge_encoding"):
            return None
        return cls(graphs.features, _plain(graphs.encoding), _plain(graphs.edge_encoding))


Side = tuple[Colouring, Origin | None]


def aligned(
    metric: Metric, index: Side, others: Side, what: str
) -> tuple[Origin | None, Colouring, Colouring]:
    """Both colourings with a column for each label of either, and the origin of those columns."""
    (first, origin), (second, other), rule = index, others, metric.rule()
    if origin and other and rule.features:
        if _kind(origin) != _kind(other):
            raise ValueError(
                f"the index holds {_kind(origin)}, and {what} {_kind(other)}; read both alike"
            )
        joint = _joint(origin.encoding, other.encoding, what)
        first, second = _on_nodes(first, origin, joint), _on_nodes(second, other, joint)
        if joint != origin.encoding:
            _require_cost_fits(metric, first.features[:1], what)
        origin = dataclasses.replace(origin, encoding=joint)
    if origin and other and rule.edge_features and second.arrivals and second.arrivals[0].real:
        joint = _joint(origin.edge_encoding, other.edge_encoding, what)
        first, second = _on_edges(first, origin, joint), _on_edges(second, other, joint)
        origin = dataclasses.replace(origin, edge_encoding=joint)
    widths = first.features.shape[1], second.features.shape[1]
    if widths[0] != widths[1]:
        raise ValueError(
            f"feature widths differ: the index has {widths[0]} and {what} have {widths[1]}"
        )
    return origin, first, second


def _plain(encoding: Any) -> Labels:
    return encoding and [
        [x.item() if isinstance(x, np.generic) else x for x in own] for own in encoding
    ]


def _kind(origin: Origin) -> str:
    molecules = origin.features == "labels" and origin.encoding is None
    return "the elements of molecules" if molecules else f'the features "{origin.features}"'


def _joint(known: Labels, given: Labels, what: str) -> Labels:
    """New labels go after the known ones."""
    if len(known or ()) != len(given or ()):
        raise ValueError(
            f"the number of label columns is {len(known or ())} in the index, "
            f"but {len(given or ())} in {what}"
        )
    joint = [list(dict.fromkeys(a + b)) for a, b in zip(known or (), given or (), strict=True)]
    for labels in joint:
        texts = {label for label in labels if isinstance(label, str)}
        if both := [x for x in labels if not isinstance(x, str) and str(x) in texts]:
            raise ValueError(
                f"the label {both[0]} is text on one side and a number on the other, in the index "
                f"and {what}; write it one way"
            )
    return joint or None


def _on_nodes(colouring: Colouring, origin: Origin, joint: Labels) -> Colouring:
    if origin.encoding == joint:
        return colouring
    return dataclasses.replace(
        colouring, features=_widened(colouring.features, origin.encoding, joint)
    )


def _on_edges(colouring: Colouring, origin: Origin, joint: Labels) -> Colouring:
    if origin.edge_encoding == joint:
        return colouring
    arrivals = [
        own._replace(features=np.asarray(_widened(own.features, origin.edge_encoding, joint)))
        if own.real
        else own
        for own in colouring.arrivals
    ]
    return dataclasses.replace(colouring, arrivals=arrivals)


def _widened(table: Features, own: Labels, joint: Labels) -> Features:
    def keys(labels: Labels) -> list[tuple[int, Any]]:
        return [(at, label) for at, column in enumerate(labels or ()) for label in column]

    places = dict(zip(keys(joint), itertools.count()))
    width = len(places) + table.shape[1] - len(keys(own))
    columns = [*map(places.__getitem__, keys(own)), *range(len(places), width)]
    return moved(table, np.array(columns), width)


def _require_cost_fits(metric: Metric, features: Features, what: str) -> None:
    try:
        feature_cost.on_host(metric.rule().cost, features, features)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{what} have labels that the index lacks, and the metric's cost takes no more "
            f"columns ({error})"
        ) from None
