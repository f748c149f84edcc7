"""The formats that networkx reads. What is done here first keeps it from dropping anything."""

import io
import json
import re
import shlex
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from jaxdidm.io._files import File
from jaxdidm.io._keyed import Keyed, shown
from jaxdidm.io._options import Options
from jaxdidm.io._raw import RawSet, library_errors, require_nodes

_GRAPHML = "{http://graphml.graphdrawing.org/xmlns}"
_NOT_SPACE = re.compile(r"\S")


def read_graphml(file: File, options: Options) -> RawSet:
    from networkx.readwrite.graphml import GraphMLReader

    root, keyed = _xml(file, "graphml"), Keyed(file, options)
    for element in root.iter():
        if not element.tag.startswith("{http://www.yworks.com"):
            element.tag = _GRAPHML + element.tag.rpartition("}")[2]
        if element.tag == _GRAPHML + "data" and not (element.text or "").strip():
            element.text = None
    reader = GraphMLReader(force_multigraph=True)
    for key in root.findall("{*}key"):
        key.set("attr.name", key.get("attr.name") or key.get("id", ""))
        kind = key.get("attr.type", "string").lower()
        key.set("attr.type", kind if kind in reader.python_type else "string")
        key[:] = [child for child in key if (child.text or "").strip()]
    elements = root.findall("{*}graph")
    for number, element in enumerate(elements, 1):
        place = f"{file.place}, graph {number}"
        if any(element.find(path) is not None for path in ("{*}hyperedge", "*/{*}graph")):
            raise ValueError(f"{place}: hyperedges and nested graphs are not supported")
        edges, nodes = element.findall("{*}edge"), element.findall("{*}node")
        _settle_direction(element, "edgedefault", edges, "directed", options, place)
        with library_errors(place, "GraphML"):
            keys, defaults = reader.find_graphml_keys(root)
            graph = reader.make_graph(element, keys, {})
        graph.graph = reader.decode_data_elements(keys, element)
        for key, value in defaults.items():
            for part in ("graph", "node", "edge"):
                if keys[key]["for"] in (part, "all", None):
                    _fill_in(graph, part, {keys[key]["name"]: value})
        name = file.path.stem if len(elements) == 1 else element.get("id")
        keyed.add(graph, place, name, [node.get("id", "None") for node in nodes])
    return keyed.finished()


def read_gexf(file: File, options: Options) -> RawSet:
    from networkx.readwrite.gexf import GEXFReader

    root, reader = _xml(file, "gexf"), GEXFReader()
    for element in root.iter():
        element.tag = f"{{{reader.NS_GEXF}}}{element.tag.rpartition('}')[2]}"
    keyed = Keyed(file, options, labels_name_nodes=True)
    for element in root.findall("{*}graph"):
        edges = element.findall("{*}edges/{*}edge")
        _settle_direction(element, "defaultedgetype", edges, "type", options, file.place)
        with library_errors(file.place, "GEXF"):
            graph = reader.make_graph(element)
        for part in ("node", "edge"):
            _fill_in(graph, part, graph.graph.pop(f"{part}_default", {}))
        graph.graph.pop("mode")
        listed = [node.get("id") for node in element.findall(".//{*}nodes/{*}node")]
        keyed.add(graph, file.place, file.path.stem, listed)
    return keyed.finished()


def read_gml(file: File, options: Options) -> RawSet:
    import networkx as nx

    # networkx refuses a repeated edge in any other kind of graph.
    text, flags = file.text(), "multigraph 1 " + "directed 1 " * bool(options.directed)
    forced = re.sub(r"(?m)^[^#\n]*?\bgraph\s*\[", rf"\g<0> {flags}", text, count=1)
    with library_errors(file.place, "GML"):
        graph = nx.parse_gml(forced, label=None)
    keyed = Keyed(file, options, labels_name_nodes=True)
    keyed.add(graph, file.place, file.path.stem, parallel=bool(re.search(r"multigraph\s+1", text)))
    return keyed.finished()


def read_pajek(file: File, options: Options) -> RawSet:
    """Section by section: networkx stops at the second, and merges nodes that share a label."""
    import networkx as nx

    keyed, networks = Keyed(file, options, labels_name_nodes=True), []
    name, text = file.path.stem, re.sub(r"(?m)^\s*%.*", "", file.text())
    for section in re.split(r"(?m)^[ \t]*\*", text)[1:]:
        head, *rows = filter(
            str.strip, ["*" + section.partition("\n")[0], *section.split("\n")[1:]]
        )
        kind, *rest = head.lower().split()
        with library_errors(f"{file.place}, {head.strip():.40}", "Pajek"):
            if kind == "*network":
                name = head.strip()[len(kind) :].strip() or name
            elif kind == "*vertices":
                require_nodes(int(rest[0]), file.place)
                nodes: dict[str, Any] = {str(at + 1): {} for at in range(int(rest[0]))}
                for node, *others in map(shlex.split, rows):
                    nodes[node].update(label=next(iter(others), node))
                networks.append((name, nodes, list[Any]()))
            elif kind in ("*edges", "*arcs", "*edgeslist", "*arcslist", "*matrix"):
                if kind == "*matrix":
                    rows = [
                        f"{row} {column} {cell}"
                        for row, line in enumerate(rows, 1)
                        for column, cell in enumerate(line.split(), 1)
                        if float(cell)
                    ]
                elif kind.endswith("list"):
                    rows = [f"{x[0]} {end}" for x in map(str.split, rows) for end in x[1:]]
                part = nx.parse_pajek(["*vertices 0", "*arcs", *rows])
                both_ways = kind.startswith("*edges") and not options.directed
                networks[-1][2].extend((*edge, both_ways) for edge in part.edges(data=True))
            else:
                keyed.unused.add(f"section {kind}")
                if kind in ("*partition", "*vector", "*permutation", "*cluster", "*hierarchy"):
                    break  # these have *Vertices of their own
    for name, nodes, edges in networks:
        directed = not all(both_ways for *_, both_ways in edges)
        graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
        graph.add_nodes_from(nodes.items())
        graph.add_edges_from(edge[:3] for edge in edges)
        if directed:
            graph.add_edges_from((y, x, data) for x, y, data, both in edges if both and x != y)
        keyed.add(graph, file.place, name, list(nodes))
    return keyed.finished()


def read_graph6(file: File, options: Options) -> RawSet:
    import networkx as nx
    from networkx.readwrite.graph6 import data_to_n

    keyed = Keyed(file, options)
    for number, line in enumerate(file.text().split("\n"), 1):
        if code := re.sub(r">>(graph|sparse)6<<", "", line).strip().encode():
            place = f"{file.place}, line {number}"
            with library_errors(place, "graph6 or sparse6"):
                if not re.fullmatch(rb":?[?-~]+", code):
                    raise ValueError("its characters run from ? to ~")
                require_nodes(data_to_n([byte - 63 for byte in code.lstrip(b":")[:8]])[0], place)
                graph = (nx.from_sparse6_bytes if code[:1] == b":" else nx.from_graph6_bytes)(code)
            keyed.add(graph, place, None)
    return keyed.finished()


def read_adjlist(file: File, options: Options) -> RawSet:
    import networkx as nx

    keyed, kind = Keyed(file, options), nx.DiGraph if options.directed else nx.Graph
    lines = re.sub(r"[,;]|:(?=\s|$)", " ", re.sub(r"#.*", "", file.text())).split("\n")
    graph = nx.parse_adjlist(filter(str.strip, lines), create_using=kind)
    keyed.add(graph, file.place, file.path.stem)
    return keyed.finished()


def read_json(file: File, options: Options) -> RawSet:
    import networkx as nx

    keyed = Keyed(file, options)
    for place, record in _json_records(file):
        try:
            record, listed = _node_link(record, keyed.unused, options)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{place}: {error}") from None
        with library_errors(place, "node-link"):
            graph = nx.node_link_graph(record | {"multigraph": True, "edges": []}, edges="edges")
        # Without networkx's own keys, so that no listing of an edge overwrites another.
        graph.add_edges_from((x.pop("source"), x.pop("target"), x) for x in record["edges"])
        keyed.add(graph, place, None, listed, parallel=bool(record.get("multigraph")))
    return keyed.finished()


def _xml(file: File, tag: str) -> Element:
    try:
        root = ElementTree.parse(io.BytesIO(file.data().lstrip())).getroot()
    except (ElementTree.ParseError, LookupError, UnicodeError) as error:
        raise ValueError(f"{file.place}: not valid XML ({error})") from None
    if root.tag.rpartition("}")[2] != tag:
        raise ValueError(f"{file.place} is not {tag}: its root is <{root.tag}>")
    return root


def _settle_direction(
    graph: Element, default: str, edges: list[Element], own: str, options: Options, place: str
) -> None:
    """Move the edges' own direction to their graph, and drop their ids, which may repeat."""
    usual, directions = graph.get(default, "").strip().lower(), set()
    for edge in edges:
        edge.attrib.pop("id", None)
        said = edge.attrib.pop(own, usual).strip().lower()
        directions.add(said in ("directed", "true", "1"))
    if len(directions) > 1 and options.directed is None:
        raise ValueError(
            f"{place}: it has both directed and undirected edges; read all alike "
            "(directed=, or --[un]directed)"
        )
    graph.set(default, "directed" if any(directions) or options.directed else "undirected")


def _fill_in(graph: Any, part: str, defaults: dict[str, Any]) -> None:
    items = {"graph": [(graph.graph,)], "node": graph.nodes.data(), "edge": graph.edges.data()}
    for *_, data in items[part]:
        data.update({key: value for key, value in defaults.items() if key not in data})


def _json_records(file: File) -> Iterator[tuple[str, Any]]:
    text, decoder = file.text(), json.JSONDecoder()
    line, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start, place = found.start(), f"{file.place}, line {line}"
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


def _node_link(given: Any, unused: set[str], options: Options) -> tuple[dict[str, Any], list[Any]]:
    """The record as networkx writes it today, and its nodes' ids."""
    if not isinstance(given, dict):
        raise ValueError(f'expected an object with "nodes" and "edges"; got {shown(given)}')
    record = {key.strip().lower(): value for key, value in given.items()} | given
    if "links" in record:
        if "edges" in record:
            raise ValueError('the graph has both "edges" and "links"; keep one')
        record["edges"] = record.pop("links")
    known = ("directed", "multigraph", "graph", "nodes", "edges", "links", "adjacency")
    unused.update(f"top-level key {shown(x)}" for x in given if x.strip().lower() not in known)
    for flag in known[:2]:
        if record.get(flag) not in (True, False, None):
            raise ValueError(f'"{flag}" must be true or false; got {shown(record[flag])}')
    if not isinstance(record.get("graph") or {}, dict):
        raise ValueError(f'"graph" must be an object; got {shown(record["graph"])}')
    nodes, edges = _objects(record, "nodes", "id"), _objects(record, "edges", "source", "target")
    if edges and not nodes:
        raise ValueError("a graph needs at least one node")
    ids = [_hashable(node.get("id", at)) for at, node in enumerate(nodes)]
    ends = []
    for edge in edges:
        for end in ("source", "target"):
            if end not in edge:
                raise ValueError(f'the edge {shown(edge)} has no "{end}"')
            edge[end] = _hashable(edge[end])
            ends.append(edge[end])
    # D3 counts nodes by position, and takes their names where they have no ids.
    if not any("id" in node for node in nodes) and all(isinstance(end, str) for end in ends):
        ids = [_hashable(node.get("name", at)) for at, node in enumerate(nodes)] if ends else ids
    elif all(isinstance(x, str) and not x.isdecimal() for x in ids) and all(
        type(end) is int and 0 <= end < len(ids) for end in ends
    ):
        ids = list(range(len(ids))) if ends else ids
    for node, own in zip(nodes, ids, strict=True):
        node["id"] = own
    directed = bool(record.get("directed") or options.directed)
    return record | {
        "directed": directed,
        "graph": record.get("graph") or {},
        "nodes": nodes,
        "edges": edges,
    }, ids


def _objects(record: dict[str, Any], key: str, *needed: str) -> list[dict[str, Any]]:
    if key not in record:
        raise ValueError(f'the graph has no "{key}"; networkx.node_link_data writes this format')
    items = record[key]
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        example = shown(dict.fromkeys(needed, 0))
        raise ValueError(f'"{key}" must be a list of objects such as {example}; got {shown(items)}')
    return [
        {x.strip().lower() if x.strip().lower() in needed else x: y for x, y in item.items()}
        for item in items
    ]


def _hashable(node_id: Any) -> Any:
    if isinstance(node_id, dict) and "id" in node_id:  # D3 puts the node itself in a link
        return _hashable(node_id["id"])
    if isinstance(node_id, dict | None):
        raise ValueError(f"an id must be text, a number or a list; got {shown(node_id)}")
    # JSON has turned networkx's tuples, such as a grid's nodes, into lists.
    return tuple(map(_hashable, node_id)) if isinstance(node_id, list) else node_id
