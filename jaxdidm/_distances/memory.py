"""How much memory a job needs, so that one that cannot fit is refused before it starts."""

import contextlib
import functools
import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from jaxdidm._graph.graph import Graph

# Bytes held at once for each entry of a cost matrix, counting the level rule's temporaries.
EXACT_BYTES = 56
SINKHORN_BYTES = 128
# The same for each nonzero entry of an adjacency matrix, while its graph is checked and coloured.
COLOURING_BYTES = 120

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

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
    """The machine's memory, or its container's limit if that is less; infinite if unknown."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)


def require_host(needed: int, job: str, remedy: str = "") -> None:
    """Refuse a job that needs more than the machine's whole memory."""
    if needed > host_memory():
        raise ValueError(
            f"{job} needs about {format_size(needed)} of memory, "
            f"and this machine has {format_size(host_memory())}{remedy and '; '}{remedy}"
        )


def require_colouring(graphs: Iterable[Graph], name: str) -> None:
    """Refuse concrete graphs that have too many edges to be coloured, before any is copied."""
    weights = [graph._edge_weights for graph in graphs]
    if COLOURING_BYTES * sum(own.size for own in weights) > host_memory():
        entries = sum(int(np.count_nonzero(own)) for own in weights)
        require_host(COLOURING_BYTES * entries, f"{name}, with {entries:,} adjacency entries,")
