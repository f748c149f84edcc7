"""The thread pool, for kernels that release the GIL. The caller's thread stays free for Ctrl-C."""

import collections
import contextlib
import dataclasses
import os
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_THREAD_NAME = "jaxdidm-task"


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclasses.dataclass(frozen=True)
class Workers:
    """Some threads. An error or Ctrl-C stops them all at their next `check`."""

    threads: int
    stopped: threading.Event = dataclasses.field(default_factory=threading.Event)

    def check(self) -> None:
        if self.stopped.is_set():
            raise CancelledError

    def alone(self) -> "Workers":
        """One thread, for use inside a task; it stops when these do."""
        return Workers(1, self.stopped)

    def shared_out(self, tasks: int, affordable: int) -> tuple["Workers", "Workers"]:
        """Threads to run tasks on, and threads for each task, if `affordable` tasks fit in memory.

        A task to each thread leaves no step serial, but needs many tasks to end together.
        """
        most = max(1, min(self.threads, affordable, tasks // 4))
        outer = max(count for count in range(1, most + 1) if self.threads % count == 0)
        return Workers(outer, self.stopped), Workers(self.threads // outer, self.stopped)

    def run(self, work: Callable[[Task], None], tasks: Sequence[Task]) -> None:
        """Tasks too short for a future each."""
        waiting, threads = iter(tasks), min(self.threads, len(tasks))

        def drain(_: int) -> None:
            for task in waiting:
                self.check()
                work(task)

        if threads <= 1:
            return drain(0)
        collections.deque(self.each(drain, range(threads)), maxlen=0)

    def each(
        self, work: Callable[[Task], Result], tasks: Iterable[Task]
    ) -> Generator[tuple[Task, Result], None, None]:
        """Each task with its result, as they finish. Close the generator to stop the rest.

        Neither a compilation nor one large transport problem can be interrupted, so closing does
        not wait for them.
        """
        # A pool for each call costs little, and leaves no thread behind to break a fork.
        pool = ThreadPoolExecutor(self.threads, _THREAD_NAME)
        errors: list[Exception] = []

        def run(task: Task) -> Result:
            try:
                return work(task)
            except Exception as error:
                errors.append(error)
                raise

        try:
            waiting = collections.deque(tasks)
            yield from completions(lambda task: pool.submit(run, task), waiting, 2 * self.threads)
        except CancelledError as stop:  # a task that failed has stopped the others
            pool.shutdown()
            raise next((e for e in errors if not isinstance(e, CancelledError)), stop) from None
        except BaseException:
            self.stopped.set()
            raise
        finally:
            pool.shutdown(wait=not self.stopped.is_set())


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
