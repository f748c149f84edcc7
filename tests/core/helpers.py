"""Graphs, expected values and a few compiled programs that the core's tests share.

A Sinkhorn program takes seconds to compile. So `padded` gives every small graph one of two shapes,
and `weighted_levels` gives depths 0 to 2 one structure.
"""

import dataclasses
import json
from pathlib import Path

import jax
import numpy as np

import jaxdidm as jd
from tests import strategies
from tests.reference import PlainGraph

_CASES = Path(__file__).parents[1] / "cases"
SMALL_CASES = json.loads((_CASES / "small.json").read_text())
DATASET_CASES = json.loads((_CASES / "datasets.json").read_text())
VARIANTS = {
    "didm": {},
    "didm truncate=True": {"truncate": True},
    "didm normalize=degree": {"normalize": "degree"},
    "didm normalize=4": {"normalize": 4},
}

# Sinkhorn solves the sparse shape on gathered blocks, and the dense one with a shared kernel.
NODES = {"sparse": 8, "dense": 12}
COLUMNS = 3


def pair_of(case):
    return PlainGraph(**case["g"]), PlainGraph(**case["h"])


def complete(size, features=None):
    return PlainGraph(1 - np.eye(size), features)


def path(size, features=None):
    return PlainGraph(np.eye(size, k=1) + np.eye(size, k=-1), features)


def edgeless(size, features=None):
    return PlainGraph(np.zeros((size, size)), features)


def generic(seed, size, *, density=0.6, columns=COLUMNS, edge_columns=0):
    """An undirected graph with no ties in its numbers and no isolated node."""
    rng = np.random.default_rng([seed, size])
    present = (rng.random((size, size)) < density) | np.eye(size, k=1, dtype=bool)
    upper = np.triu(present * rng.uniform(0.2, 1.0, (size, size)), 1)
    features, node_weights = rng.normal(size=(size, columns)), rng.uniform(0.5, 1.5, size)
    on_edges = rng.normal(size=(size, size, edge_columns)) / 2
    on_edges = on_edges + on_edges.swapaxes(0, 1) if edge_columns else None
    return PlainGraph(upper + upper.T, features, node_weights, on_edges)


def generic_pair(seed, layout, **options):
    """Two graphs that nearly fill the layout's shape."""
    size = NODES[layout]
    return generic(seed, size - 1, **options), generic(seed, size - 2, **options)


def build(graph, layout):
    return getattr(strategies, layout)(graph)


def padded(graph, layout):
    """The graph at the layout's one shape, by way of `stack`. Zero columns change no distance."""
    if isinstance(graph, jd.Graph):
        return graph
    size = NODES[layout]
    features = np.pad(graph.features, ((0, 0), (0, COLUMNS - graph.features.shape[1])))
    on_edges = graph.edge_features
    on_edges = None if on_edges is None else np.ones((size, size, on_edges.shape[-1]))
    largest = PlainGraph(np.ones((size, size)), np.ones((size, COLUMNS)), None, on_edges)
    graph = dataclasses.replace(graph, features=features)
    return unstack(jd.stack([build(graph, layout), build(largest, layout)]), 0)


def unstack(tree, index):
    return jax.tree.map(lambda leaf: leaf[index], tree)


def weighted_levels(depth=2):
    """DIDM at depth 0, 1 or 2, as depth 2 with the later levels weighted 0."""
    return jd.DIDM(2, level_weights=[float(level <= depth) for level in range(3)])


DEPTH_2 = weighted_levels(2)


@jax.jit
def _solve(g, h, metric, solver):
    return jd.solve(g, h, metric=metric, solver=solver)


def solve_jitted(g, h, solver, layout, metric=DEPTH_2):
    """`jd.solve` under jit, on `PlainGraph`s or on `padded` ones."""
    return jax.device_get(_solve(padded(g, layout), padded(h, layout), metric, solver))


@dataclasses.dataclass
class Gradients:
    solution: jd.Solution
    g: jd.Graph
    h: jd.Graph
    metric: jd.DIDM
    solver: object

    def parts(self):
        """Slopes in the features, edge weights and node weights of g, then of h."""
        return [
            np.asarray(part)
            for graph in (self.g, self.h)
            for part in (graph.features, graph.to_dense(), graph.node_weights)
        ]


@jax.jit
def _gradients(*arguments):
    def value(g, h, metric, solver):
        solution = jd.solve(g, h, metric=metric, solver=solver)
        return solution.value, jax.lax.stop_gradient(solution)

    slopes, solution = jax.grad(value, (0, 1, 2, 3), has_aux=True, allow_int=True)(*arguments)
    # Put a sparse graph's edge list back, so that its slopes can be read as a matrix.
    return solution, *jax.tree.map(
        lambda slope, leaf: leaf if slope.dtype == jax.dtypes.float0 else slope, slopes, arguments
    )


def gradients(g, h, solver, layout, metric=DEPTH_2):
    """The solution and every gradient, from `PlainGraph`s or from `padded` ones."""
    g, h = padded(g, layout), padded(h, layout)
    return Gradients(*jax.device_get(_gradients(g, h, metric, solver)))


def exact(g, h, metric=DEPTH_2):
    """The exact solver's float64 value for two `PlainGraph`s, outside any transformation."""
    with jax.enable_x64(True):
        g, h = strategies.dense(g), strategies.dense(h)
        return float(jd.distance(g, h, metric=metric, solver=jd.Exact()))


def moved(graph, name, step):
    return dataclasses.replace(graph, **{name: getattr(graph, name) + step})


def differences(function, graph, name, step=1e-6):
    """Central differences of `function(graph)` in one array; 0 at absent edges."""
    array = getattr(graph, name)
    slopes = np.zeros_like(array)
    for index in np.ndindex(array.shape):
        if name in ("features", "node_weights") or graph.adjacency[index[:2]] > 0:
            change = np.zeros_like(array)
            change[index] = step
            ahead, behind = (function(moved(graph, name, sign * change)) for sign in (1, -1))
            slopes[index] = (ahead - behind) / (2 * step)
    return slopes


def cosine(first, second):
    first, second = np.ravel(first), np.ravel(second)
    return first @ second / (np.linalg.norm(first) * np.linalg.norm(second))


def assert_brackets(result, expected, message=""):
    """No slack beyond the twelve decimals to which the expected values are stored."""
    lower, value, upper = (np.asarray(x, float) for x in (result.lower, result.value, result.upper))
    slack = 1e-12 * np.maximum(1, expected)
    assert np.all((lower >= 0) & (lower <= value) & (value <= upper)), message
    assert np.all(lower <= expected + slack), f"{message}: {lower} is above {expected}"
    assert np.all(upper >= expected - slack), f"{message}: {upper} is below {expected}"


def assert_solves(solution, expected, message=""):
    """Converged on `expected`: to rounding if exact, and with Sinkhorn inside a 1% bracket."""
    assert solution.converged, message
    if solution.solver == "exact":
        tolerance = 1e-9 if solution.value.dtype == np.float64 else 2e-6
        np.testing.assert_allclose(solution.value, expected, tolerance, tolerance, err_msg=message)
    else:
        assert_brackets(solution, expected, message)
        assert solution.upper - solution.lower <= 1e-2 * solution.value + 2e-4, message
