"""Adam on batches of graphs, until the held-out labels stop becoming likelier."""

import dataclasses
import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxdidm._arrays import Array, working_dtype
from jaxdidm._cascade.colour_gradient import Tables, distances
from jaxdidm._cascade.pair import Solver
from jaxdidm._collections.cdist import require_room
from jaxdidm._collections.inputs import progress_bar
from jaxdidm._colours.colouring import Colouring
from jaxdidm._metrics.didm import DIDM
from jaxdidm._metrics.learned_cost import LearnedCost
from jaxdidm._metrics.tree_mover import TreeMover
from jaxdidm.sklearn._likelihood import Process, surprise
from jaxdidm.sklearn._start import Factors, no_factors, scaled
from jaxdidm.sklearn._targets import Targets

# Checks then take about a tenth of the time. Their loss is noisy, so one bad check means little.
STEPS_PER_CHECK, _PATIENCE = 20, 3
# The last steps are this share of the first, so that the result depends on no single batch.
_LAST_RATE = 0.1
# The spread of a normal prior on the columns' logarithms. Without one, Adam drives the weights of
# useless columns as fast as those of useful ones.
_PRIOR_SPREAD = 1.5

_ADAM = optax.scale_by_adam()


class Learned(NamedTuple):
    factors: Factors
    process: Process


@dataclasses.dataclass
class Training:
    """All batches are padded to one shape, so that the cascade compiles once."""

    start: DIDM | TreeMover
    solver: Solver
    colouring: Colouring
    targets: Targets
    batches: list[np.ndarray]
    checks: list[np.ndarray]  # held-out graphs at the even places

    def __post_init__(self) -> None:
        shapes = (self._unpadded(own).shapes() for own in (*self.batches, *self.checks))
        self._shapes = functools.reduce(Tables.shapes, shapes)
        self._size = self._shapes.graphs.widths.shape[0]
        entries = (self.start.depth + 1) * self._shapes.table_size**2
        remedy = "take a smaller batch_size or smaller graphs"
        require_room(entries, "learning from one batch of these graphs", self.solver, remedy)
        # A user's cost need not be an argument that jit takes.
        self._matrix = functools.partial(_shared_matrix, self.start, self.solver)
        if not isinstance(self.start.rule().cost, LearnedCost | None):
            self._matrix = jax.jit(functools.partial(_matrix, self.start, self.solver))

    def run(self, steps: int, rate: float, progress: bool | None) -> tuple[Factors, list[float]]:
        """The factors at the best check, and the loss at each check; the first is the start's."""
        now = Learned(no_factors(self.start), Process.start(len(self.targets.values)))
        best = now = jax.tree.map(lambda x: jnp.asarray(x, working_dtype()), now)
        state, rates = _ADAM.init(now), optax.cosine_decay_schedule(rate, steps, _LAST_RATE)
        labels = np.count_nonzero(~np.isnan(self.targets.values))
        with progress_bar(progress, steps, "step") as bar:
            losses = [self._held_out_loss(now)]
            if not np.isfinite(losses[0]):
                raise ValueError(
                    "the starting metric gives no finite distances; a cost must be symmetric, "
                    f"0 between equal features, and fit in {working_dtype()}"
                )
            for step, chosen in zip(range(steps), itertools.cycle(self.batches)):
                matrix, pull_back = self._linearised(now.factors, chosen)
                of_matrix, of_process = _slopes(matrix, now.process, *self._labels(chosen))
                slopes = Learned(*pull_back(of_matrix), of_process)
                now, state = _stepped(now, state, slopes, rates(step), labels)
                bar.update()
                if (step + 1) % STEPS_PER_CHECK and step + 1 < steps:
                    continue
                losses.append(self._held_out_loss(now))
                bar.set_postfix_str(f"held-out loss {losses[-1]:.3f}")
                checks_since_best = len(losses) - 1 - np.nanargmin(losses)
                best = best if checks_since_best else now
                if checks_since_best == _PATIENCE:
                    break
        return jax.tree.map(lambda x: np.asarray(x, np.float64), best.factors), losses

    def elasticities(self, factors: Factors) -> Factors:
        """The slope of the distances' sum in each logarithm, which is that number's part in it."""
        factors, parts = jax.tree.map(lambda x: jnp.asarray(x, working_dtype()), factors), []
        for chosen in self.checks:
            matrix, pull_back = self._linearised(factors, chosen)
            present = np.arange(self._size) < len(chosen)
            parts += pull_back(np.outer(present, present).astype(matrix.dtype))
        return jax.tree.map(lambda *own: np.sum(own, axis=0, dtype=np.float64), *parts)

    def _held_out_loss(self, now: Learned) -> float:
        """For each held-out label, given those of the training graphs in its batch."""
        total, count = 0.0, 0
        for chosen in self.checks:
            matrix, _ = self._linearised(now.factors, chosen)  # the same program as in training
            present, known, products = self._labels(chosen)
            given = known & (np.arange(self._size) % 2 == 1)
            for sign, own in ((1, known), (-1, given)):
                total += sign * float(_surprise(matrix, now.process, present, own, products))
            count += int(known.sum() - given.sum())
        return total / count

    def _linearised(self, factors: Factors, chosen: np.ndarray) -> tuple[Array, Any]:
        tables = self._unpadded(chosen).padded_like(self._shapes)
        return jax.vjp(lambda own: self._matrix(own, tables), factors)

    def _unpadded(self, chosen: np.ndarray) -> Tables:
        return Tables.of(self.colouring.take(chosen))

    def _labels(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        known, products = self.targets.products(chosen, self._size)
        return np.arange(self._size) < len(chosen), known, products.astype(working_dtype())


def _matrix(start: Any, solver: Solver, factors: Factors, tables: Tables) -> Array:
    return distances(scaled(start, factors), solver, tables, None)


_shared_matrix, _surprise = jax.jit(_matrix), jax.jit(surprise)


@jax.jit
def _slopes(matrix: Array, process: Process, present: Array, known: Array, products: Array) -> Any:
    def for_each_label(matrix: Array, process: Process) -> Array:
        return surprise(matrix, process, present, known, products) / known.sum()

    return jax.grad(for_each_label, (0, 1))(matrix, process)


@jax.jit
def _stepped(now: Learned, state: Any, slopes: Learned, rate: Array, labels: int) -> Any:
    columns = slopes.factors.columns + now.factors.columns / (_PRIOR_SPREAD**2 * labels)
    slopes = slopes._replace(factors=slopes.factors._replace(columns=columns))
    # A batch whose covariance does not factorise is passed over.
    slopes = jax.tree.map(lambda slope: jnp.where(jnp.isfinite(slope), slope, 0.0), slopes)
    directions, state = _ADAM.update(slopes, state)
    return jax.tree.map(lambda x, direction: x - rate * direction, now, directions), state
