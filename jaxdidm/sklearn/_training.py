"""Adam on batches of graphs, until the held-out labels are predicted no better."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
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
from jaxdidm.sklearn._likelihood import Process, judged
from jaxdidm.sklearn._start import Factors, no_factors, scaled
from jaxdidm.sklearn._targets import Targets

# Checks then take about a sixth of the time. Their loss is noisy, so one bad check means little.
_STEPS_PER_CHECK, _PATIENCE = 20, 4
# A check takes the best of these factors on gamma and the noise, so that it judges the metric and
# not a process that was fitted to other batches.
_RETUNINGS = np.log(list(itertools.product((1, 0.2, 0.04), (1, 0.1, 10))))
# Rival metrics all run for this many checks. By then their order has settled.
_CHECKS_IN_A_RACE = 2
# Below this many colours, compiling takes longer than the padding that lets fits share a program.
_ROUNDED_BELOW = 256
# The last steps are this share of the first, so that the result depends on no single batch.
_LAST_RATE = 0.1
# The spread of a normal prior on the columns' logarithms. Without one, Adam drives the weights of
# useless columns as fast as those of useful ones.
_PRIOR_SPREAD = 1.5

_ADAM = optax.scale_by_adam()


class Learned(NamedTuple):
    factors: Factors
    process: Process


class Check(NamedTuple):
    """The state after some steps."""

    steps: int
    factors: Factors  # their mean since the last check, which is steadier than the latest
    held_out: np.ndarray  # each held-out label's squared error
    trained: float  # the sum of those in the batches since the last check, each before its step


def learn(
    rivals: list["Training"], steps: int, rate: float, progress: bool | None
) -> tuple["Training", list[Check]]:
    """The rival that starts best, and its checks."""
    raced = _CHECKS_IN_A_RACE * _STEPS_PER_CHECK
    with progress_bar(progress, steps + min(steps, raced) * (len(rivals) - 1), "step") as bar:
        runs = [rival.run(steps, rate, bar) for rival in rivals]
        starts = [list(itertools.islice(run, 1 + _CHECKS_IN_A_RACE)) for run in runs]
        winner = int(np.argmin([np.nan_to_num(own[-1].trained, nan=np.inf) for own in starts]))
        checks = starts[winner]
        for check in runs[winner]:
            checks.append(check)
            if len(checks) - 1 - _best(checks) >= _PATIENCE:
                break
    return rivals[winner], checks


def kept(checks: list[Check]) -> Check:
    """The latest within a standard error of the best, which a few labels pick mostly by chance."""
    least = checks[_best(checks)].held_out
    excesses = ((check, check.held_out - least) for check in reversed(checks))
    return next(check for check, x in excesses if x.mean() <= x.std() / np.sqrt(len(x)))


def _best(checks: list[Check]) -> int:
    return int(np.nanargmin([check.held_out.mean() for check in checks]))


@dataclasses.dataclass
class Training:
    """All batches are padded to one shape, so that the cascade compiles once."""

    start: DIDM | TreeMover
    solver: Solver
    colouring: Colouring
    targets: Targets
    batches: list[np.ndarray]
    checked: list[np.ndarray]  # held-out graphs at the even places

    def __post_init__(self) -> None:
        each = (self._unpadded(own).shapes() for own in (*self.batches, *self.checked))
        shapes = functools.reduce(Tables.shapes, each)
        self._shapes = shapes.shapes(rounded=shapes.table_size < _ROUNDED_BELOW)
        self._size = self._shapes.graphs.widths.shape[0]
        entries = (self.start.depth + 1) * self._shapes.table_size**2
        remedy = "take a smaller batch_size or smaller graphs"
        require_room(entries, "learning from one batch of these graphs", self.solver, remedy)
        self._matrix: Any = functools.partial(_shared_matrix, self.start, self.solver)
        if not isinstance(self.start.rule().cost, LearnedCost | None):
            # A user's cost need not be an argument that jit takes.
            self._matrix = jax.jit(functools.partial(_matrix, self.start, self.solver))

    def run(self, steps: int, rate: float, bar: Any) -> Iterator[Check]:
        """The first check is of the start."""
        now = _working(Learned(no_factors(self.start), Process.start(len(self.targets.values))))
        state, rates = _ADAM.init(now), optax.cosine_decay_schedule(rate, steps, _LAST_RATE)
        labels = np.count_nonzero(~np.isnan(self.targets.values))
        check = self._check(0, [now], 0.0)
        if not np.isfinite(check.held_out).all():
            raise ValueError(
                "the starting metric gives no finite distances; a cost must be symmetric, "
                f"0 between equal features, and fit in {working_dtype()}"
            )
        yield check
        while check.steps < steps:
            visited, trained = [], 0.0
            for step in range(check.steps, min(check.steps + _STEPS_PER_CHECK, steps)):
                chosen = self.batches[step % len(self.batches)]
                matrix, pull_back = self._linearised(now.factors, chosen)
                (of_matrix, of_process), errors = _slopes(
                    matrix, now.process, *self._labels(chosen)
                )
                slopes = Learned(pull_back(of_matrix)[0], of_process)
                now, state = _stepped(now, state, slopes, rates(step), labels)
                visited.append(now)
                trained += float(np.asarray(errors).sum())
                bar.update()
            check = self._check(step + 1, visited, trained)
            bar.set_postfix_str(f"held-out error {check.held_out.mean():.3f}")
            yield check

    def elasticities(self, factors: Factors) -> Factors:
        """The slope of the distances' sum in each logarithm, which is that number's part in it."""
        parts = []
        for chosen in self.checked:
            matrix, pull_back = self._linearised(_working(factors), chosen)
            present = np.arange(self._size) < len(chosen)
            parts += pull_back(np.outer(present, present).astype(matrix.dtype))
        return _mean(parts)

    def _check(self, steps: int, visited: list[Learned], trained: float) -> Check:
        """Each held-out label is predicted from the others in its batch."""
        mean, by_batch = _mean(visited), []
        factors, (gamma, noise, amplitude) = _working(mean.factors), mean.process
        processes = [_working(Process(gamma + x, noise + y, amplitude)) for x, y in _RETUNINGS]
        for chosen in self.checked:
            matrix, _ = self._linearised(factors, chosen)  # the same programs as in training
            present, known, products = self._labels(chosen)
            errors = [_slopes(matrix, own, present, known, products)[1] for own in processes]
            by_batch.append(np.array(errors, np.float64)[..., ::2][:, known[:, ::2]])
        held_out = np.hstack(by_batch)
        best = np.nan_to_num(held_out.sum(axis=1), nan=np.inf).argmin()
        return Check(steps, mean.factors, held_out[best], trained)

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


def _mean(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *own: np.mean(own, axis=0, dtype=np.float64), *trees)


def _working(tree: Any) -> Any:
    return jax.tree.map(lambda x: jnp.asarray(x, working_dtype()), tree)


_shared_matrix, _slopes = jax.jit(_matrix), jax.jit(jax.grad(judged, (0, 1), has_aux=True))


@jax.jit
def _stepped(now: Learned, state: Any, slopes: Learned, rate: Array, labels: int) -> Any:
    columns = slopes.factors.columns + now.factors.columns / (_PRIOR_SPREAD**2 * labels)
    slopes = slopes._replace(factors=slopes.factors._replace(columns=columns))
    # A batch whose covariance does not factorise is passed over.
    slopes = jax.tree.map(lambda slope: jnp.where(jnp.isfinite(slope), slope, 0.0), slopes)
    directions, state = _ADAM.update(slopes, state)
    return jax.tree.map(lambda x, direction: x - rate * direction, now, directions), state
