"""How much memory a job needs, so that one that cannot fit is refused before it starts."""

import os
import re
from typing import Any

# Bytes held at once for each entry of a cost matrix, counting the level rule's temporaries.
EXACT_BYTES = 56
SINKHORN_BYTES = 128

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


def require_host(needed: int, job: str) -> None:
    """Refuse a job that needs more than the machine's whole memory, where the system tells it."""
    if hasattr(os, "sysconf"):
        installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if needed > installed:
            raise ValueError(
                f"{job} needs about {format_size(needed)} of memory, "
                f"and this machine has {format_size(installed)}"
            )
