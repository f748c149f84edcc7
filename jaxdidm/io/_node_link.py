"""networkx's node-link JSON: one graph a line, or spread over lines, or in a list."""

import json
import re
import sys
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxdidm.io._options import Options
from jaxdidm.io._raw import Incomplete, RawGraph, RawSet
from jaxdidm.io._text import read_file, tidy

_KEYS = {
    "top-level": {"directed", "multigraph", "graph", "nodes", "edges", "links"},
    "graph": {"name", "label"},
    "node": {"id", "label", "attributes", "node_weight"},
    "edge": {"source", "target", "weight", "key", "label", "attributes"},
}
_NOT_SPACE = re.compile(r"\S")
_Items = list[dict[str, Any]]


def read(path: Path, options: Options) -> RawSet:
    text = read_file(path)
    graphs = []
    unused: set[str] = set()
    for place, record in _records(text, path):
        try:
            graphs.append(raw_graph(record, place, unused, options))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{place}: {error}") from None
    return RawSet(source=str(path), graphs=graphs, unused=tuple(sorted(unused)))


def _records(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    decoder = json.JSONDecoder()
    line, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start, place = found.start(), f"{path}, line {line}"
        try:
            record, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            where = f"line {error.lineno}, column {error.colno}"
            raise ValueError(f"{place}: not valid JSON ({error.msg}: {where})") from None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{place}: not usable JSON ({error})") from None
        if isinstance(record, list):
            yield from ((f"{place}, item {at}", item) for at, item in enumerate(record, 1))
        else:
            yield place, record


def raw_graph(record: Any, place: str, unused: set[str], options: Options) -> RawGraph:
    """One graph. What it holds besides is added to `unused`."""
    if not isinstance(record, dict):
        raise ValueError(f'expected an object with "nodes" and "edges"; got {_shown(record)}')
    unused |= _other_keys("top-level", [record])
    if "edges" in record and "links" in record:
        raise ValueError('the graph has both "edges" and "links"; keep one')
    nodes = _objects(record, "nodes")
    edges = _objects(record, "links" if "links" in record else "edges")  # networkx has used both
    if not nodes:
        raise ValueError("a graph needs at least one node")
    about = record.get("graph") or {}
    if not isinstance(about, dict):
        raise ValueError(f'"graph" must be an object; got {_shown(about)}')
    for part, items in (("graph", [about]), ("node", nodes), ("edge", edges)):
        unused |= _other_keys(part, items)

    positions: dict[Hashable, int] = {}
    for position, node in enumerate(nodes):
        if positions.setdefault(_hashable(node.get("id", position)), position) != position:
            raise ValueError(f"{_node_name(nodes, position)} is listed twice")
    directed = _flag(record, "directed")
    weights = _edge_weights(edges, positions, directed, _flag(record, "multigraph"))
    labels, attributes = _labels_and_attributes(nodes, _node_name, place)
    edge_labels = edge_attributes = None
    if options.edge_features:
        # A row for each listing, so that two labels for one edge are noticed.
        pairs = [_ends(edge, positions, directed) for edge in edges]
        edge_labels, edge_attributes = _labels_and_attributes(edges, _edge_name, place)
    else:
        pairs = list(weights)
        for key, what in (("label", "edge labels"), ("attributes", "edge attributes")):
            if any(key in edge for edge in edges):
                unused.add(what)
    return RawGraph(
        place=place,
        num_nodes=len(nodes),
        edges=np.array(pairs, np.int64).reshape(-1, 2),
        edge_weights=_unless_all_one([weights[pair] for pair in pairs]),
        node_weights=_node_weights(nodes),
        directed=directed,
        node_labels=labels,
        node_attributes=attributes,
        edge_labels=edge_labels,
        edge_attributes=edge_attributes,
        name=None if about.get("name") is None else tidy(str(about["name"])),
        label=_graph_label(tidy(about.get("label"))),
    )


def _objects(record: dict[str, Any], key: str) -> list[dict[str, Any]]:
    if key not in record:
        raise ValueError(f'the graph has no "{key}"; networkx.node_link_data writes this format')
    items = record[key]
    for item in items if isinstance(items, list) else [None]:
        if not isinstance(item, dict):
            example = '{"id": 0}' if key == "nodes" else '{"source": 0, "target": 1}'
            raise ValueError(
                f'"{key}" must be a list of objects such as {example}; got {_shown(items)}'
            )
    return items


def _flag(record: dict[str, Any], key: str) -> bool:
    if record.get(key) not in (True, False, None):
        raise ValueError(f'"{key}" must be true or false; got {_shown(record[key])}')
    return bool(record.get(key))


def _edge_weights(
    edges: list[dict[str, Any]], positions: dict[Hashable, int], directed: bool, multigraph: bool
) -> dict[tuple[int, int], float]:
    """The weight between each pair of nodes. Only a multigraph's parallel edges add up."""
    distinct: dict[tuple[int, int, Hashable], float] = {}
    for index, edge in enumerate(edges):
        source, target = _ends(edge, positions, directed)
        weight = edge.get("weight", 1)
        if not _is_weight(weight):
            raise ValueError(f"the edge {_shown(edge)} needs a finite number >= 0 as its weight")
        key = None
        if multigraph:
            key = ("key", _hashable(edge["key"])) if "key" in edge else index
        if distinct.setdefault((source, target, key), weight) != weight:
            raise ValueError(
                f"the edge {_shown(edge)} is also listed with weight "
                f'{distinct[source, target, key]}; keep one, or set "directed" or "multigraph"'
            )
    weights: dict[tuple[int, int], float] = {}
    for (source, target, _), weight in distinct.items():
        weights[source, target] = weights.get((source, target), 0.0) + weight
    return weights


def _ends(edge: dict[str, Any], positions: dict[Hashable, int], directed: bool) -> tuple[int, int]:
    source, target = _end(edge, "source", positions), _end(edge, "target", positions)
    return (source, target) if directed or source < target else (target, source)


def _end(edge: dict[str, Any], key: str, positions: dict[Hashable, int]) -> int:
    if key not in edge:
        raise ValueError(f'the edge {_shown(edge)} has no "{key}"')
    position = positions.get(_hashable(edge[key]))
    if position is None:
        raise ValueError(f"the {key} of the edge {_shown(edge)} is not the id of any node")
    return position


def _node_weights(nodes: list[dict[str, Any]]) -> np.ndarray | None:
    weights = [node.get("node_weight", 1) for node in nodes]
    for position, weight in enumerate(weights):
        if not _is_weight(weight):
            raise ValueError(
                f"{_node_name(nodes, position)} needs a finite number >= 0 as its node_weight; "
                f"got {_shown(weight)}"
            )
    return _unless_all_one(weights)


def _unless_all_one(weights: list[float]) -> np.ndarray | None:
    return None if set(weights) <= {1} else np.array(weights, float)


def _labels_and_attributes(items: _Items, name_of: Callable[[_Items, int], str], place: str) -> Any:
    def where(position: int) -> str:
        return f"{place}: {name_of(items, position)}"

    labels = _rows(items, "label", _is_label, "text or a number", where)
    attributes = _rows(items, "attributes", _is_number, "a finite number", where)
    return (
        _label_columns(labels) if isinstance(labels, list) else labels,
        np.array(attributes, float) if isinstance(attributes, list) else attributes,
    )


def _rows(
    items: _Items,
    key: str,
    is_valid: Callable[[Any], bool],
    wanted: str,
    where: Callable[[int], str],
) -> list[list[Any]] | Incomplete | None:
    """Each node's or edge's value for `key` as a row, or None if none has one."""
    values = [item.get(key) for item in items]
    if all(value is None for value in values):
        return None
    rows = [value if isinstance(value, list) else [value] for value in values]
    for position, (value, row) in enumerate(zip(values, rows, strict=True)):
        if value is None:
            fault = f'has no "{key}"'
        elif not row or not all(map(is_valid, row)):
            fault = f'needs {wanted}, or a list of them, as its "{key}"; got {_shown(value)}'
        elif len(row) != len(rows[0]):
            fault = f'has "{key}" of length {len(row)}, but the first one of {len(rows[0])}'
        else:
            continue
        return Incomplete(reason=f"{where(position)} {fault}")
    return rows


def _label_columns(rows: list[list[Any]]) -> list[list[Any]]:
    return [list(map(tidy, column)) for column in zip(*rows, strict=True)]


def _graph_label(label: Any) -> Any:
    parts = label if isinstance(label, list) else [label]
    if label is None or isinstance(label, str) or all(isinstance(x, int | float) for x in parts):
        return label
    raise ValueError(
        f"the graph's label must be text, a number or a list of numbers; got {_shown(label)}"
    )


def _other_keys(part: str, items: list[dict[str, Any]]) -> set[str]:
    """Names the keys that mean nothing here. One that is off only in case is a mistake."""
    others = set().union(*items) - _KEYS[part]
    for key in sorted(others):
        meant = key.strip().lower()
        if meant in _KEYS[part] and not all(meant in item for item in items if key in item):
            raise ValueError(f'write the {part} key {_shown(key)} as "{meant}"')
    return {f"{part} key {_shown(key)}" for key in others}


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) <= sys.float_info.max


def _is_weight(value: Any) -> bool:
    return _is_number(value) and value >= 0


def _is_label(value: Any) -> bool:
    return bool(value.strip()) if isinstance(value, str) else _is_number(value)


def _hashable(node_id: Any) -> Hashable:
    if isinstance(node_id, dict):
        raise ValueError(f"an id must be text, a number or a list; got {_shown(node_id)}")
    # JSON has turned networkx's tuples, such as a grid's nodes, into lists.
    return tuple(map(_hashable, node_id)) if isinstance(node_id, list) else node_id


def _node_name(nodes: list[dict[str, Any]], position: int) -> str:
    return f"node {_shown(nodes[position].get('id', position))}"


def _edge_name(edges: list[dict[str, Any]], position: int) -> str:
    return f"the edge {_shown(edges[position])}"


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 80 else f"{text[:77]}..."
