"""A file's graphs as histograms. Molecules are parsed and coloured in pieces, on processes."""

import collections
import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Generator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import Any, NamedTuple

from jaxdidm._collections.inputs import progress_bar
from jaxdidm._collections.origin import Origin
from jaxdidm._colours.colouring import colour, pack
from jaxdidm._colours.histograms import Histograms
from jaxdidm._metrics.base import Metric
from jaxdidm._threads import completions
from jaxdidm.io import _features, _formats, _read
from jaxdidm.io._molecules import Unparsed
from jaxdidm.io._options import Options
from jaxdidm.io._raw import RawSet

# A second or two of work, against which a piece's own copy of the common colours is small.
_MOLECULES_PER_PIECE = 8_000
# A process takes as long to start as a piece takes to read.
_LEAST_PIECES_PER_PROCESS = 2


class Piece(NamedTuple):
    graphs: Histograms | None
    names: list[str]
    origin: Origin | None
    unused: tuple[str, ...]
    skipped: tuple[str, ...]
    feature_names: tuple[str, ...] = ()


def read(path: str, metric: Metric, processes: int, **how: Any) -> list[Piece]:
    """In the file's order. `how` holds the arguments of `io.read`."""
    options = _read.reading(**how)
    found = _formats.read_path(path, options)
    _read.require_columns([found], options)
    total = len(found.entries) if isinstance(found, Unparsed) else len(found.graphs)
    step = _MOLECULES_PER_PIECE if isinstance(found, Unparsed) else total
    parts: list[RawSet | Unparsed] = [found]
    if isinstance(found, Unparsed) and total > step:
        parts = [found.piece(start, start + step) for start in range(0, total, step)]
    processes = min(processes, len(parts) // _LEAST_PIECES_PER_PROCESS)
    done: dict[int, Piece] = {}
    with (
        progress_bar(None, total, "graph") as bar,
        contextlib.closing(_each(parts, processes, how["features"], options, metric)) as finished,
    ):
        for at, done[at] in finished:
            bar.update(min(step, total - at * step))
    pieces = [done[at] for at in range(len(parts))]
    skipped = tuple(fault for piece in pieces for fault in piece.skipped)
    count = sum(len(piece.names) for piece in pieces)
    _features.require_graphs(found.source, count, skipped, isinstance(found, Unparsed))
    return pieces


def _each(parts: list[Any], processes: int, *job: Any) -> Generator[tuple[int, Piece], None, None]:
    if processes < 2:
        yield from ((at, _coloured(part, *job)) for at, part in enumerate(parts))
        return
    # JAX's threads do not survive a fork.
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _follow_parent)
    waiting = collections.deque(range(len(parts)))
    try:
        yield from completions(
            lambda at: pool.submit(_coloured, parts[at], *job), waiting, 2 * processes
        )
    except BrokenProcessPool:
        raise OSError("a reading process was killed; if memory is short, lower --threads") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """The parent reports Ctrl-C, and if it is killed, nobody is left to end this process."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["JAX_PLATFORMS"] = "cpu"  # or each would claim most of a GPU's memory

    def watch(parent: Any) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, args=[multiprocessing.parent_process()], daemon=True).start()


def _coloured(part: RawSet | Unparsed, features: str, options: Options, metric: Metric) -> Piece:
    raw = _formats.parsed(part, options)
    if not raw.graphs:
        return Piece(None, [], None, raw.unused, raw.skipped)
    data = _features.encode([raw], features, options)[0]
    graphs = Histograms.of(colour(pack(data.graphs, metric, "graphs[{}]"), metric))
    return Piece(graphs, data.names, Origin.of(data), data.unused, data.skipped, data.feature_names)
