"""What a caller can tell the readers."""

import dataclasses
from collections.abc import Mapping, Sequence

Columns = Mapping[str, str | Sequence[str]]

ROLES = (
    "smiles",
    "name",
    "label",
    "graph",
    "source",
    "target",
    "weight",
    "source_label",
    "target_label",
    "node_label",
    "node_attributes",
    "edge_label",
    "edge_attributes",
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    columns: dict[str, list[str]]  # for a role, the names that it has in the user's files
    edge_features: bool
    skip_invalid: bool


def checked_options(columns: Columns | None, edge_features: bool, skip_invalid: bool) -> Options:
    for name, flag in (("edge_features", edge_features), ("skip_invalid", skip_invalid)):
        if flag not in (True, False):
            raise ValueError(f"{name} must be True or False; got {flag!r}")
    if not isinstance(columns, Mapping | None):
        raise ValueError(f'columns must be a mapping such as {{"label": "pIC50"}}; got {columns!r}')
    named = {}
    for role, given in (columns or {}).items():
        if role not in ROLES:
            raise ValueError(f"a column's role must be one of {', '.join(ROLES)}; got {role!r}")
        names = list(given) if isinstance(given, list | tuple) else [given]
        if not names or not all(isinstance(name, str) and name.strip() for name in names):
            raise ValueError(f"the {role} column needs a name; got {given!r}")
        if len(names) > 1 and not role.endswith("_attributes"):
            raise ValueError(f"only one column can be the {role}; got {given!r}")
        named[role] = [str(name) for name in names]
    return Options(columns=named, edge_features=edge_features, skip_invalid=skip_invalid)
