"""The metric that learning starts from, and the metrics that it can reach from there."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jaxdidm._arrays import Array, namespace
from jaxdidm._colours.colouring import colour
from jaxdidm._graph.collection import Collection
from jaxdidm._metrics.didm import DIDM
from jaxdidm._metrics.learned_cost import LearnedCost
from jaxdidm._metrics.learned_didm import LearnedDIDM
from jaxdidm._metrics.tree_mover import TreeMover

# Two random nodes start at the cap on ground costs, so that costs on both sides of it get a slope.
_USUAL_COST = 2.0
# A rare label starts with more weight than a common one, up to this spread over its range.
_LEAST_SPREAD = 0.1
# With fewer colours than this for each node, a deeper level still has matches to find. It is cheap
# just then, too. Past depth 4, development sets gained nothing.
_ENOUGH_COLOURS, _DEEPEST = 0.25, 4


class Factors(NamedTuple):
    """The logarithms of the factors on the starting metric's numbers."""

    columns: Array
    levels: Array  # from level 0, whose factor is the scale of the feature cost
    knee: Array


def starting_metrics(metric: Any, graphs: Collection, names: Any, deepen: bool) -> list[Any]:
    """One to learn from; or two, where only the labels can say whether size should count."""
    start = _in_units(metric, graphs, names)
    if deepen:
        depth = _useful_depth(start, graphs)
        weights = [start.level_weight(min(level, start.depth)) for level in range(depth + 1)]
        if isinstance(start, TreeMover):
            start = dataclasses.replace(start, depth=depth, weight=weights[1:])
        else:
            start = dataclasses.replace(start, depth=depth, level_weights=weights)
    if type(start) is not DIDM:
        return [start]
    start = LearnedDIDM(**vars(start))
    # A blank has no edges, and its zeros may lie outside the domain of a user's cost.
    takes_blanks = isinstance(start.cost, LearnedCost) and not start.edge_features
    if not takes_blanks or not np.ptp(
        np.add.reduceat(graphs.union.node_weights, graphs.offsets[:-1])
    ):
        return [start]
    return [start, dataclasses.replace(start, counts=True)]


def _useful_depth(metric: DIDM | TreeMover, graphs: Collection) -> int:
    if metric.depth >= _DEEPEST:
        return metric.depth
    rule = metric.rule()
    colouring = colour(graphs, DIDM(_DEEPEST, 1.0, edge_features=rule.edge_features))
    counts = [len(colouring.features), *map(len, colouring.parents)]
    for depth in range(metric.depth, _DEEPEST):
        if counts[depth] >= min(_ENOUGH_COLOURS * graphs.offsets[-1], counts[depth + 1]):
            return depth
    return _DEEPEST


def _in_units(metric: Any, graphs: Collection, names: Any) -> DIDM | TreeMover:
    """The metric with every number that will be learned, in the units of these graphs."""
    if isinstance(metric, TreeMover):
        weights = [metric.level_weight(level + 1) for level in range(metric.depth)]
        return dataclasses.replace(metric, weight=weights)
    union, starts = graphs.union, graphs.offsets[:-1]
    weights = union.node_weights
    masses = weights[union._senders] * union._edge_weights * weights[union._receivers]
    sizes = np.add.reduceat(weights, starts)
    degrees = np.add.reduceat(np.bincount(union._senders, masses, len(weights)), starts) / sizes
    sizes, degrees = sizes[degrees > 0], degrees[degrees > 0]
    normalize, mass = metric.normalize, 1.0
    if len(degrees) and normalize != "degree":
        # Dividing by the size suits graphs whose degrees grow with it, and hides all others' edges.
        if normalize == "nodes" and np.log(degrees).std() < np.log(degrees / sizes).std():
            normalize = float(f"{degrees.mean():.2g}")
        mass = float(np.mean(degrees / (sizes if normalize == "nodes" else normalize)))
    if metric.level_weights is None:
        levels = [1.0, *[1 / mass] * metric.depth]
    else:
        levels = [metric.level_weight(level) for level in range(metric.depth + 1)]
    cost = LearnedCost(_column_weights(graphs), names) if metric.cost is None else metric.cost
    return dataclasses.replace(
        metric, normalize=normalize, truncate=True, cost=cost, level_weights=levels
    )


def no_factors(start: DIDM | TreeMover) -> Factors:
    cost = start.rule().cost
    columns = len(cost.weights) if isinstance(cost, LearnedCost) else 0
    return Factors(np.zeros(columns), np.zeros(start.depth + 1), np.zeros(()))


def scaled(start: DIDM | TreeMover, factors: Factors) -> DIDM | TreeMover:
    columns, levels, knee = map(namespace(*factors).exp, factors)
    weights = [start.level_weight(level) * factor for level, factor in enumerate(levels)]
    if isinstance(start, TreeMover):
        return dataclasses.replace(start, weight=weights[1:])
    cost = start.cost
    if isinstance(cost, LearnedCost):
        own = namespace(columns).asarray(cost.weights, columns.dtype)
        cost = dataclasses.replace(cost, weights=own * columns)
    bent = {"knee": start.knee * knee} if isinstance(start, LearnedDIDM) else {}
    return dataclasses.replace(start, cost=cost, level_weights=weights, **bent)


def _column_weights(graphs: Collection) -> list[float]:
    """They do not depend on the columns' units."""
    used, counts = np.unique(graphs.rows, return_counts=True)
    features, shares = np.asarray(graphs.features[used]), counts / counts.sum()
    ranges = np.ptp(features, axis=0)
    ranges[ranges == 0] = 1
    variances = shares @ ((features - shares @ features) / ranges) ** 2
    weights = np.maximum(np.sqrt(variances), _LEAST_SPREAD) ** -0.5
    usual = np.sqrt(2 * variances @ weights**2) if len(used) > 1 else _USUAL_COST
    return (_USUAL_COST / usual * weights / ranges).tolist()
