"""The matrix of distances within one collection, or between two."""

import threading
import warnings
from collections.abc import Iterable

import numpy as np

from jaxdidm._arrays import is_traced, working_dtype
from jaxdidm._collections.matrix import DistanceMatrix
from jaxdidm._collections.sinkhorn_tiles import SinkhornTiles, is_dense
from jaxdidm._collections.tiles import Tile, plan_tiles
from jaxdidm._distances import memory
from jaxdidm._distances.colours import colour, prepared
from jaxdidm._distances.host import ExactColours
from jaxdidm._distances.metrics.base import Metric
from jaxdidm._distances.solve import DEFAULT_METRIC, chosen_solver, solver_name
from jaxdidm._distances.traced import Solver
from jaxdidm._graph.graph import Graph
from jaxdidm._graph.padding import as_list, require_same_columns
from jaxdidm._transport.exact import Exact
from jaxdidm._workers import Workers


def pairwise(
    graphs: Iterable[Graph] | Graph,
    others: Iterable[Graph] | Graph | None = None,
    *,
    metric: Metric = DEFAULT_METRIC,
    solver: Solver | None = None,
    memory_budget: int | str = "1GiB",
    progress: bool | None = None,
) -> DistanceMatrix:
    """The distance from each of `graphs` to each of `others`, or to each other.

    It runs on the host, outside jit. With `Exact` it computes in float64 whatever JAX's setting.
    Without `others` the result is exactly symmetric, with a zero diagonal. It warns once, with a
    count, if pairs did not converge.

    Args:
        graphs, others: lists or stacks of graphs.
        metric: which distance.
        solver: None means `Exact()` on a CPU, and `Sinkhorn()` on a GPU or TPU.
        memory_budget: working memory, in bytes or as text such as `"500MB"`. The graphs and the
            result come on top of it.
        progress: whether to show a bar on standard error. None means on a terminal only.

    Example:
        >>> import jaxdidm as jd
        >>> graphs = [jd.Graph.from_edges([(0, 1)]), jd.Graph.from_edges([], num_nodes=2)]
        >>> jd.pairwise(graphs, solver=jd.Exact()).value
        array([[0., 1.],
               [1., 0.]])
    """
    solver = chosen_solver(metric, solver)
    budget = memory.parse_size(memory_budget, "memory_budget")
    rows = _prepared(graphs, metric, "graphs")
    columns = None if others is None else _prepared(others, metric, "others")
    if is_traced(metric, solver):
        raise ValueError(_NOT_TRACEABLE)
    if rows and columns:
        require_same_columns(rows[0], columns[0], "graphs[0]", "others[0]")
    metric, solver = metric._validated(), solver._validated()

    result = _empty_matrix(len(rows), len(rows if columns is None else columns), solver)
    if result.value.size:
        _fill(result, rows, columns, metric, solver, budget, progress)
    failed = int(np.count_nonzero(~result.converged)) // (1 + (others is None))
    if failed:
        warnings.warn(
            f"{failed:,} pair{'s' * (failed != 1)} did not converge. The bounds still hold; "
            "raise Sinkhorn's max_steps or rtol, or use Exact().",
            RuntimeWarning,
            stacklevel=2,
        )
    return result


_NOT_TRACEABLE = "pairwise runs on the host; under jit, vmap or grad, vmap distance over a stack"


def _prepared(graphs: Iterable[Graph] | Graph, metric: Metric, name: str) -> list[Graph]:
    graphs = as_list(graphs, name, same_columns=metric._reads_features)
    if is_traced(graphs):
        raise ValueError(_NOT_TRACEABLE)
    return [prepared(graph, metric, f"{name}[{index}]") for index, graph in enumerate(graphs)]


def _empty_matrix(height: int, width: int, solver: Solver) -> DistanceMatrix:
    shape, is_exact = (height, width), isinstance(solver, Exact)
    entry_bytes = 1 + (8 if is_exact else 3 * working_dtype().itemsize)
    memory.require_host(entry_bytes * height * width, f"a {height:,} x {width:,} matrix")
    if is_exact:
        value = np.zeros(shape)
        lower = upper = np.broadcast_to(value, shape)
    else:
        value, lower, upper = (np.zeros(shape, working_dtype()) for _ in range(3))
    return DistanceMatrix(
        value=value,
        lower=lower,
        upper=upper,
        converged=np.ones(shape, bool),
        solver=solver_name(solver),
    )


def _fill(
    result: DistanceMatrix,
    rows: list[Graph],
    columns: list[Graph] | None,
    metric: Metric,
    solver: Solver,
    budget: int,
    progress: bool | None,
) -> None:
    from tqdm import tqdm

    colourings = colour(rows, metric), None if columns is None else colour(columns, metric)
    if isinstance(solver, Exact):
        workers = solver._workers()
        tiles = plan_tiles(*colourings, budget, memory.EXACT_BYTES, workers.threads)
        largest = memory.EXACT_BYTES * max((tile.entries for tile in tiles), default=0)
        # A tile to each thread leaves no step serial, if there are tiles and memory enough.
        by_tile = len(tiles) >= 4 * workers.threads and largest * workers.threads <= budget
        outer, inner = (workers, workers.alone()) if by_tile else (workers.alone(), workers)

        def solve_tile(tile: Tile) -> dict[str, np.ndarray]:
            transport = ExactColours(metric, tile.rows.colouring, tile.columns.colouring, inner)
            return {"value": transport.run()[0]}

    else:
        # Half of the budget goes to the tables, and half to the batches on the device.
        tiles = plan_tiles(*colourings, budget, 2 * memory.SINKHORN_BYTES, 1, is_dense)
        outer = Workers(1)
        solve_tile = SinkhornTiles(metric, solver, rows, columns or rows, budget // 2).solve

    total, lock = sum(tile.num_pairs for tile in tiles), threading.Lock()
    hidden = None if progress is None else not progress
    with tqdm(total=total, unit="pair", unit_scale=True, leave=False, disable=hidden) as bar:

        def finish(tile: Tile) -> None:
            for name, part in solve_tile(tile).items():
                matrix = getattr(result, name)
                matrix[np.ix_(tile.rows.indices, tile.columns.indices)] = part
                if columns is None:
                    matrix[np.ix_(tile.columns.indices, tile.rows.indices)] = part.T
            with lock:
                bar.update(tile.num_pairs)

        outer.run(finish, tiles)
