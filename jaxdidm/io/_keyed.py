"""networkx graphs from a file as raw graphs: which key means what, and whether its values do."""

import collections
import json
import sys
import warnings
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from jaxdidm.io import _headings
from jaxdidm.io._cells import is_number, tidy
from jaxdidm.io._files import File
from jaxdidm.io._options import Options
from jaxdidm.io._raw import Incomplete, RawGraph, RawSet, refuse_or_skip

_USUAL: dict[str, _headings.Usual] = {
    "graph": {"name": ("name",), "label": ("label", "class")},
    "node": {
        "node_label": ("label",),
        "node_attributes": ("attributes",),
        "node_weight": ("nodeweight",),
    },
    "edge": {
        "weight": ("weight",),
        "edge_label": ("label", "edgelabel"),
        "edge_attributes": ("attributes",),
        "key": ("key",),
    },
}
_Values = dict[str, list[Any]]  # for a role, each node's or edge's value, or None


class Keyed:
    """Collects a file's graphs, and the keys that no distance will see."""

    def __init__(self, file: File, options: Options, *, labels_name_nodes: bool = False) -> None:
        self._source, self._options, self._labels_name_nodes = (
            file.place,
            options,
            labels_name_nodes,
        )
        self._graphs: list[RawGraph] = []
        self._skipped: list[str] = []
        self._found: set[str] = set()
        self._roles: dict[tuple[str, ...], dict[str, list[str]]] = {}
        self.unused: set[str] = set()

    def add(
        self,
        graph: Any,
        place: str,
        name: str | None,
        listed: list[Any] | None = None,
        parallel: bool = True,
    ) -> None:
        """`listed` has the ids that the file declares. Repeated edges add up if `parallel`."""
        if not len(graph):
            fault = f"{place}: a graph needs at least one node"
            self._skipped.append(refuse_or_skip(fault, "graphs", self._options))
            return
        name = name or str(len(self._graphs) + len(self._skipped)) if self._skipped else name
        try:
            _require_declared(graph, list(graph) if listed is None else listed)
            self._graphs.append(self._raw_graph(graph, place, name, parallel))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{place}: {error}") from None

    def finished(self) -> RawSet:
        return RawSet(
            source=self._source,
            graphs=self._graphs,
            unused=tuple(sorted(self.unused)),
            skipped=tuple(self._skipped),
            found=frozenset(self._found),
            labels_name_nodes=self._labels_name_nodes,
        )

    def _raw_graph(self, graph: Any, place: str, name: str | None, parallel: bool) -> RawGraph:
        ids, edges = list(graph), list(graph.edges(data=True))

        def node(at: int) -> str:
            return f"node {shown(ids[at])}"

        def edge(at: int) -> str:
            return f"the edge {shown(edges[at][0])} to {shown(edges[at][1])}"

        about = {role: own[0] for role, own in self._values("graph", [graph.graph]).items()}
        on_nodes = self._values("node", [data for _, data in graph.nodes(data=True)])
        on_edges = self._values("edge", [data for *_, data in edges])
        if self._labels_name_nodes and "node_label" not in self._found:
            labels = on_nodes.get("node_label", [])
            if labels == list(map(str, ids)) or all(label is None for label in labels):
                on_nodes.pop("node_label", None)
        if self._options.columns.get("weight") and None in on_edges.get("weight", []):
            missing = edge(on_edges["weight"].index(None))
            warnings.warn(f"{place}: {missing} lacks the chosen weight, and counts 1", stacklevel=1)
        if not self._options.edge_features:
            for role, what in (("edge_label", "labels"), ("edge_attributes", "attributes")):
                if on_edges.pop(role, None):
                    self.unused.add(f"edge {what}")
        positions = {node_id: at for at, node_id in enumerate(ids)}
        pairs = [(positions[source], positions[target]) for source, target, _ in edges]
        weights = _weights(on_edges.get("weight"), edge, "weight")
        if graph.is_multigraph():
            keys = on_edges.get("key") or [None] * len(edges)
            weights = _added_up(pairs, weights or [1] * len(edges), keys, parallel, edge)
        node_weights = _weights(on_nodes.get("node_weight"), node, "node_weight")
        return RawGraph(
            place=place,
            num_nodes=len(ids),
            edges=np.array(pairs, np.int64).reshape(-1, 2),
            edge_weights=None if set(weights) <= {1} else np.array(weights, float),
            node_weights=None if set(node_weights) <= {1} else np.array(node_weights, float),
            directed=graph.is_directed(),
            node_labels=_table(on_nodes.get("node_label"), "label", place, node),
            node_attributes=_table(on_nodes.get("node_attributes"), "attributes", place, node),
            edge_labels=_table(on_edges.get("edge_label"), "label", place, edge),
            edge_attributes=_table(on_edges.get("edge_attributes"), "attributes", place, edge),
            name=name if about.get("name") in (None, "") else tidy(str(about["name"])),
            label=_graph_label(tidy(about.get("label"))),
        )

    def _values(self, part: str, items: list[dict[str, Any]]) -> _Values:
        headings = sorted(set().union(*items), reverse=True)  # "weight" before "Weight"
        if (part, *headings) not in self._roles:
            roles = _headings.assign(headings, _USUAL[part], self._options, table=False)
            self._found.update(_headings.chosen(headings, _USUAL[part], self._options, table=False))
            self.unused.update(f"{part} key {shown(x)}" for x in _headings.others(headings, roles))
            self._roles[part, *headings] = {
                role: [headings[at] for at in places] for role, places in roles.items()
            }
        values: _Values = {}
        for role, keys in self._roles[part, *headings].items():
            rows = [
                [item[key] for key in keys if item.get(key) not in (None, "")] for item in items
            ]
            if len(self._options.columns.get(role, [])) > 1 and role in self._found:
                values[role] = [row if len(row) == len(keys) else None for row in rows]
            else:
                values[role] = [row[0] if row else None for row in rows]
        return values


def shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 80 else f"{text[:77]}..."


def _require_declared(graph: Any, listed: list[Any]) -> None:
    counts = collections.Counter(listed)
    for node in graph:
        if counts[node] > 1:
            raise ValueError(f"node {shown(node)} is listed twice")
        if not counts[node]:
            raise ValueError(f"an edge ends at {shown(node)}, which is not the id of any node")


def _weights(values: list[Any] | None, name_of: Callable[[int], str], key: str) -> list[float]:
    weights = [1 if value is None else _number(value) for value in values or []]
    for at, weight in enumerate(weights):
        if not (_is_number(weight) and weight >= 0):
            raise ValueError(
                f"{name_of(at)} needs a finite number >= 0 as its {key}; got {shown(weight)}"
            )
    return weights


def _added_up(
    pairs: list[tuple[int, int]],
    weights: list[float],
    keys: list[Any],
    parallel: bool,
    name_of: Callable[[int], str],
) -> list[float]:
    """For each listing, the weight between its nodes. networkx lists a pair the same way round."""
    distinct: dict[tuple[tuple[int, int], Hashable], float] = {}
    for at, (pair, weight, key) in enumerate(zip(pairs, weights, keys, strict=True)):
        own = (at if key is None else shown(key)) if parallel else None
        if distinct.setdefault((pair, own), weight) != weight:
            raise ValueError(
                f"{name_of(at)} has weight {weight}, but is also listed with weight "
                f'{distinct[pair, own]}; keep one, or set "directed" or "multigraph"'
            )
    sums: dict[tuple[int, int], float] = collections.defaultdict(float)
    for (pair, _), weight in distinct.items():
        sums[pair] += weight
    return [sums[pair] for pair in pairs]


def _table(values: list[Any] | None, key: str, place: str, name_of: Callable[[int], str]) -> Any:
    """Columns of labels or rows of attributes; None if no node or edge has any."""
    if values is None or all(value is None for value in values):
        return None
    labels = key == "label"
    rows = [value if isinstance(value, list) else [value] for value in values]
    rows = [list(map(tidy if labels else _number, row)) for row in rows]
    for at, (value, row) in enumerate(zip(values, rows, strict=True)):
        if value is None:
            fault = f'has no "{key}"; it needs {"text or " * labels}a number'
        elif not row or not all(x if labels and isinstance(x, str) else _is_number(x) for x in row):
            wanted = "text or a number" if labels else "a finite number"
            fault = f'needs {wanted}, or a list of them, as its "{key}"; got {shown(value)}'
        elif len(row) != len(rows[0]):
            fault = f'has "{key}" of length {len(row)}, but the first one of {len(rows[0])}'
        else:
            continue
        return Incomplete(reason=f"{place}: {name_of(at)} {fault}")
    return list(map(list, zip(*rows, strict=True))) if labels else np.array(rows, float)


def _graph_label(label: Any) -> Any:
    parts = label if isinstance(label, list) else [label]
    if label is None or isinstance(label, str) or all(isinstance(x, int | float) for x in parts):
        return label
    raise ValueError(
        f"the graph's label must be text, a number or a list of numbers; got {shown(label)}"
    )


def _number(value: Any) -> Any:
    """Drawing programs store every value as text."""
    plain = isinstance(value, str) and is_number(value.strip()) and "," not in value
    return float(value.replace("\u2212", "-")) if plain else value


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) <= sys.float_info.max
