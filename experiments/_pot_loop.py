"""The baseline: one `ot.emd2` call for each node pair and level, on the two supports."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import ot

import jaxdidm as jd


class _Measure(NamedTuple):
    points: np.ndarray
    masses: np.ndarray


def distance(g: jd.Graph, h: jd.Graph, metric: jd.DIDM | jd.TreeMover | jd.WL) -> float:
    """For unweighted graphs, and DIDM with its defaults but for the depth."""
    (f, rows, row_nodes), (e, columns, column_nodes) = _side(g, metric), _side(h, metric)
    cost = first = np.linalg.norm(f[:, None] - e, axis=2)
    blank = isinstance(metric, jd.TreeMover)
    for _ in range(metric.depth):
        moved = np.array([[_transport(cost, mu, nu, blank) for nu in columns] for mu in rows])
        if blank:
            cost = first + metric.weight * moved
        else:
            cost = moved if isinstance(metric, jd.WL) else cost + moved
    return _transport(cost, row_nodes, column_nodes, blank)


def seconds_for_all_pairs(
    graphs: Sequence[jd.Graph], metric: jd.DIDM | jd.TreeMover | jd.WL, sample: int
) -> tuple[float, dict[tuple[int, int], float]]:
    """The time of some random pairs, scaled by node pairs to all pairs; and their distances."""
    rng = np.random.default_rng(0)
    pairs = {tuple(rng.choice(len(graphs), 2, replace=False)) for _ in range(sample)}
    start = time.perf_counter()
    values = {(i, j): distance(graphs[i], graphs[j], metric) for i, j in pairs}
    seconds = time.perf_counter() - start
    sizes = np.array([graph.num_nodes for graph in graphs], float)
    node_pairs = (sizes.sum() ** 2 - (sizes**2).sum()) / 2
    return seconds * node_pairs / sum(sizes[i] * sizes[j] for i, j in pairs), values


def seconds_from_rows(g: jd.Graph, h: jd.Graph, depth: int, count: int) -> float:
    """The time of one large DIDM pair, from `count` rows of each level's true cost matrix."""
    rows, columns = (_side(graph, jd.DIDM())[1] for graph in (g, h))
    rows, seconds = rows[:: len(rows) // count], 0.0
    for level in range(depth):
        solution = jd.solve(g, h, metric=jd.DIDM(level), solver=jd.Exact())
        cost = np.asarray(solution.node_distances, np.float64)
        start = time.perf_counter()
        for mu in rows:
            for nu in columns:
                _transport(cost, mu, nu, blank=False)
        seconds += time.perf_counter() - start
    return seconds * g.num_nodes / len(rows)


def _side(graph: jd.Graph, metric: object) -> tuple[np.ndarray, list[_Measure], _Measure]:
    features, adjacency, nodes = graph.features, graph.to_dense(), np.ones(graph.num_nodes)
    if isinstance(metric, jd.TreeMover):  # the blank goes last
        features, adjacency = np.pad(features, ((0, 1), (0, 0))), np.pad(adjacency, (0, 1))
    elif isinstance(metric, jd.WL):
        degrees = adjacency.sum(axis=1)
        adjacency = (1 - metric.laziness) * adjacency / np.maximum(degrees, 1)[:, None]
        adjacency += np.diag(np.where(degrees > 0, metric.laziness, 1.0))
        nodes = degrees / degrees.sum()
    else:
        adjacency, nodes = adjacency / len(nodes), nodes / len(nodes)
    *neighbourhoods, whole = (
        _Measure(np.flatnonzero(masses), masses[masses > 0]) for masses in (*adjacency, nodes)
    )
    return features, neighbourhoods, whole


def _transport(cost: np.ndarray, mu: _Measure, nu: _Measure, blank: bool) -> float:
    """The lighter side gets one more point: the blank, or a reservoir at a price of 1."""
    a, b = mu.masses, nu.masses
    if len(a) + len(b) == 0:
        return 0.0
    excess = a.sum() - b.sum()
    block = cost[np.ix_(mu.points, nu.points)]
    if excess > 1e-12:
        prices = cost[mu.points, -1] if blank else np.ones(len(a))
        block, b = np.column_stack([block, prices]), np.append(b, excess)
    elif excess < -1e-12:
        prices = cost[-1, nu.points] if blank else np.ones(len(b))
        block, a = np.vstack([block, prices]), np.append(a, -excess)
    return float(ot.emd2(a, b, block))
