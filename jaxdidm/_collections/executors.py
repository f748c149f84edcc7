"""Where tiles are solved: on this machine's threads or devices, on Dask, or on any executor."""

import collections
import concurrent.futures
import contextlib
import os
import pickle
import platform
import queue
import sys
import uuid
import warnings
from collections.abc import Generator
from typing import Any

import jax

from jaxdidm._collections.tiles import Block, Parts, Recipe, Tile, Tiling
from jaxdidm._memory import TABLE_BYTES
from jaxdidm._solvers.exact.solver import Exact
from jaxdidm._threads import Workers, available_cores, completions

Solved = Generator[tuple[Tile, Parts], None, None]

# Enough tasks in flight for any one machine, and few enough to cancel at once.
_WINDOW = 256


def require_executor(executor: Any) -> None:
    if not (executor is None or isinstance(executor, concurrent.futures.Executor)):
        if not _is_dask_client(executor):
            raise TypeError(
                "executor must be a dask.distributed.Client or a concurrent.futures.Executor; "
                f"got {executor!r}"
            )
        if executor.asynchronous:
            raise ValueError("executor must be a Dask client that is not asynchronous")


def solve_tiles(recipe: Recipe, tiling: Tiling, tiles: list[Tile], executor: Any) -> Solved:
    """Each tile with its result, as they finish. Close the generator to stop the rest."""
    if executor is None:
        return (_on_cores if isinstance(recipe.solver, Exact) else _on_devices)(recipe, tiles)
    if _is_dask_client(executor):
        return _on_dask(recipe, tiles, executor)
    return _on_executor(recipe, tiling, tiles, executor)


def _on_cores(recipe: Recipe, tiles: list[Tile]) -> Solved:
    assert isinstance(recipe.solver, Exact)
    largest = TABLE_BYTES["exact"] * max((tile.entries for tile in tiles), default=1)
    outer, inner = recipe.solver._workers().shared_out(len(tiles), recipe.budget // largest)
    return outer.each(lambda tile: recipe.solve(tile, inner), tiles)


def local_devices() -> list[Any]:
    """All of them, unless the caller has chosen one with `jax.default_device`."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined, unused-ignore]
    return jax.local_devices() if chosen is None else [chosen]


def _on_devices(recipe: Recipe, tiles: list[Tile]) -> Solved:
    idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for device in local_devices():
        idle.put(device)
    workers = Workers(idle.qsize())
    # XLA runs these small programs on one core each.
    threads = available_cores() // workers.threads if jax.default_backend() == "cpu" else 1

    def solve(tile: Tile) -> Parts:
        device = idle.get()
        try:
            with jax.default_device(device):
                return recipe.solve(tile, Workers(max(1, threads), workers.stopped))
        finally:
            idle.put(device)

    return workers.each(solve, tiles)


def _solve_blocks(recipe: Recipe, rows: Block, columns: Block | None) -> Parts:
    """One task. Its executor decides how many run at once, so it takes one thread unless told."""
    threads = recipe.solver.threads if isinstance(recipe.solver, Exact) else None
    return recipe.solve(Tile(rows, rows if columns is None else columns), Workers(threads or 1))


def _is_dask_client(executor: Any) -> bool:
    return isinstance(executor, getattr(sys.modules.get("distributed"), "Client", ()))


def _on_dask(recipe: Recipe, tiles: list[Tile], client: Any) -> Solved:
    """Each block is sent once, as a task: scattered data would be lost with its worker."""
    from distributed.protocol.pickle import dumps

    sent: dict[int, Any] = {}

    def once(part: Recipe | Block) -> Any:
        if id(part) not in sent:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                sent[id(part)] = client.submit(pickle.loads, dumps(part), pure=False)
        return sent[id(part)]

    def submit(tile: Tile) -> Any:
        columns = None if tile.rows is tile.columns else once(tile.columns)
        return client.submit(_solve_blocks, once(recipe), once(tile.rows), columns, pure=False)

    window = max(_WINDOW, 4 * sum(client.nthreads().values()))
    try:
        yield from completions(submit, collections.deque(tiles), window)
    except concurrent.futures.CancelledError as error:
        raise ConnectionError(f"the Dask cluster dropped the job: {error}") from None
    finally:
        for future in sent.values():
            future.release()


# In a worker of a plain executor: the last job that it was sent.
_held: dict[str, tuple[Recipe, Tiling]] = {}


def _on_executor(recipe: Recipe, tiling: Tiling, tiles: list[Tile], executor: Any) -> Solved:
    """An executor cannot address its workers, so one that lacks the job says so and is sent it."""
    name, waiting = uuid.uuid4().hex, collections.deque(tiles)
    lacking: set[str] = set()
    carriers: set[int] = set()  # the tiles that go with a copy of the job: one for each lack

    def submit(tile: Tile) -> Any:
        job = (recipe, tiling) if id(tile) in carriers else None
        return executor.submit(_solve_held, name, job, tile.rows.number, tile.columns.number)

    try:
        with contextlib.closing(completions(submit, waiting, _WINDOW)) as results:
            for tile, (worker, parts) in results:
                carriers.discard(id(tile))
                if parts is not None:
                    lacking.discard(worker)
                    yield tile, parts
                    continue
                waiting.appendleft(tile)
                lacking.add(worker)
                if len(carriers) < len(lacking):
                    carriers.add(id(tile))
    finally:
        _held.pop(name, None)  # an executor of threads shares this process


def _solve_held(
    name: str, job: tuple[Recipe, Tiling] | None, row: int, column: int
) -> tuple[str, Parts | None]:
    """The worker's name, and the tile's result if it has the job."""
    worker = f"{platform.node()}:{os.getpid()}"
    if job is not None:
        _held.clear()
        _held[name] = job
    job = job or _held.get(name)
    if job is None:
        return worker, None
    recipe, tiling = job
    rows, columns = tiling.rows[row], (tiling.columns or tiling.rows)[column]
    return worker, _solve_blocks(recipe, rows, None if rows is columns else columns)
