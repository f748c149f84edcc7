"""What a caller can tell the readers."""

import dataclasses
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

Column = str | int
Columns = Mapping[str, Column | Sequence[Column] | None]

ROLES = (
    *("smiles", "name", "label", "graph", "source", "target", "weight"),
    *("source_label", "target_label", "node_label", "node_attributes"),
    *("edge_label", "edge_attributes"),
)
SEVERAL = ("label", "node_label", "node_attributes", "edge_attributes")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    columns: dict[str, list[Column]]  # empty for a role that no column has
    edge_features: bool
    skip_invalid: bool
    chemistry: bool = False
    format: str | None = None
    directed: bool | None = None

    def position(self, role: str) -> int | None:
        """That of the role's column, if the caller gave one and no name."""
        given = str(next(iter(self.columns.get(role, [])), ""))
        return int(given) if given.isdecimal() else None


def checked_options(columns: Columns | None, **others: Any) -> Options:
    for name in ("edge_features", "skip_invalid", "directed"):
        flag = others.get(name)
        if flag not in (True, False) and not (name == "directed" and flag is None):
            raise ValueError(f"{name} must be True or False; got {flag!r}")
    if not isinstance(columns, Mapping | None):
        raise ValueError(f'columns must be a mapping such as {{"label": "pIC50"}}; got {columns!r}')
    named: dict[str, list[Column]] = {}
    for role, given in (columns or {}).items():
        if role not in ROLES:
            raise ValueError(f"a column's role must be one of {', '.join(ROLES)}; got {role!r}")
        names: list[Any] = list(given) if isinstance(given, list | tuple | range) else [given]
        if given is None and role not in ("smiles", "source", "target"):
            names = []
        elif not names or not all(map(_is_column, names)):
            raise ValueError(f"the {role} column needs a name or a position from 0; got {given!r}")
        if len(names) > 1 and role not in SEVERAL:
            raise ValueError(f"only one column can be the {role}; got {given!r}")
        named[role] = [str(name) if isinstance(name, str) else int(name) for name in names]
    return Options(columns=named, **others)


def option(keyword: str, flag: str) -> str:
    """How a message names an option, for Python and for the command line."""
    return f"({keyword}, or {flag})"


def column_option(role: str, value: object = "NAME") -> str:
    return option(f'columns={{"{role}": {value}}}', f"--column {role}={value}")


def _is_column(name: Any) -> bool:
    if isinstance(name, Integral) and not isinstance(name, bool):
        return int(name) >= 0
    return isinstance(name, str) and bool(name.strip())
