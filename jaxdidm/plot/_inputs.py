"""Checks on what is to be drawn."""

from typing import Any


def one_for_each(items: Any, count: int, name: str) -> list[Any] | None:
    if items is None:
        return None
    listed = items.tolist() if hasattr(items, "tolist") else list(items)
    if len(listed) != count:
        raise ValueError(f"the matrix has {count:,} graphs but there are {len(listed):,} {name}")
    return listed
