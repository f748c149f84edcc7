"""Running a long job's tasks on threads, while the caller's thread stays free for Ctrl-C."""

import itertools
import queue
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from jaxdidm._workers import Workers

Task = TypeVar("Task")
Result = TypeVar("Result")

THREAD_NAME = "jaxdidm-task"


def shared_out(workers: Workers, tasks: int, affordable: int) -> tuple[Workers, Workers]:
    """Threads to run tasks on, and threads for each task, if `affordable` tasks fit in memory.

    A task to each thread leaves no step serial, but needs many tasks to end together.
    """
    outer = max(1, min(workers.threads, affordable, tasks // 4))
    return Workers(outer, workers.stopped), Workers(workers.threads // outer, workers.stopped)


def on_threads(
    work: Callable[[Task], Result], tasks: Iterable[Task], workers: Workers
) -> Generator[tuple[Task, Result], None, None]:
    """Each task with its result, as they finish. Close the generator to stop the rest.

    Neither a compilation nor one large transport problem can be interrupted, so closing does not
    wait for them: their threads end at the next check of `workers.stopped`.
    """
    pool = ThreadPoolExecutor(workers.threads, THREAD_NAME)
    finished: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()
    running: dict[Future[Result], Task] = {}
    waiting = iter(tasks)
    try:
        while True:
            for task in itertools.islice(waiting, 2 * workers.threads - len(running)):
                future = pool.submit(work, task)
                running[future] = task
                future.add_done_callback(finished.put)
            if not running:
                return
            future = next_item(finished)
            yield running.pop(future), future.result()
    except BaseException:
        workers.stopped.set()
        raise
    finally:
        pool.shutdown(wait=not workers.stopped.is_set(), cancel_futures=True)


def next_item(items: queue.SimpleQueue[Result]) -> Result:
    """Wait in short spells: a signal that reaches another thread does not end a wait."""
    while True:
        try:
            return items.get(timeout=0.1)
        except queue.Empty:
            pass
