"""DIDM from other libraries' batched log-domain Sinkhorn, at a fixed epsilon and step count.

They give no bounds, so `tune` finds their cheapest settings with the exact values in hand.
"""

import functools
import itertools
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import ot

import jaxdidm as jd

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    from ott.geometry.geometry import Geometry
    from ott.problems.linear.linear_problem import LinearProblem
    from ott.solvers.linear.sinkhorn import Sinkhorn

Pairs = Sequence[Sequence[jd.Graph]]
DEPTH = 2


class Tuned(NamedTuple):
    sharpness: float  # the range of a level's costs over epsilon
    steps: int
    error: float


def relative_error(values: Any, exact: Any) -> float:
    return float(np.abs(np.asarray(values) - exact).sum() / np.sum(exact))


def tune(pairs: Pairs, exact: np.ndarray, tolerance: float, sharpness: float = 8.0) -> Tuned:
    """The largest epsilon that converges to within `tolerance`, and the fewest steps that stay so.

    Stopping early errs low and blur errs high. Settings at which the two happen to cancel do not
    count, since nobody without the exact value could find them.
    """

    def run(steps: int) -> np.ndarray:
        return np.array([_emulate(g, h, sharpness, steps) for g, h in pairs])

    while sharpness < 600:  # beyond it the emulation underflows
        values = {2: run(2)}
        for steps in (4, 8, 16, 32, 64, 128, 256, 512):
            values[steps] = run(steps)
            too_blurred = values[steps].sum() > (1 + tolerance) * exact.sum()
            if too_blurred or relative_error(values[steps], values[steps // 2]) < tolerance / 5:
                break
        errors = {steps: relative_error(value, exact) for steps, value in values.items()}
        good = list(itertools.takewhile(lambda s: errors[s] <= tolerance, reversed(errors)))  # noqa: B023
        if good:
            steps = good[-1]
            fewer = relative_error(run(3 * steps // 4), exact)
            if steps > 2 and fewer <= tolerance:
                return Tuned(sharpness, 3 * steps // 4, fewer)
            return Tuned(sharpness, steps, errors[steps])
        sharpness *= 2 if errors[steps] > 6 * tolerance else 2**0.5
    raise RuntimeError(f"no fixed epsilon comes within {tolerance:.2%} of the exact values")


def _emulate(g: jd.Graph, h: jd.Graph, sharpness: float, steps: int) -> float:
    """The peers' iterates, as float64 matrix products, which makes the search affordable."""
    cost = np.linalg.norm(g.features[:, None] - h.features, axis=2)
    mu, nu = g.to_dense() / g.num_nodes, h.to_dense() / h.num_nodes
    for _ in range(DEPTH):
        padded = np.pad(cost, (0, 1))
        kernel = np.exp(-padded / _epsilon(cost, sharpness))
        moved = []
        for row in mu:
            a, b, mass, excess = _balanced(np, np.broadcast_to(row, (len(nu), len(row))), nu)
            u = (a > 0) * 1.0
            for _ in range(steps):
                v = b / (u @ kernel)
                u = a / (v @ kernel.T)
            moved.append(mass * np.sum(u * (v @ (kernel * padded).T), axis=1) + excess)
        cost = cost + moved
    return float(ot.emd2([], [], cost))


def _epsilon(cost: np.ndarray, sharpness: float) -> float:
    return float(np.ptp(cost) or cost.max() or 1.0) / sharpness


def _balanced(xp: Any, mu: Any, nu: Any) -> tuple[Any, ...]:
    """Each side with a reservoir, at mass 1; then the mass and the mass difference."""
    totals = mu.sum(axis=1), nu.sum(axis=1)
    mass = xp.maximum(xp.maximum(*totals), 1e-30)
    a, b = (
        xp.column_stack([masses, mass - total]) / mass[:, None]
        for masses, total in zip((mu, nu), totals, strict=True)
    )
    return a, b, mass, abs(totals[0] - totals[1])


class _Neighbours(NamedTuple):
    points: Any  # [pairs, nodes, largest degree + 1]; the last is the reservoir
    masses: Any

    @classmethod
    def of(cls, graphs: Sequence[jd.Graph]) -> "_Neighbours":
        adjacency = jd.stack(graphs).to_dense()
        adjacency /= np.array([graph.num_nodes for graph in graphs])[:, None, None]
        points = np.argsort(adjacency == 0, kind="stable")[..., : (adjacency > 0).sum(-1).max()]
        masses = np.take_along_axis(adjacency, points, -1).astype(np.float32)
        points = np.pad(points, ((0, 0), (0, 0), (0, 1)), constant_values=adjacency.shape[1])
        return cls(points, masses)


def _blocks(xp: Any, cost: Any, rows: _Neighbours, columns: _Neighbours, problems: Any) -> Any:
    k, x, y = problems.T
    blocks = cost[k[:, None, None], rows.points[k, x][:, :, None], columns.points[k, y][:, None]]
    return blocks, *_balanced(xp, rows.masses[k, x], columns.masses[k, y])


@functools.partial(jax.jit, static_argnums=0)
def ott_vmap(steps: int, *level: Any) -> Any:
    """A plain vmap of ott's Sinkhorn over node pairs. Costs come in units of epsilon."""
    blocks, a, b, mass, excess = _blocks(jnp, *level)
    solver = Sinkhorn(min_iterations=steps, max_iterations=steps, inner_iterations=steps)

    def one(block: Any, a: Any, b: Any) -> Any:
        return jnp.sum(solver(LinearProblem(Geometry(block, epsilon=1.0), a, b)).matrix * block)

    return mass * jax.vmap(one)(blocks, a, b), excess


def pot_batch(steps: int, *level: Any) -> Any:
    """`ot.batch` on NumPy, or on JAX's arrays where JAX has an accelerator."""
    xp = np if jax.default_backend() == "cpu" else jnp
    blocks, a, b, mass, excess = _blocks(xp, *level)
    with np.errstate(all="ignore"):
        # Transposed, since POT updates the rows first and ott the columns.
        result = ot.batch.solve_batch(blocks.swapaxes(1, 2), 1.0, b, a, max_iter=steps, tol=0.0)
    return mass * result.value_linear, excess


class Measured(NamedTuple):
    seconds: float
    values: np.ndarray | None  # None if the time was scaled up from some chunks


def measure(peer: Callable[..., Any], pairs: Pairs, tuned: Tuned, most_seconds: float) -> Measured:
    """The time of the neighbourhood problems alone: their last step is exact, and not counted."""
    firsts, seconds = zip(*pairs, strict=True)
    sides = _Neighbours.of(firsts), _Neighbours.of(seconds)
    costs = [np.linalg.norm(g.features[:, None] - h.features, axis=2) for g, h in pairs]
    cells = [np.argwhere(np.ones(cost.shape, bool)) for cost in costs]
    problems = np.concatenate([np.insert(own, 0, k, axis=1) for k, own in enumerate(cells)])
    # Chunks that suit the cache, or fill a device. All node pairs at once would be slower.
    on_cpu = jax.default_backend() == "cpu"
    block = sides[0].points.shape[2] * sides[1].points.shape[2]
    count = -(-len(problems) * block // (2**20 if on_cpu else 2**27))
    chunks = np.resize(problems, (count, -(-len(problems) // count), 3))
    to_device = jax.device_put if peer is ott_vmap or not on_cpu else lambda tree: tree
    shape, spent = (len(pairs), *(side.points.shape[1] + 1 for side in sides)), 0.0
    sides = to_device(sides)
    for level in range(DEPTH):
        epsilons = np.array([_epsilon(cost, tuned.sharpness) for cost in costs])
        table, moved = np.zeros(shape, np.float32), np.zeros(shape)
        for k, cost in enumerate(costs):
            table[k, : cost.shape[0], : cost.shape[1]] = cost / epsilons[k]
        solve = functools.partial(peer, tuned.steps, to_device(table), *sides)
        if level == 0:
            jax.block_until_ready(solve(chunks[0]))
        for done, chunk in enumerate(chunks, start=level * count + 1):
            start = time.perf_counter()
            transport, excess = jax.device_get(solve(chunk))
            spent += time.perf_counter() - start
            moved[tuple(chunk.T)] = transport * epsilons[chunk[:, 0]] + excess
            if spent > most_seconds:  # every chunk is the same work
                return Measured(spent * DEPTH * count / done, None)
        costs = [cost + moved[k, : cost.shape[0], : cost.shape[1]] for k, cost in enumerate(costs)]
    return Measured(spent, np.array([ot.emd2([], [], cost) for cost in costs]))
