"""The progress bar of long jobs."""

from typing import Any


def progress_bar(progress: bool | None, total: int, unit: str, done: int = 0) -> Any:
    """A bar on standard error; None means on a terminal only."""
    from tqdm import tqdm

    hidden = None if progress is None else not progress
    return tqdm(total=total, initial=done, unit=unit, unit_scale=True, leave=False, disable=hidden)
