"""The matrix of distances as a JAX array, under jit and grad."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxdidm import _memory
from jaxdidm._arrays import Array, is_traced, usual_settings, working_dtype
from jaxdidm._cascade import feature_cost
from jaxdidm._cascade.colour_gradient import Tables, distances
from jaxdidm._cascade.pair import Solver
from jaxdidm._cascade.solve import chosen_solver, distance, solver_name
from jaxdidm._collections.pairwise import pairwise
from jaxdidm._colours.colouring import colour, pack
from jaxdidm._graph.graph import Graph, GraphLike
from jaxdidm._graph.padding import as_list, reduced, require_same_columns, stack
from jaxdidm._metrics.base import Metric
from jaxdidm._metrics.didm import DEFAULT_METRIC, DIDM
from jaxdidm._metrics.learned_didm import LearnedDIDM
from jaxdidm._solvers.exact.solver import Exact

_JOB = "cdist of {:,} x {:,} graphs"
_REMEDY = "take smaller batches, or use pairwise outside jit and grad"


def cdist(
    graphs: Iterable[GraphLike] | GraphLike,
    others: Iterable[GraphLike] | GraphLike | None = None,
    *,
    metric: Metric = DEFAULT_METRIC,
    solver: Solver | None = None,
) -> jax.Array:
    """The distance from each of `graphs` to each of `others`, or to each other, under jit and grad.

    Concrete graphs share their colours as in `pairwise`, so a gradient in the metric's numbers
    costs a few times the matrix. Traced graphs are solved pair by pair, in one pool. Without
    `others` the result is exactly symmetric, with a zero diagonal.

    Args:
        graphs, others: lists or stacks of graphs.
        metric: which distance. Its numbers, and those of its cost, may be traced.
        solver: None means `Exact()` on a CPU, and `Sinkhorn()` on a GPU or TPU.

    Example:
        >>> import jax, jaxdidm as jd
        >>> graphs = [jd.Graph.from_edges([(0, 1)]), jd.Graph.from_edges([], num_nodes=2)]
        >>> apart = lambda s: jd.cdist(graphs, metric=jd.DIDM(normalize=s), solver=jd.Exact())[0, 1]
        >>> [float(x) for x in jax.value_and_grad(apart)(2.0)]
        [1.0, -0.5]
    """
    solver, rule = chosen_solver(metric, solver), metric.rule()
    sides = [_listed(graphs, "graphs", metric)]
    if others is not None:
        sides.append(_listed(others, "others", metric))
    if not all(map(_count, sides)):
        return jnp.zeros((_count(sides[0]), _count(sides[-1])), working_dtype())
    firsts = [side if isinstance(side, Graph) else side[0] for side in sides]
    if rule.features:
        require_same_columns(firsts[0], firsts[-1], "graphs[0]", "others[0]")
    if is_traced(sides):
        return _pooled(sides, metric, solver)
    with usual_settings():
        features = reduced(firsts[0], rule.features, False).features
        traced_cost = feature_cost.closes_over_tracers(rule.cost, features)
    if not (traced_cost or is_traced(metric, solver)):
        return jnp.asarray(pairwise(*sides, metric=metric, solver=solver).value, working_dtype())
    folded = _with_concrete_masses(metric)
    if folded is None:
        return _pooled(sides, metric, solver)
    return _on_colours(sides, folded, solver, traced_cost)


def _with_concrete_masses(metric: Metric) -> Metric | None:
    """The same metric with no traced number in its masses, which decide the colours; or None."""
    if (
        isinstance(metric, DIDM)
        and type(metric) in (DIDM, LearnedDIDM)
        and is_traced(metric.normalize)
    ):
        # Transport is homogeneous in the masses, so the normaliser is a factor on each level.
        with usual_settings():
            usable = (metric.normalize > 0) & (metric.normalize < jnp.inf)  # type: ignore[operator]
            weights = [metric.level_weight(0) * jnp.where(usable, 1.0, jnp.nan)]
            weights += [metric.level_weight(k + 1) / metric.normalize for k in range(metric.depth)]
            return dataclasses.replace(metric, normalize=1.0, level_weights=weights)
    with jax.ensure_compile_time_eval(), usual_settings():
        one = jnp.ones(1)
        traced = is_traced(metric.neighbourhoods(one, one), metric.node_masses(one, one))
    return None if traced else metric


def _listed(graphs: Any, name: str, metric: Metric) -> list[Graph] | Graph:
    """A list, except that a traced stack stays whole."""
    if isinstance(graphs, Graph) and graphs.node_weights.ndim == 2 and is_traced(graphs):
        return graphs
    rule = metric.rule()
    return as_list(graphs, name, same_columns=rule.features, edge_features=rule.edge_features)


def _count(side: list[Graph] | Graph) -> int:
    return len(side.node_weights if isinstance(side, Graph) else side)


def _on_colours(sides: list[Any], metric: Metric, solver: Solver, traced_cost: bool) -> Array:
    with jax.ensure_compile_time_eval():
        named = zip(sides, ("graphs[{}]", "others[{}]"), strict=False)
        colourings = [colour(pack(side, metric, name), metric) for side, name in named]
    rows, columns = colourings[0], colourings[-1]
    edges = [x.arrivals[0] for x in colourings if x.arrivals and x.arrivals[0].real]
    if len(widths := {side.features.shape[1] for side in edges}) > 1:
        raise ValueError(f"edge feature widths differ between the two sides: {tuple(widths)}")
    shape = rows.graphs.size, columns.graphs.size
    entries = max(rows.table_size * columns.table_size, shape[0] * shape[1])
    require_room(entries * (metric.depth + 1), _JOB.format(*shape), solver, _REMEDY)
    if len(sides) == 1 and not traced_cost:
        feature_cost.require_symmetric(metric.rule().cost, rows.features)
    tables = [Tables.of(colouring) for colouring in colourings]
    first, *second = (own.padded_like(own.shapes(rounded=True)) for own in tables)
    return distances(metric, solver, first, second[0] if second else None)[: shape[0], : shape[1]]


def _pooled(sides: list[Any], metric: Metric, solver: Solver) -> Array:
    rule = metric.rule()
    stacks = [
        side
        if isinstance(side, Graph)
        else stack([reduced(graph, rule.features, rule.edge_features) for graph in side])
        for side in sides
    ]
    shape = _count(stacks[0]), _count(stacks[-1])
    places = np.triu_indices(shape[0], 1) if len(sides) == 1 else np.indices(shape).reshape(2, -1)
    matrix = jnp.zeros(shape, working_dtype())
    if not len(places[0]):
        return matrix
    entries = len(places[0]) * stacks[0].num_nodes * stacks[-1].num_nodes
    require_room(entries, _JOB.format(*shape), solver, _REMEDY)
    pairs = [
        jax.tree.map(lambda leaf, chosen=chosen: leaf[chosen], side)
        for side, chosen in zip((stacks[0], stacks[-1]), places, strict=True)
    ]
    values = jax.vmap(lambda g, h: distance(g, h, metric=metric, solver=solver))(*pairs)
    matrix = matrix.at[tuple(places)].set(values)
    return matrix + matrix.T if len(sides) == 1 else matrix


def require_room(entries: int, job: str, solver: Solver, remedy: str) -> None:
    if isinstance(solver, Exact) or jax.default_backend() == "cpu":  # a device reports its own lack
        _memory.require_host(_memory.TABLE_BYTES[solver_name(solver)] * entries, job, remedy)
