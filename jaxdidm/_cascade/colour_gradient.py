"""The cascade on colours inside a JAX computation, for concrete graphs under a traced metric.

The colours and masses come from the host. Only the costs are traced, and by the envelope theorem a
level's derivative in its costs is its weighted plans.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxdidm._arrays import Array, round_up, usual_settings, working_dtype
from jaxdidm._cascade import feature_cost
from jaxdidm._cascade.gradient import NO_PROKHOROV_GRADIENT, NO_SECOND_DERIVATIVE
from jaxdidm._cascade.missing_derivatives import refuse_now
from jaxdidm._cascade.pair import Solver
from jaxdidm._cascade.recurrence import Transport, cascade
from jaxdidm._colours.colouring import Colouring
from jaxdidm._metrics.base import Metric, without_cost
from jaxdidm._solvers.exact import callback
from jaxdidm._solvers.exact.solver import Exact
from jaxdidm._solvers.problem import Ground, Measures, Ragged
from jaxdidm._solvers.sinkhorn import pool, tuning


class Tables(NamedTuple):
    """A `Colouring` as padded arrays. Entry `l - 1` of each list describes level l."""

    features: Float[Array, "*blocks colours columns"]
    parents: list[Int[Array, "*blocks _"]]
    neighbourhoods: list[Measures]
    arrivals: list[tuple[Array, Array]]  # their colours and their edge features
    graphs: Measures

    @classmethod
    def of(cls, colouring: Colouring) -> "Tables":
        """Without padding."""
        dtype = working_dtype()
        return cls(
            np.asarray(colouring.features, dtype),
            [parents.astype(np.int32) for parents in colouring.parents],
            [_in_slots(measures) for measures in colouring.neighbourhoods],
            [(x.colours.astype(np.int32), x.features.astype(dtype)) for x in colouring.arrivals],
            _in_slots(colouring.graphs),
        )

    @property
    def table_size(self) -> int:
        """The most rows in one of the cost tables."""
        parts = self.features, *self.parents, *(colours for colours, _ in self.arrivals)
        return max(part.shape[0] for part in parts)

    def padded_like(self, shapes: "Tables") -> "Tables":
        """Padding is empty measures of colour 0, which no real measure touches."""

        def pad(array: np.ndarray, like: Any, mode: Any = "constant") -> np.ndarray:
            room = zip(like.shape, array.shape, strict=True)
            return np.pad(array, [(0, wanted - own) for wanted, own in room], mode)

        # Zeros may lie outside the domain of a user's cost.
        features = pad(self.features, shapes.features, "edge")
        return jax.tree.map(pad, self, shapes)._replace(features=features)

    def shapes(self, *others: "Tables", rounded: bool = False) -> "Tables":
        """The shapes that hold all these tables; few programs compile if they are `rounded`."""

        def largest(*arrays: Any) -> jax.ShapeDtypeStruct:
            shape = np.max([array.shape for array in arrays], axis=0).tolist()
            if rounded:
                shape = [round_up(size) for size in shape]
            return jax.ShapeDtypeStruct(shape, arrays[0].dtype)

        def keep_columns(own: Any, like: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((like.shape[0], own.shape[1]), like.dtype)

        shapes = jax.tree.map(largest, self, *others)
        return shapes._replace(features=keep_columns(self.features, shapes.features))


def _in_slots(measures: Ragged) -> Measures:
    widths = measures.widths
    filled = np.arange(max(1, widths.max())) < widths[:, None]
    points, masses = np.zeros(filled.shape, np.int32), np.zeros(filled.shape)
    points[filled], masses[filled] = measures.points, measures.masses
    precise = masses[..., None].view(np.uint8)
    return Measures(points, masses.astype(working_dtype()), widths.astype(np.int32), precise)


@usual_settings()
def distances(metric: Metric, solver: Solver, rows: Tables, columns: Tables | None) -> Array:
    """The padded matrix between graphs, all NaN for bad numbers. None is `rows` again."""
    features = [jnp.asarray(side.features) for side in (rows, columns or rows)]
    # Outside the jit below, since a function need not be hashable or hold only arrays.
    cost = feature_cost.on_device(metric.rule().cost or feature_cost.euclidean, *features)
    return _compiled(without_cost(metric), solver, cost, rows, columns)


@jax.jit
@usual_settings()
def _compiled(
    metric: Metric, solver: Solver, cost: Array, rows: Tables, columns: Tables | None
) -> Array:
    metric, solver = jax.tree.map(lambda x: jnp.asarray(x, cost.dtype), (metric, solver))
    valid = metric.is_valid() & jnp.all((cost >= 0) & (cost < jnp.inf))
    if not isinstance(solver, Exact):
        valid &= solver._is_valid()
    if columns is None:  # half of each table stands for the other half
        slack = 1e-5 * cost.max()
        valid &= (abs(cost - cost.T).max() <= slack) & (cost.diagonal().max() <= slack)
    transport = _OnTables(metric, solver, rows, columns or rows, columns is None, valid)
    values = cascade(metric, cost, transport)[0]
    if columns is None:
        values = jnp.where(jnp.eye(len(values), dtype=bool), 0.0, values)
    return values * jnp.where(valid, 1.0, jnp.nan)  # a product spoils the gradient too


@dataclasses.dataclass
class _OnTables(Transport):
    metric: Metric
    solver: Solver
    rows: Tables
    columns: Tables
    symmetric: bool
    valid: Bool[Array, ""]

    def lift(self, cost: Array, source: int, level: int) -> Array:
        def ancestors(side: Tables) -> Array:
            return functools.reduce(lambda own, up: up[own], side.parents[source:level][::-1])

        return _entries(cost, ancestors(self.rows), ancestors(self.columns))

    def along_edges(self, level: int, cost: Array) -> Array:
        if not self.rows.arrivals:
            return cost
        ends, edges = zip(*(x.arrivals[level - 1] for x in (self.rows, self.columns)), strict=True)
        width = max(side.shape[1] for side in edges)  # a side without edges has any width
        edges = tuple(jnp.pad(side, ((0, 0), (0, width - side.shape[1]))) for side in edges)
        return _entries(cost, *ends) + feature_cost.on_device(feature_cost.euclidean, *edges)

    def neighbourhoods(self, level: int, ground: Ground, kept: Array, weight: Array) -> Array:
        sides = self.rows.neighbourhoods[level - 1], self.columns.neighbourhoods[level - 1]
        share = tuning.COLOURS_LEVELS_SHARE / self.metric.depth
        return self._solve(ground, *sides, (share, kept, weight), last=False)

    def graphs(self, ground: Ground) -> Array:
        accuracy = tuning.COLOURS_LAST_SHARE, 0.0, 1.0
        return self._solve(ground, self.rows.graphs, self.columns.graphs, accuracy, last=True)

    def _solve(
        self, ground: Ground, rows: Measures, columns: Measures, accuracy: Any, last: bool
    ) -> Array:
        kind = _Kind(self.symmetric, last, self.metric.rule().prokhorov)
        # Bad numbers might never converge.
        ground = jax.tree.map(lambda part: jnp.where(self.valid, part, 0.0), ground)
        return _transport(kind, ground, self.solver, (rows, columns, accuracy))


def _entries(matrix: Array, rows: Array, columns: Array) -> Array:
    # Whole rows at a time: a CPU adds up the gradient of gathered columns far more slowly.
    return matrix.T[columns].T[rows]


class _Kind(NamedTuple):
    symmetric: bool
    last: bool
    prokhorov: bool


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _transport(kind: _Kind, ground: Ground, solver: Solver, problems: Any) -> Array:
    rows, columns, accuracy = problems
    if isinstance(solver, Exact):
        options = {"symmetric": kind.symmetric, "prokhorov": kind.prokhorov}
        return callback.solve_all(solver, ground, rows, columns, **options)
    todo = (rows.widths[:, None] > 0) & (columns.widths > 0)
    if not kind.last:  # an empty neighbourhood may be a real one
        todo = jnp.ones_like(todo)
    todo = jnp.triu(todo) if kind.symmetric else todo
    solved, _ = _sinkhorn(kind, solver, ground, rows, columns, todo, solver._target(*accuracy))
    values = solver._estimate(solver._values(solved))
    return jnp.triu(values) + jnp.triu(values, 1).T if kind.symmetric else values


def _forward(kind: _Kind, *arguments: Any) -> tuple[Array, Any]:
    if kind.prokhorov:
        raise NotImplementedError(NO_PROKHOROV_GRADIENT)
    arguments = refuse_now(NO_SECOND_DERIVATIVE, arguments)
    return _transport(kind, *arguments), arguments


@usual_settings()
def _backward(kind: _Kind, arguments: Any, weights: Array) -> tuple[Ground, Any, None]:
    ground, solver, (rows, columns, (_, kept, weight)) = arguments
    weights = refuse_now(NO_SECOND_DERIVATIVE, weights)
    if kind.symmetric:
        weights = jnp.triu(weights) + jnp.triu(weights.T, 1)
    if isinstance(solver, Exact):
        return callback.plans(solver, ground, rows, columns, weights), None, None
    share = tuning.SHARP_SHARE if kind.last else tuning.GRADIENT_SHARES[1]
    target = solver._target(share, kept, weight)
    _, slopes = _sinkhorn(kind, solver, ground, rows, columns, weights != 0, target, weights)
    of_solver = jax.tree.map(jnp.zeros_like, solver)
    of_solver._set("epsilon", slopes.epsilon)
    return slopes.ground, of_solver, None


def _sinkhorn(kind: _Kind, solver: Any, ground: Ground, *problems: Any) -> Any:
    layers = jax.tree.map(lambda part: jnp.stack([part, part]), ground)
    usual_width = tuning.LEAST_NODES if kind.last else tuning.LEAST_WIDTH
    return pool.solve(layers, *problems, max_steps=solver.max_steps, usual_width=usual_width)


_transport.defvjp(_forward, _backward)
