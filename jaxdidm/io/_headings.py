"""Which of a file's columns, properties or keys plays which role."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence

from jaxdidm.io._cells import tidy
from jaxdidm.io._options import SEVERAL, Column, Options

# For each role, the names that it goes by, best first and in `plain` form.
Usual = Mapping[str, Sequence[str]]
Roles = dict[str, list[int]]


@functools.lru_cache(maxsize=1024)
def plain(heading: str) -> str:
    """Without case, spaces and punctuation: "Graph ID" and "graph_id" are one heading."""
    return re.sub(r"[\W_]+", "", tidy(heading).casefold())


def chosen(headings: Sequence[str], usual: Usual, options: Options, *, table: bool) -> Roles:
    """The caller's columns that are among the headings. Only in a table do positions count."""
    roles = {}
    for role in usual.keys() & options.columns.keys():
        matches = [_named(headings, name, table) for name in options.columns[role]]
        if matches and all(matches):
            roles[role] = [position for match in matches for position in match]
    return roles


def assign(headings: Sequence[str], usual: Usual, options: Options, *, table: bool) -> Roles:
    """The positions of the headings that match each role. The caller's come first."""
    roles = chosen(headings, usual, options, table=table)
    taken = {position for positions in roles.values() for position in positions}
    free = [None if at in taken else plain(heading) for at, heading in enumerate(headings)]
    for role, names in usual.items():
        best = next((name for name in names if name in free), None)
        if role not in roles and best is not None and options.columns.get(role) != []:
            roles[role] = [at for at, heading in enumerate(free) if heading == best]
    return roles


def require_distinct(headings: Sequence[str], roles: Roles, options: Options, place: str) -> None:
    for role, positions in roles.items():
        if len(positions) > (len(options.columns.get(role, "1")) if role in SEVERAL else 1):
            raise ValueError(
                f"{place}: {listed(headings[at] for at in positions)} could each be the {role}; "
                "rename all but one, or give its position (columns=, or --column)"
            )


def others(headings: Sequence[str], roles: Roles) -> list[str]:
    taken = {position for positions in roles.values() for position in positions}
    return [heading for at, heading in enumerate(headings) if at not in taken]


def listed(names: Iterable[Column]) -> str:
    shown = [f'"{name:.40}"' if isinstance(name, str) else f"position {name}" for name in names]
    return ", ".join(shown[:12]) + (f" and {len(shown) - 12:,} more" if len(shown) > 12 else "")


def _named(headings: Sequence[str], name: Column, table: bool) -> list[int]:
    if isinstance(name, str):
        exact = [at for at, heading in enumerate(headings) if heading == tidy(name)]
        close = exact or [at for at, x in enumerate(headings) if plain(x) == plain(name) != ""]
        if close or not name.isdecimal():  # the command line gives positions as text
            return close
    return [int(name)] if table and int(name) < len(headings) else []
