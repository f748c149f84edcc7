"""`distance` and `solve`: one pair of graphs."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxdidm._arrays import Array, is_traced, round_up, usual_promotion, working_dtype
from jaxdidm._distances import feature_cost, memory
from jaxdidm._distances.colours import colour, prepared, without_unread
from jaxdidm._distances.envelope import differentiable_outcome
from jaxdidm._distances.host import ExactColours
from jaxdidm._distances.metrics.base import Metric
from jaxdidm._distances.metrics.didm import DIDM
from jaxdidm._distances.sides import features_and_side
from jaxdidm._distances.solution import Solution
from jaxdidm._distances.traced import Pair, Solver
from jaxdidm._distances.traced_sinkhorn import gains_from_laziness
from jaxdidm._graph.foreign import as_graph
from jaxdidm._graph.graph import Graph, GraphLike
from jaxdidm._graph.padding import pad_dense, pad_sparse, require_same_columns, with_edge_features
from jaxdidm._transport.exact import Exact
from jaxdidm._transport.kernel_layout import suits_shared_kernel
from jaxdidm._transport.sinkhorn import Sinkhorn

DEFAULT_METRIC = DIDM()


def distance(
    g: GraphLike, h: GraphLike, *, metric: Metric = DEFAULT_METRIC, solver: Solver | None = None
) -> jax.Array:
    """The distance between two graphs, as a scalar. It works under jit, vmap and grad.

    Args:
        g, h: the graphs: `Graph`s, or those of networkx, PyTorch Geometric, jraph or SciPy.
        metric: which distance.
        solver: None means `Exact()` on a CPU, and `Sinkhorn()` on a GPU or TPU.

    Example:
        >>> import jaxdidm as jd
        >>> path = jd.Graph.from_edges([(0, 1), (1, 2)])
        >>> triangle = jd.Graph.from_edges([(0, 1), (1, 2), (2, 0)])
        >>> round(float(jd.distance(path, triangle)), 2)
        0.52
    """
    return _solve(g, h, metric, solver, details=False).value


def solve(
    g: GraphLike, h: GraphLike, *, metric: Metric = DEFAULT_METRIC, solver: Solver | None = None
) -> Solution:
    """`distance`, with its bounds, its coupling and the distances between nodes.

    Example:
        >>> import jaxdidm as jd
        >>> path = jd.Graph.from_edges([(0, 1), (1, 2)])
        >>> triangle = jd.Graph.from_edges([(0, 1), (1, 2), (2, 0)])
        >>> solution = jd.solve(path, triangle, solver=jd.Sinkhorn(rtol=1e-2))
        >>> bool(solution.lower <= 14 / 27 <= solution.upper), bool(solution.converged)
        (True, True)
    """
    return _solve(g, h, metric, solver, details=True)


def chosen_solver(metric: Metric, solver: Solver | None) -> Solver:
    """The solver to use, once both arguments are checked."""
    if not isinstance(metric, Metric):
        raise TypeError(f"metric must be a metric such as jaxdidm.DIDM(); got {metric!r}")
    if solver is None:
        return Exact() if metric._prokhorov or jax.default_backend() == "cpu" else Sinkhorn()
    if not isinstance(solver, Exact | Sinkhorn):
        raise TypeError(f"solver must be jaxdidm.Exact() or jaxdidm.Sinkhorn(); got {solver!r}")
    if metric._prokhorov and isinstance(solver, Sinkhorn):
        raise ValueError("Prokhorov has no Sinkhorn form; use solver=Exact()")
    return solver


def solver_name(solver: Solver) -> str:
    return "exact" if isinstance(solver, Exact) else "sinkhorn"


def _solve(g: Graph, h: Graph, metric: Metric, solver: Solver | None, *, details: bool) -> Solution:
    solver = chosen_solver(metric, solver)
    g, h = (as_graph(graph, edge_features=metric._reads_edges()) for graph in (g, h))
    if metric._reads_features:
        require_same_columns(g, h, "the first graph", "the second")
    g, h = without_unread(g, metric), without_unread(h, metric)
    if metric._reads_edges():
        g, h = with_edge_features([g, h], ["the first graph", "the second graph"])
    memory.require_colouring([graph for graph in (g, h) if not is_traced(graph)], "the pair")
    # A user's cost may close over tracers, which only calling it would reveal.
    if is_traced(g, h, metric, solver) or metric._feature_cost() is not None:
        for graph, name in ((g, "the first graph"), (h, "the second graph")):
            if not is_traced(graph):
                prepared(graph, metric, name)
        return _solve_traced(g, h, metric, solver, details, lazy=True)

    metric, solver = metric._validated(), solver._validated()
    bare_g, bare_h = prepared(g, metric, "the first graph"), prepared(h, metric, "the second graph")
    if isinstance(solver, Exact):
        solution = _solve_on_host(bare_g, bare_h, metric, solver, details)
    else:
        solution = solve_padded(bare_g, bare_h, metric, solver, details)
    if details:
        places = np.ix_(np.asarray(g.node_weights) > 0, np.asarray(h.node_weights) > 0)

        def on_given_nodes(matrix: Array) -> Array:
            full = np.zeros((g.num_nodes, h.num_nodes), matrix.dtype)
            matrix = matrix[: bare_g.num_nodes, : bare_h.num_nodes]
            if is_traced(matrix):
                return jnp.asarray(full).at[places].set(matrix)
            full[places] = matrix
            return full

        solution = dataclasses.replace(
            solution,
            _coupling=on_given_nodes(solution._coupling),
            _node_distances=on_given_nodes(solution._node_distances),
        )
    return jax.tree.map(jnp.asarray, solution)


def _solve_on_host(g: Graph, h: Graph, metric: Metric, solver: Exact, details: bool) -> Solution:
    rows, columns = colour([g], metric), colour([h], metric)
    entries = max(details * g.num_nodes * h.num_nodes, rows.table_size * columns.table_size)
    memory.require_host(memory.EXACT_BYTES * entries, f"a pair of {_sizes(g, h)}")
    transport = ExactColours(metric, rows, columns, solver._workers())
    values, cost = transport.run()
    if values[0, 0] > np.finfo(working_dtype()).max:
        raise ValueError(f"the distance, {values[0, 0]:g}, overflows {working_dtype()}")
    value = np.asarray(values[0, 0], working_dtype())
    return Solution(
        value=value,
        lower=value,
        upper=value,
        converged=np.True_,
        solver="exact",
        _coupling=transport.coupling(cost, values[0, 0]) if details else None,
        _node_distances=cost[np.ix_(rows.nodes.points, columns.nodes.points)] if details else None,
    )


def solve_padded(g: Graph, h: Graph, metric: Metric, solver: Sinkhorn, details: bool) -> Solution:
    """Sinkhorn on `prepared` graphs, padded to one of a few shapes, with NumPy results."""
    _require_room(g, h, metric, solver)
    sizes = round_up(g.num_nodes), round_up(h.num_nodes)
    if max(sizes) <= 2 * min(sizes):
        sizes = max(sizes), max(sizes)
    degree = 4
    while degree < max(g._max_degree or 0, h._max_degree or 0):
        degree *= 2
    if metric._reads_edges():
        # The cost table has a row for each stored edge, so these are padded no more than needed.
        padded = zip((g, h), sizes, strict=True)
        g, h = (pad_sparse(x, n, round_up(len(x._senders)), degree) for x, n in padded)
    elif suits_shared_kernel(*sizes, min(degree, sizes[0]), min(degree, sizes[1])):
        g, h = pad_dense(g, sizes[0]), pad_dense(h, sizes[1])
    else:
        g, h = (pad_sparse(x, n, n * degree, degree) for x, n in zip((g, h), sizes, strict=True))
    solution = _solve_traced(g, h, metric, solver, details, lazy=not details)
    if is_traced(solution):  # constants of a caller's jit
        return solution
    solution = jax.device_get(solution)
    if np.isnan(solution.value):
        raise ValueError(
            f"the costs overflow {working_dtype()}; scale the features down, or use Exact()"
        )
    return solution


def _solve_traced(
    g: Graph, h: Graph, metric: Metric, solver: Solver, details: bool, lazy: bool
) -> Solution:
    _require_room(g, h, metric, solver)
    function, cost = metric._feature_cost(), None
    if function is not None:
        # Outside the jit below, since the function need not be hashable or hold only arrays.
        metric = metric._without_feature_cost()
        features = features_and_side(g, metric)[0], features_and_side(h, metric)[0]
        cost = feature_cost.checked(feature_cost.on_device(function, *features), *features)
    return _compiled(g, h, metric, solver, cost, details, lazy)


@functools.partial(jax.jit, static_argnames=("details", "lazy"))
@usual_promotion()
def _compiled(
    g: Graph, h: Graph, metric: Metric, solver: Solver, cost: Array, details: bool, lazy: bool
) -> Solution:
    def as_float(number: Any) -> Array:
        return jnp.asarray(number, working_dtype())

    metric, solver = jax.tree.map(as_float, (metric, solver))
    (row_features, rows), (column_features, columns) = (
        features_and_side(graph, metric) for graph in (g, h)
    )
    if cost is None:
        cost = feature_cost.on_device(feature_cost.euclidean, row_features, column_features)
    edge_cost = None
    if metric._reads_edges():
        edges = rows.edge_features, columns.edge_features
        edge_cost = feature_cost.on_device(feature_cost.euclidean, *edges)
    pair = Pair(metric, solver, cost, rows, columns, edge_cost)
    lazy = lazy and gains_from_laziness(pair)
    outcome = differentiable_outcome(pair._replace(lazy=np.True_) if lazy else pair)
    if lazy and details:  # a caller's jit drops this second run unless it reads the matrix
        thorough = differentiable_outcome(jax.lax.stop_gradient(pair))
        outcome = outcome._replace(node_distances=thorough.node_distances)
    given = np.s_[-g.num_nodes :, -h.num_nodes :]  # without the blank
    return Solution(
        value=outcome.value,
        lower=outcome.lower,
        upper=outcome.upper,
        converged=outcome.converged,
        solver=solver_name(solver),
        _coupling=outcome.coupling[given] if details else None,
        _node_distances=outcome.node_distances[given] if details else None,
    )


def _require_room(g: Graph, h: Graph, metric: Metric, solver: Solver) -> None:
    """Refuse a pair too large for the host. A device reports its own lack of memory."""
    if isinstance(solver, Exact) or jax.default_backend() == "cpu":
        entries = g.num_nodes * h.num_nodes
        if metric._reads_edges():
            entries = max(entries, g._edge_weights.size * h._edge_weights.size)
        size = memory.EXACT_BYTES if isinstance(solver, Exact) else memory.SINKHORN_BYTES
        memory.require_host(size * entries, f"a pair of {_sizes(g, h)}")


def _sizes(g: Graph, h: Graph) -> str:
    return f"{g.num_nodes:,} and {h.num_nodes:,} nodes"
