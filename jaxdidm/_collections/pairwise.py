"""The matrix of distances within one collection, or between two."""

import contextlib
import dataclasses
import logging
import math
import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxdidm import _memory
from jaxdidm._arrays import working_dtype
from jaxdidm._cascade.feature_cost import require_symmetric
from jaxdidm._cascade.pair import Solver
from jaxdidm._cascade.solve import chosen_solver, solver_name
from jaxdidm._collections.checkpoint import TileFiles, claim, describe
from jaxdidm._collections.executors import require_executor, solve_tiles
from jaxdidm._collections.files import require_space, scratch_beside, writing
from jaxdidm._collections.inputs import listed_sides, progress_bar
from jaxdidm._collections.mapped import MappedResult
from jaxdidm._collections.tiles import Parts, Recipe, Tile, Tiling
from jaxdidm._colours.colouring import pack
from jaxdidm._graph.graph import Graph, GraphLike
from jaxdidm._metrics.base import Metric
from jaxdidm._metrics.didm import DEFAULT_METRIC
from jaxdidm._solvers.exact.solver import Exact

_LOGGER = logging.getLogger("jaxdidm")
_LARGE_RESULT = "distances.npy"


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class DistanceMatrix:
    """Distances between graphs, as NumPy arrays. `np.asarray` gives `value`.

    Attributes:
        value: the distances, between `lower` and `upper`.
        lower, upper: bounds on the exact distances. From `Exact` they are read-only views of
            `value`, which saves two copies of a large matrix.
        converged: for each pair, whether the solver met its tolerance. From `Exact` it is a
            read-only view of one True.
        solver: `"exact"` or `"sinkhorn"`.
    """

    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    converged: np.ndarray
    solver: str

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.value, dtype=dtype, copy=copy)


def pairwise(
    graphs: Iterable[GraphLike] | GraphLike,
    others: Iterable[GraphLike] | GraphLike | None = None,
    *,
    metric: Metric = DEFAULT_METRIC,
    solver: Solver | None = None,
    memory_budget: int | str = "1GiB",
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    executor: Any = None,
) -> DistanceMatrix:
    """The distance from each of `graphs` to each of `others`, or to each other.

    It runs on the host, outside jit. With `Exact` it computes in float64 whatever JAX's setting;
    `Sinkhorn` uses all local devices. Without `others` the result is exactly symmetric, with a zero
    diagonal. It warns once, with a count, if pairs did not converge.

    Args:
        graphs, others: lists or stacks of graphs.
        metric: which distance.
        solver: None means `Exact()` on a CPU, and `Sinkhorn()` on a GPU or TPU.
        memory_budget: working memory, in bytes or as text such as `"500MB"`; with several devices
            or workers, that of each. The graphs and the result come on top of it.
        progress: whether to show a bar on standard error. None means on a terminal only.
        checkpoint: a folder for finished tiles. The same call again does only what is missing;
            other graphs or settings are refused. Without `out`, a result over half of the machine's
            memory goes to `distances.npy` there.
        out: a `.npy` file for the values, which the result then maps read-only in place of holding
            them. `Sinkhorn` adds `NAME.lower.npy`, `NAME.upper.npy` and `NAME.converged.npy`.
        executor: a `dask.distributed.Client` or a `concurrent.futures.Executor` to solve the tiles.

    Example:
        >>> import jaxdidm as jd
        >>> graphs = [jd.Graph.from_edges([(0, 1)]), jd.Graph.from_edges([], num_nodes=2)]
        >>> jd.pairwise(graphs, solver=jd.Exact()).value
        array([[0., 1.],
               [1., 0.]])
    """
    solver = chosen_solver(metric, solver)
    budget = _memory.parse_size(memory_budget, "memory_budget")
    require_executor(executor)
    rows, columns = listed_sides(metric, solver, graphs=graphs, others=others)
    dtype = np.dtype(np.float64) if isinstance(solver, Exact) else working_dtype()
    recipe = Recipe(metric._validated(), solver._validated(), budget, dtype)
    shape = len(rows), len(rows if columns is None else columns)

    job = Job.checked(recipe, shape, checkpoint, out)
    parts = job.run(rows, columns, executor, progress)
    if job.unconverged:
        warnings.warn(
            f"{job.unconverged:,} pair{'s' * (job.unconverged != 1)} did not converge. "
            "The bounds still hold; raise Sinkhorn's max_steps or rtol, or use Exact().",
            RuntimeWarning,
            stacklevel=2,
        )
    if isinstance(solver, Exact):
        parts["lower"] = parts["upper"] = np.broadcast_to(parts["value"], shape)
        parts["converged"] = np.broadcast_to(True, shape)
    return DistanceMatrix(**parts, solver=solver_name(solver))


@dataclasses.dataclass
class Job:
    """One run: find the finished tiles, solve the rest, and put them together."""

    recipe: Recipe
    shape: tuple[int, int]
    checkpoint: Path | None
    mapped: MappedResult | None  # None keeps the result in memory
    unconverged: int = 0

    @classmethod
    def checked(
        cls,
        recipe: Recipe,
        shape: tuple[int, int],
        checkpoint: str | os.PathLike[str] | None,
        out: str | os.PathLike[str] | None,
    ) -> "Job":
        """A job whose result has a place to go. This reads no graph, so a refusal is quick."""
        size, folder = recipe.bytes_per_pair * math.prod(shape), None
        if checkpoint is not None:
            if not os.fspath(checkpoint):
                raise ValueError("checkpoint must name a folder; got an empty name")
            folder = Path(os.path.expanduser(checkpoint))
            with writing(f"the checkpoint {folder}"):
                folder.mkdir(parents=True, exist_ok=True)
            if out is None and not _memory.fits_host(2 * size):
                out = folder / _LARGE_RESULT
        if out is None:
            remedy = "send it to a .npy file with out= or -o, or search with nearest"
            _memory.require_host(size, f"a {shape[0]:,} x {shape[1]:,} matrix", remedy)
            return cls(recipe, shape, folder, None)
        mapped = MappedResult(out, recipe, shape)
        require_space({mapped.folder: size})
        return cls(recipe, shape, folder, mapped)

    def run(
        self, graphs: list[Graph], others: list[Graph] | None, executor: Any, progress: bool | None
    ) -> Parts:
        result = self.recipe.blank(self.shape) if self.mapped is None else {}
        if not all(self.shape):
            return result if self.mapped is None else self.mapped.assemble(Tiling([], []), None)
        tiling, identity = self._planned(graphs, others)

        def keep(tile: Tile, parts: Parts) -> None:
            if "converged" in parts:
                missed = int(np.count_nonzero(~parts["converged"]))
                self.unconverged += missed // (2 if tile.rows is tile.columns else 1)
            for name, matrix in result.items():
                matrix[np.ix_(tile.rows.indices, tile.columns.indices)] = parts[name]
                if others is None:
                    matrix[np.ix_(tile.columns.indices, tile.rows.indices)] = parts[name].T

        with self._tile_files(identity) as files:
            tiles, missing = tiling.tiles(), []
            for tile in tiles:
                if files is not None and files.kept and (parts := files.read(tile)) is not None:
                    keep(tile, parts)
                else:
                    missing.append(tile)
            if files is not None:
                self._announce(files, len(tiles), missing)
            total, left = (sum(tile.num_pairs for tile in part) for part in (tiles, missing))
            with (
                progress_bar(progress, total, "pair", total - left) as bar,
                contextlib.closing(solve_tiles(self.recipe, tiling, missing, executor)) as solved,
            ):
                for tile, parts in solved:
                    if files is not None:
                        files.write(tile, parts)
                    keep(tile, parts)
                    bar.update(tile.num_pairs)
            return result if self.mapped is None else self.mapped.assemble(tiling, files)

    def _planned(
        self, graphs: list[Graph], others: list[Graph] | None
    ) -> tuple[Tiling, dict[str, Any]]:
        """The tiling, and the manifest if there is a checkpoint."""
        rows = pack(graphs, self.recipe.metric, "graphs[{}]")
        columns = None if others is None else pack(others, self.recipe.metric, "others[{}]")
        if columns is None:
            require_symmetric(self.recipe.metric.rule().cost, rows.used_features())
        tiling = self.recipe.tiling(rows, columns)
        if self.checkpoint is None:
            return tiling, {}
        return tiling, describe(self.recipe, rows, columns, tiling)

    @contextlib.contextmanager
    def _tile_files(self, identity: dict[str, Any]) -> Iterator[TileFiles | None]:
        if self.checkpoint is not None:
            claim(self.checkpoint, identity)
            yield TileFiles(self.checkpoint, self.recipe, identity, kept=True)
        elif self.mapped is not None:
            with scratch_beside(self.mapped.folder / _LARGE_RESULT) as folder:
                folder.mkdir()
                yield TileFiles(folder, self.recipe, identity, kept=False)
        else:
            yield None

    def _announce(self, files: TileFiles, count: int, missing: list[Tile]) -> None:
        """Check that the disk has room for what is left to do, and log how much that is."""
        needs = {files.folder: sum(map(files.size, missing))}
        if self.mapped is not None:
            size = self.recipe.bytes_per_pair * math.prod(self.shape)
            needs[self.mapped.folder] = needs.get(self.mapped.folder, 0) + size
        require_space(needs)
        if files.kept:
            done = count - len(missing)
            _LOGGER.info("checkpoint: %s", f"{files.folder} ({done:,} of {count:,} tiles done)")
