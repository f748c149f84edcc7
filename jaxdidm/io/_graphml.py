"""GraphML. Each graph is rewritten as a node-link record, so both formats mean the same."""

import contextlib
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from jaxdidm.io import _headings, _node_link
from jaxdidm.io._options import Options
from jaxdidm.io._raw import RawSet
from jaxdidm.io._text import require_room, tidy

_USUAL: dict[str, _headings.Usual] = {
    "graph": {"name": ("name",), "label": ("label", "class")},
    "node": {
        "node_label": ("label",),
        "node_attributes": ("attributes",),
        "node_weight": ("nodeweight",),
    },
    "edge": {"weight": ("weight",), "edge_label": ("label",), "edge_attributes": ("attributes",)},
}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def read(path: Path, options: Options) -> RawSet:
    require_room(path.stat().st_size, str(path))
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"{path}: not valid XML ({error})") from None
    if root.tag.rpartition("}")[2] != "graphml":
        raise ValueError(f"{path} is not GraphML: its root is <{root.tag}>")
    unused: set[str] = set()
    keys = {part: _Keys(root, part, options, unused) for part in _USUAL}
    elements, graphs = root.findall("{*}graph"), []
    for number, element in enumerate(elements, 1):
        place = f"{path}, graph {number}"
        try:
            record = _record(element, keys)
            record["graph"].setdefault(
                "name", path.stem if len(elements) == 1 else element.get("id")
            )
            graphs.append(_node_link.raw_graph(record, place, unused, options))
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
    found = frozenset[str]().union(*(part.found for part in keys.values()))
    return RawSet(source=str(path), graphs=graphs, unused=tuple(sorted(unused)), found=found)


def _record(graph: Element, keys: dict[str, "_Keys"]) -> dict[str, Any]:
    if any(graph.find(path) is not None for path in ("{*}hyperedge", "*/{*}graph")):
        raise ValueError("hyperedges and nested graphs are not supported")
    directed = graph.get("edgedefault", "").strip().lower() == "directed"
    edges, directions = [], set()
    for edge in graph.findall("{*}edge"):
        ends = {end: edge.get(end) for end in ("source", "target") if end in edge.attrib}
        edges.append(ends | keys["edge"].values(edge))
        directions.add(_BOOLEANS.get(edge.get("directed", "").strip().lower(), directed))
    if len(directions) > 1:
        raise ValueError("it has both directed and undirected edges")
    nodes = [{"id": x.get("id")} | keys["node"].values(x) for x in graph.findall("{*}node")]
    return {
        "directed": any(directions),
        "multigraph": True,  # GraphML allows parallel edges, and lists no edge twice
        "graph": keys["graph"].values(graph),
        "nodes": nodes,
        "edges": edges,
    }


class _Keys:
    """The keys declared for graphs, for nodes or for edges."""

    def __init__(self, root: Element, part: str, options: Options, unused: set[str]) -> None:
        declared = [x for x in root.findall("{*}key") if x.get("for", "all") in (part, "all")]
        self._part, self._unused = part, unused
        self._names = {x.get("id"): tidy(x.get("attr.name") or x.get("id", "")) for x in declared}
        self._types = {x.get("id"): x.get("attr.type", "string").lower() for x in declared}
        defaults = ((key.get("id"), key.findtext("{*}default")) for key in declared)
        self._defaults = {key: text for key, text in defaults if text is not None}
        # networkx declares one name twice if its values are of two types.
        headings = list(dict.fromkeys(self._names.values()))
        roles = _headings.assign(headings, _USUAL[part], options)
        _headings.require_distinct(headings, roles, f"the GraphML {part} keys")
        self._roles = {role: [headings[at] for at in places] for role, places in roles.items()}
        self._others = set(_headings.others(headings, roles))
        self.found = _headings.found(headings, _USUAL[part], options)

    def values(self, element: Element) -> dict[str, Any]:
        """The element's data, under the keys of node-link JSON."""
        texts = self._defaults | {x.get("key"): x.text for x in element.findall("{*}data")}
        by_name = {}
        for key, text in texts.items():
            if key not in self._names:
                raise ValueError(f"no {self._part} key has the id {key!r}")
            if self._names[key] in self._others:
                self._unused.add(f'{self._part} key "{self._names[key]}"')
            elif text is not None and text.strip():
                by_name[self._names[key]] = text.strip(), self._types[key]
        values: dict[str, Any] = {}
        for role, names in self._roles.items():
            if not all(name in by_name for name in names):
                continue
            text, kind = by_name[names[0]]
            if role.endswith("attributes"):
                values["attributes"] = [_typed(*by_name[name], numeric=True) for name in names]
            elif role.endswith("weight"):
                values[role] = _typed(text, kind, numeric=True)
            else:
                values[role.rpartition("_")[2]] = _typed(text, kind, numeric=False)
        return values


def _typed(text: str, kind: str, *, numeric: bool) -> Any:
    if kind == "boolean":
        return _BOOLEANS.get(text.lower(), text)
    if kind == "string" and not numeric:
        return text
    with contextlib.suppress(ValueError):
        return int(text) if kind in ("int", "long", "integer") else float(text)
    if numeric:
        return text  # the node-link reader names the node or edge
    raise ValueError(f"{text!r:.40} is not of its key's type, {kind}")
