"""Which of a file's columns, properties or keys plays which role."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence

from jaxdidm.io._options import Options
from jaxdidm.io._text import tidy

# For each role, the names that it goes by, best first and in `plain` form.
Usual = Mapping[str, Sequence[str]]


@functools.lru_cache(maxsize=1024)
def plain(heading: str) -> str:
    """Without case, spaces and punctuation: "Graph ID" and "graph_id" are one heading."""
    return re.sub(r"[\W_]+", "", tidy(heading).casefold())


def assign(headings: Sequence[str], usual: Usual, options: Options) -> dict[str, list[int]]:
    """The positions of the headings that match each role. The caller's names come first."""
    roles = {}
    for role in usual.keys() & options.columns.keys():
        matches = [_named(headings, name) for name in options.columns[role]]
        if all(matches):
            roles[role] = [position for match in matches for position in match]
    taken = {position for positions in roles.values() for position in positions}
    free = [None if at in taken else plain(heading) for at, heading in enumerate(headings)]
    for role, names in usual.items():
        best = next((name for name in names if name in free), None)
        if role not in roles and best is not None:
            roles[role] = [at for at, heading in enumerate(free) if heading == best]
    return roles


def require_distinct(headings: Sequence[str], roles: dict[str, list[int]], place: str) -> None:
    for role, positions in roles.items():
        names = [headings[position] for position in positions]
        if len(names) > (len(set(names)) if role.endswith("_attributes") else 1):
            raise ValueError(
                f"{place}: {listed(names)} could each be the {role}; rename all but one"
            )


def found(headings: Sequence[str], usual: Usual, options: Options) -> frozenset[str]:
    """The roles for which the caller's names are among the headings."""
    return frozenset(
        role
        for role, names in options.columns.items()
        if role in usual and all(_named(headings, name) for name in names)
    )


def others(headings: Sequence[str], roles: dict[str, list[int]]) -> list[str]:
    taken = {position for positions in roles.values() for position in positions}
    return [heading for at, heading in enumerate(headings) if at not in taken]


def listed(names: Iterable[str]) -> str:
    shown = [f'"{name:.40}"' for name in names]
    return ", ".join(shown[:12]) + (f" and {len(shown) - 12:,} more" if len(shown) > 12 else "")


def _named(headings: Sequence[str], name: str) -> list[int]:
    exact = [at for at, heading in enumerate(headings) if heading == tidy(name)]
    return exact or [at for at, text in enumerate(headings) if plain(text) == plain(name) != ""]
