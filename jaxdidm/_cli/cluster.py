"""The connection behind `--scheduler`."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

from jaxdidm._cli.messages import counted
from jaxdidm._optional import require

_CONNECT_SECONDS = 10


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A Dask client, or None without an address."""
    if address is None:
        yield None
        return
    if not address.strip():
        raise ValueError("--scheduler needs an address such as tcp://HOST:8786")
    distributed = require("distributed", "--scheduler")
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL)  # it logs a traceback for each failure that it also raises
    try:
        try:
            client = distributed.Client(
                address.strip(), timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise ValueError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        try:
            yield client
        except distributed.KilledWorker:
            raise ValueError(
                "several Dask workers died on one tile; lower --memory, or give them more"
            ) from None
        finally:
            with contextlib.suppress(TimeoutError):  # a scheduler that is gone cannot answer
                client.close(timeout=1)
    finally:
        logger.setLevel(level)


def describe(client: Any) -> str | None:
    if client is None:
        return None
    workers = len(client.nthreads())
    waiting = "" if workers else "; waiting for one"
    return f"Dask at {client.scheduler.address} ({counted(workers, 'worker')}{waiting})"
