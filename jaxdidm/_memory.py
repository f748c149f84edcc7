"""The machine's memory, so that a job that cannot fit is refused before it starts."""

import contextlib
import functools
import math
import os
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def format_size(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:,.1f} TiB"


@functools.cache
def host_memory() -> float:
    """The machine's memory, or its container's limit if that is less; infinite if unknown."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)


def fits_host(needed: int) -> bool:
    return needed <= host_memory()


def require_host(needed: int, job: str, remedy: str = "") -> None:
    """Refuse a job that needs more than the machine's whole memory."""
    if not fits_host(needed):
        raise ValueError(
            f"{job} needs about {format_size(needed)} of memory, "
            f"and this machine has {format_size(host_memory())}{remedy and '; '}{remedy}"
        )
