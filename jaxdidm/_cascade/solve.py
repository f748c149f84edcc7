"""`distance` and `solve`: one pair of graphs."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxdidm import _memory
from jaxdidm._arrays import Array, is_traced, round_up, usual_settings, working_dtype
from jaxdidm._cascade import feature_cost
from jaxdidm._cascade.gradient import differentiable_outcome
from jaxdidm._cascade.on_colours import ExactColours, SinkhornColours, require_finite
from jaxdidm._cascade.pair import Pair, Solver, features_of
from jaxdidm._cascade.solution import Solution
from jaxdidm._colours.colouring import colour, pack
from jaxdidm._graph.collection import Collection
from jaxdidm._graph.foreign import as_graph
from jaxdidm._graph.graph import Graph, GraphLike, any_traced
from jaxdidm._graph.padding import pad_dense, reduced, require_same_columns, with_edge_features
from jaxdidm._metrics.base import Metric, without_cost
from jaxdidm._metrics.didm import DEFAULT_METRIC
from jaxdidm._solvers.exact.solver import Exact
from jaxdidm._solvers.sinkhorn.solver import Bracket, Sinkhorn
from jaxdidm._threads import Workers

# The bracket, then the node distances and the coupling if they were asked for.
Found = tuple[Bracket, Array, Array]

_NAMES = "the first graph", "the second graph"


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
        return Exact() if metric.rule().prokhorov or jax.default_backend() == "cpu" else Sinkhorn()
    if not isinstance(solver, Exact | Sinkhorn):
        raise TypeError(f"solver must be jaxdidm.Exact() or jaxdidm.Sinkhorn(); got {solver!r}")
    if metric.rule().prokhorov and isinstance(solver, Sinkhorn):
        raise ValueError("Prokhorov has no Sinkhorn form; use solver=Exact()")
    return solver


def solver_name(solver: Solver) -> str:
    return "exact" if isinstance(solver, Exact) else "sinkhorn"


def _solve(g: Graph, h: Graph, metric: Metric, solver: Solver | None, *, details: bool) -> Solution:
    solver, rule = chosen_solver(metric, solver), metric.rule()
    graphs = [as_graph(graph, edge_features=rule.edge_features) for graph in (g, h)]
    graphs = [reduced(graph, rule.features, rule.edge_features) for graph in graphs]
    require_same_columns(graphs[0], graphs[1], "the first graph", "the second")
    g, h = with_edge_features(graphs, _NAMES) if rule.edge_features else graphs
    named = zip((g, h), _NAMES, strict=True)
    packed = [pack([graph], metric, name) for graph, name in named if not any_traced([graph])]
    traced = len(packed) < 2 or is_traced(metric, solver)
    if traced or feature_cost.closes_over_tracers(rule.cost, np.asarray(packed[0].features[-1:])):
        bracket, *matrices = _solve_traced(g, h, metric, solver, details)
    else:
        settings = metric._validated(), solver._validated()
        bracket, *matrices = _solve_concrete(packed, *settings, details)
        for at, matrix in enumerate(matrices if details else ()):  # back among the padding
            places = np.ix_(np.asarray(g.node_weights) > 0, np.asarray(h.node_weights) > 0)
            matrices[at] = np.zeros((g.num_nodes, h.num_nodes), working_dtype())
            matrices[at][places] = matrix[: places[0].size, : places[1].size]
    parts = bracket._asdict() | {"_node_distances": matrices[0], "_coupling": matrices[1]}
    return Solution(
        **jax.tree.map(jnp.asarray, parts), solver=solver_name(solver), _blank=rule._blank
    )


def _solve_concrete(pair: list[Collection], metric: Metric, solver: Solver, details: bool) -> Found:
    rows, columns = (colour(graphs, metric) for graphs in pair)
    sizes = len(rows.nodes.points), len(columns.nodes.points)
    dense = isinstance(solver, Sinkhorn) and all(x.dense_graphs().all() for x in (rows, columns))
    on_nodes = (details or dense) * sizes[0] * sizes[1]
    _require_room(max(on_nodes, rows.table_size * columns.table_size), sizes, solver)
    if isinstance(solver, Exact):
        exact = ExactColours(metric, rows, columns, solver._workers())
        cost = exact.node_costs() if details else None
        values = exact.distances() if cost is None else exact.between_graphs(cost)
        if values[0, 0] > np.finfo(working_dtype()).max:
            raise ValueError(f"the distance, {values[0, 0]:g}, overflows {working_dtype()}")
        value = np.asarray(values[0, 0], working_dtype())
        bracket = Bracket(value, value, value, np.True_)
        if cost is None:
            return bracket, None, None
        return bracket, exact.between_nodes(cost), exact.coupling(cost, values[0, 0])
    if dense:
        found = solve_dense([[graphs.graph(0) for graphs in pair]], metric, solver, details)
        return jax.tree.map(lambda part: part[0], found)
    sinkhorn = SinkhornColours(metric, rows, columns, Workers(1), solver, 2**30, details)
    bracket, cost = sinkhorn.run()
    bracket = Bracket(*(matrix[0, 0] for matrix in bracket))
    if sinkhorn.plan is None:
        return bracket, None, None
    return bracket, sinkhorn.between_nodes(cost), sinkhorn.shared_out(sinkhorn.plan)


def solve_dense(
    pairs: Sequence[Sequence[Graph]], metric: Metric, solver: Sinkhorn, details: bool = False
) -> Found:
    """Checked dense pairs share no colours, and go the traced way as a batch of a few shapes."""
    sizes = [round_up(max(graph.num_nodes for graph in side)) for side in zip(*pairs, strict=True)]
    if max(sizes) <= 2 * min(sizes):
        sizes = [max(sizes)] * 2
    batch = []
    for pair in pairs:
        g, h = map(pad_dense, pair, sizes)
        cost = feature_cost.on_host(metric.rule().cost, *(features_of(x, metric) for x in (g, h)))
        require_finite(cost)
        batch.append((reduced(g, False, False), reduced(h, False, False), cost))
    stacked, rest = jax.tree.map(lambda *leaves: np.stack(leaves), *batch), without_cost(metric)
    with jax.core.eval_context():  # the program runs now, even if a caller is tracing
        found = jax.device_get(_compiled_batch(*stacked, rest, solver, not details, True))
    require_finite(found[0].upper)
    return found if details else (found[0], None, None)


def _solve_traced(g: Graph, h: Graph, metric: Metric, solver: Solver, details: bool) -> Found:
    entries = g.num_nodes * h.num_nodes
    if metric.rule().edge_features:
        entries = max(entries, g._edge_weights.size * h._edge_weights.size)
    if isinstance(solver, Exact) or jax.default_backend() == "cpu":  # a device reports its own lack
        _require_room(entries, (g.num_nodes, h.num_nodes), solver)
    # Outside the jit below, since a function need not be hashable or hold only arrays.
    arguments = g, h, _known_cost(g, h, metric), without_cost(metric), solver
    bracket, distances, coupling = _compiled(*arguments, True, details)
    if details and Pair.screens(g, h, metric, solver):
        # A caller's jit drops this second run unless it reads the matrix.
        distances = _compiled(*jax.lax.stop_gradient(arguments), False, True)[1]
    return bracket, distances, coupling


@usual_settings()
def _known_cost(g: Graph, h: Graph, metric: Metric) -> Array:
    """The feature costs where `Pair` cannot make them, or would lose the features' float64."""
    function, graphs = metric.rule().cost, (g, h)
    if not is_traced([(graph.features, graph.node_weights) for graph in graphs]):
        parts = [jax.tree.map(lambda x: x if is_traced(x) else np.asarray(x), x) for x in graphs]
        features = [features_of(graph, metric).astype(np.float64) for graph in parts]
        if not feature_cost.closes_over_tracers(function, features[0]):
            with np.errstate(over="ignore"):
                return feature_cost.on_host(function, *features).astype(working_dtype())
    if function is None:
        return None
    features = [jnp.asarray(features_of(graph, metric), working_dtype()) for graph in graphs]
    return feature_cost.checked(feature_cost.on_device(function, *features), *features)


@functools.partial(jax.jit, static_argnums=6)
@usual_settings()
def _compiled(
    g: Graph, h: Graph, cost: Array, metric: Metric, solver: Solver, screen: Array, details: bool
) -> Found:
    pair = Pair.of(g, h, metric, solver, cost, screen)
    bracket, distances, coupling = differentiable_outcome(details, pair)
    given = np.s_[-g.num_nodes :, -h.num_nodes :]  # without the blank
    return (bracket, distances[given], coupling[given]) if details else (bracket, None, None)


_compiled_batch = jax.jit(jax.vmap(_compiled, (0, 0, 0, None, None, None, None)), static_argnums=6)


def _require_room(entries: int, sizes: tuple[int, int], solver: Solver) -> None:
    needed = _memory.TABLE_BYTES[solver_name(solver)] * entries
    _memory.require_host(needed, f"a pair of {sizes[0]:,} and {sizes[1]:,} nodes")
