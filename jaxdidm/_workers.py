"""Threads for kernels that release the GIL."""

import dataclasses
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclasses.dataclass(frozen=True)
class Workers:
    """Runs short jobs on some threads. An error or Ctrl-C stops them all at the next job."""

    threads: int
    stopped: threading.Event = dataclasses.field(default_factory=threading.Event)

    def alone(self) -> "Workers":
        """One thread, for use inside a job; it stops when these do."""
        return Workers(1, self.stopped)

    def run(self, work: Callable[[Job], None], jobs: Sequence[Job]) -> None:
        waiting = iter(range(len(jobs)))
        errors: list[BaseException] = []

        def drain() -> None:
            try:
                for index in waiting:
                    if self.stopped.is_set():
                        raise CancelledError
                    work(jobs[index])
            except BaseException as error:
                errors.append(error)
                self.stopped.set()

        helpers = min(self.threads, len(jobs)) - 1
        if helpers <= 0:
            drain()
        else:
            # A pool for each call costs little, and leaves no thread behind to break a fork.
            with ThreadPoolExecutor(helpers) as pool:
                running = [pool.submit(drain) for _ in range(helpers)]
                drain()
                try:
                    for helper in running:
                        helper.result()
                except KeyboardInterrupt:
                    self.stopped.set()
                    raise
        if errors:
            raise errors[0]
