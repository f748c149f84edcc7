"""Running a long job's tasks elsewhere, while the caller's thread stays free for Ctrl-C."""

import collections
import contextlib
import queue
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, TypeVar

from jaxdidm._workers import Workers

Task = TypeVar("Task")
Result = TypeVar("Result")

_THREAD_NAME = "jaxdidm-task"


def shared_out(workers: Workers, tasks: int, affordable: int) -> tuple[Workers, Workers]:
    """Threads to run tasks on, and threads for each task, if `affordable` tasks fit in memory.

    A task to each thread leaves no step serial, but needs many tasks to end together.
    """
    most = max(1, min(workers.threads, affordable, tasks // 4))
    outer = max(count for count in range(1, most + 1) if workers.threads % count == 0)
    return Workers(outer, workers.stopped), Workers(workers.threads // outer, workers.stopped)


def on_threads(
    work: Callable[[Task], Result], tasks: Iterable[Task], workers: Workers
) -> Generator[tuple[Task, Result], None, None]:
    """Each task with its result, as they finish. Close the generator to stop the rest.

    Neither a compilation nor one large transport problem can be interrupted, so closing does not
    wait for them: their threads end at the next check of `workers.stopped`.
    """
    pool = ThreadPoolExecutor(workers.threads, _THREAD_NAME)
    errors: list[Exception] = []

    def run(task: Task) -> Result:
        try:
            return work(task)
        except Exception as error:
            errors.append(error)
            raise

    try:
        waiting = collections.deque(tasks)
        yield from completions(lambda task: pool.submit(run, task), waiting, 2 * workers.threads)
    except CancelledError as stop:  # a task that failed has stopped the others
        pool.shutdown()
        raise next((e for e in errors if not isinstance(e, CancelledError)), stop) from None
    except BaseException:
        workers.stopped.set()
        raise
    finally:
        pool.shutdown(wait=not workers.stopped.is_set())


def any_still_running() -> bool:
    """Whether a stopped job has left a thread that Python would wait for at exit."""
    return any(thread.name.startswith(_THREAD_NAME) for thread in threading.enumerate())


def completions(
    submit: Callable[[Task], Any], waiting: collections.deque[Task], window: int
) -> Generator[tuple[Task, Any], None, None]:
    """Each task with the result of its future, `window` at a time. `waiting` may grow meanwhile."""
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    running: dict[Any, Task] = {}
    try:
        while waiting or running:
            if waiting and len(running) < window:
                future = submit(waiting[0])
                running[future] = waiting.popleft()
                future.add_done_callback(finished.put)
                continue
            future = None
            # In short spells, since a signal that reaches another thread does not end a wait.
            with contextlib.suppress(queue.Empty):
                future = finished.get(timeout=0.1)
            if future is not None:
                yield running.pop(future), future.result()
    finally:
        for future in running:
            future.cancel()
