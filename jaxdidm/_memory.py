"""The memory model: what a job needs and what the machine has, so that a refusal comes first."""

import contextlib
import functools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Bytes held at once for each entry of a cost matrix, counting the level rule's temporaries. Tiles
# are cut by these two, so a change to either needs a new checkpoint format.
TABLE_BYTES = {"exact": 56, "sinkhorn": 128}
# For each entry of a dense adjacency matrix: its float64 copies and the checks' masks.
DENSE_BYTES = 20
# For each nonzero entry, while its graph is checked, packed and coloured.
EDGE_BYTES = 120
# For each pair that a search finds: two indices, a distance, and their copies when joined.
MATCH_BYTES = 40

_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def parse_size(size: Any, name: str) -> int:
    """Bytes, from a number or from text such as "2GiB" or "500 MB"."""
    match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d+)?)\s*([kmgt]i?|)b?", str(size).strip().lower())
    if match is None or not 0 < float(match[1]) < 1e30:
        raise ValueError(f'{name} must be a number of bytes or a size such as "2GiB"; got {size!r}')
    return int(float(match[1]) * _UNITS[match[2]])


def format_size(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:,.1f} TiB"


@functools.cache
def host_memory() -> float:
    """The machine's memory, or a cgroup's limit if that is less; infinite if unknown."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _limit_files():
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(path.read_text()))
    return min(limits)


def _limit_files() -> Iterator[Path]:
    """Of the process's cgroup and all above it. psutil reads none, and Dask only the root's."""
    groups = {"": "/", "memory": "/"}  # by controller: version 2 has none
    with contextlib.suppress(OSError, ValueError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            groups.update(dict.fromkeys(controllers.split(","), path))
    for controller, name in (("", "memory.max"), ("memory", "memory.limit_in_bytes")):
        own = Path(groups[controller].lstrip("/"))
        yield from (_CGROUP_ROOT / controller / group / name for group in (own, *own.parents))


def fits_host(needed: int) -> bool:
    return needed <= host_memory()


def require_host(needed: int, job: str, remedy: str = "") -> None:
    """Refuse a job that needs more than the machine's whole memory."""
    if not fits_host(needed):
        raise ValueError(
            f"{job} needs about {format_size(needed)} of memory, "
            f"and this machine has {format_size(host_memory())}{remedy and '; '}{remedy}"
        )
