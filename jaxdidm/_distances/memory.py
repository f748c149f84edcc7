"""How much memory a job needs, so that one that cannot fit is refused before it starts."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxdidm._graph.graph import Graph
from jaxdidm._memory import fits_host as fits_host
from jaxdidm._memory import format_size as format_size
from jaxdidm._memory import require_host as require_host

# Bytes held at once for each entry of a cost matrix, counting the level rule's temporaries.
EXACT_BYTES = 56
SINKHORN_BYTES = 128
# The same for each nonzero entry of an adjacency matrix, while its graph is checked and coloured.
COLOURING_BYTES = 120

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def parse_size(size: Any, name: str) -> int:
    """Bytes, from a number or from text such as "2GiB" or "500 MB"."""
    match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d+)?)\s*([kmgt]i?|)b?", str(size).strip().lower())
    if match is None or not 0 < float(match[1]) < 1e30:
        raise ValueError(f'{name} must be a number of bytes or a size such as "2GiB"; got {size!r}')
    return int(float(match[1]) * _UNITS[match[2]])


def require_colouring(graphs: Iterable[Graph], name: str) -> None:
    """Refuse concrete graphs that have too many edges to be coloured, before any is copied."""
    weights = [graph._edge_weights for graph in graphs]
    if not fits_host(COLOURING_BYTES * sum(own.size for own in weights)):
        entries = sum(int(np.count_nonzero(own)) for own in weights)
        require_host(COLOURING_BYTES * entries, f"{name}, with {entries:,} adjacency entries,")
