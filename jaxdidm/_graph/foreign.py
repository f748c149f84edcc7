"""Graphs of networkx, PyTorch Geometric, jraph and SciPy, recognised without importing those.

Each library's object is first described as a `Foreign`; `convert` then chooses what its data mean.
"""

import dataclasses
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxdidm._arrays import Array, as_floats, is_traced, namespace
from jaxdidm._graph import checks
from jaxdidm._graph.graph import Graph, require_single

Keys = Hashable | Sequence[Hashable]  # or a flag, or None

_PYG_BOOKKEEPING = ("edge_index", "y", "batch", "ptr", "num_nodes")


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Foreign:
    """One graph as its library holds it. Data have one item for each node or listed edge."""

    converter: str
    nodes: Sequence[Any]  # their names, for messages
    edges: np.ndarray
    node_data: dict[str, Any]
    edge_data: dict[str, Any]
    # Where the library's users usually keep features and edge weights.
    usual_features: Sequence[str] = ()
    usual_edge_features: Sequence[str] = ()
    usual_weight: str = "weight"
    undirected: bool = False
    multigraph: bool = False


def as_graph(given: Any, *, edge_features: bool = True) -> Graph:
    """A `Graph` as it is, or another library's graph converted with nothing left out.

    `edge_features` is whether the metric reads them; if not, any that there are cause a warning.
    """
    foreign = None if isinstance(given, Graph) else describe(given)
    if foreign is None:
        require_single(given)
        return given
    return _without_options(foreign, edge_features)


def as_graphs(given: Any, *, edge_features: bool = True) -> list[Graph] | None:
    """The graphs of a jraph `GraphsTuple` or a PyTorch Geometric `Batch`; None for all else."""
    if _is_a(given, "jraph", "GraphsTuple"):
        parts = _jraph(given)
    elif _is_a(given, "torch_geometric", "Batch"):
        parts = _pyg_batch(given)
    else:
        return None
    graphs = []
    for index, foreign in enumerate(parts):
        try:
            graphs.append(_without_options(foreign, edge_features))
        except ValueError as error:
            raise ValueError(f"graph {index} of the batch: {error}") from None
    return graphs


def is_foreign(given: Any) -> bool:
    """Whether this is another library's graph or batch. All of them can be iterated by mistake."""
    return _library(given) is not None


def describe(given: Any) -> Foreign | None:
    """One graph of another library; None if it is not one."""
    library = _library(given)
    if library == "jraph":
        parts, remedy = _jraph(given), "jraph.unbatch"
    elif _is_a(given, "torch_geometric", "Batch"):
        parts, remedy = _pyg_batch(given), "to_data_list"
    elif library is None:
        return None
    else:
        readers: Any = {"networkx": _networkx, "torch_geometric": _pyg, "scipy": _scipy}
        return readers[library](given)
    if len(parts) != 1:
        raise ValueError(
            f"expected one graph, got a batch of {len(parts)}; "
            f"give it to pairwise, or split it with {remedy}"
        )
    return parts[0]


def convert(
    foreign: Foreign,
    on_unused: Callable[[str], None],
    *,
    features: Keys = None,
    edge_features: Keys = None,
    edge_weights: str | bool | None = None,
    node_weights: str | bool | None = None,
    categories: Mapping[str, Sequence[Any]] | None = None,
    undirected: bool = False,
) -> Graph:
    """The `Graph`. Data that an option left at None passes over is reported to `on_unused`."""
    if not len(foreign.nodes):
        raise ValueError("a graph needs at least one node")
    nodes = _Data("node", foreign.node_data, len(foreign.nodes), foreign.nodes.__getitem__)
    edges = _Data(
        "edge",
        foreign.edge_data,
        len(foreign.edges),
        lambda row: tuple(foreign.nodes[end] for end in foreign.edges[row]),
    )
    multiplicities = nodes.weights(node_weights, "node_weight")
    weights = edges.weights(edge_weights, foreign.usual_weight)
    node_table = nodes.table(
        True if features is None and foreign.usual_features else features,
        foreign.usual_features,
        categories or {},
    )
    edge_table = edges.table(edge_features, foreign.usual_edge_features, categories or {})
    for data, option, keys in (
        (nodes, "features", features),
        (edges, "edge_features", edge_features),
    ):
        if keys is None and data.unused:
            also = ", edge_weights=KEY as weights" if data is edges else ""
            on_unused(
                f"the {data.part} data {', '.join(map(repr, data.unused))} would be unused; in "
                f"jaxdidm.io.{foreign.converter}, {option}=KEY takes it as features{also}, "
                f"and {option}=False leaves it out"
            )
    if is_traced(weights, edge_table):
        raise ValueError("edge data must be concrete here; for traced ones use Graph.from_edges")
    return from_listed_edges(
        foreign.edges,
        checks.shaped_features(node_table, len(foreign.nodes)),
        checks.shaped_weights(weights, len(foreign.edges), "edge_weights"),
        node_weights=multiplicities,
        edge_features=edge_table,
        undirected=undirected or foreign.undirected,
        multigraph=foreign.multigraph,
    )


def from_listed_edges(
    edges: np.ndarray,
    features: Array,
    weights: np.ndarray,
    *,
    node_weights: Array = None,
    edge_features: np.ndarray | None = None,
    undirected: bool,
    multigraph: bool = False,
) -> Graph:
    """A sparse graph. Unless it is `undirected`, each row of `edges` is one arc."""
    size = len(features)
    if edges.max(initial=0) >= size:
        raise ValueError(f"an edge names node {edges.max()}, but the graph has {size} nodes")
    checks.check_numbers(np.ones((size, 1)), np.ones(size), weights, *edges.T)
    if undirected:
        edges = np.sort(edges, axis=1)
    keys, first, entry = np.unique(edges @ [size, 1], return_index=True, return_inverse=True)
    if multigraph:
        weights = np.bincount(entry, weights, len(keys))[entry]
    values = (
        weights[:, None] if edge_features is None else np.column_stack([weights, edge_features])
    )
    if not np.isfinite(values).all():
        row = np.argmin(np.isfinite(values).all(axis=1))
        raise ValueError(f"the features of edge {tuple(edges[row].tolist())} are not finite")
    clashes = (values != values[first][entry]).any(axis=1)
    if clashes.any():
        raise ValueError(
            f"edge {tuple(edges[clashes.argmax()].tolist())} is listed twice, "
            "with different weights or features"
        )
    edges, values = edges[first], values[first]
    if undirected:
        return Graph.from_edges(
            edges,
            features,
            edge_weights=values[:, 0],
            node_weights=node_weights,
            edge_features=None if edge_features is None else values[:, 1:],
        )
    senders, receivers = np.array(edges.T, np.int32, order="C")
    return Graph(
        _features=checks.shaped_features(features, size),
        _node_weights=checks.shaped_weights(node_weights, size, "node_weights"),
        _edge_weights=values[:, 0].astype(np.float64),
        _senders=senders,
        _receivers=receivers,
        _edge_features=None if edge_features is None else values[:, 1:],
        _max_degree=int(np.bincount(senders, minlength=1).max()),
    )._checked()


def _without_options(foreign: Foreign, edge_features: bool) -> Graph:
    def refuse(message: str) -> None:
        raise ValueError(message)

    keys = foreign.usual_edge_features
    if not keys:
        return convert(foreign, refuse)
    others = foreign.edge_data.keys() - {*keys, foreign.usual_weight}
    first = foreign.edge_data[keys[0]]
    # One number for each edge is as often a weight as a feature.
    if others or (len(keys) == 1 and len(first) and np.size(first[0]) == 1):
        return convert(foreign, refuse)
    if not edge_features:
        warnings.warn(
            f"the edge data {', '.join(map(repr, keys))} is unused; DIDM(edge_features=True) "
            f"uses it, and jaxdidm.io.{foreign.converter}(graph, edge_features=False) drops it",
            stacklevel=1,
        )
    return convert(foreign, refuse, edge_features=edge_features)


class _Data:
    """What the nodes or the edges carry, with a record of what has not been taken yet."""

    def __init__(
        self, part: str, data: dict[str, Any], count: int, name_of: Callable[[int], Any]
    ) -> None:
        self.part, self.unused = part, list(data)
        self._data, self._count, self._name_of = data, count, name_of

    def weights(self, key: str | bool | None, usual: str) -> Array:
        if key is False or (key is None and usual not in self._data):
            self.unused = [other for other in self.unused if other != usual]
            return None
        key = usual if key is None or key is True else key
        values = self._take(key)
        if isinstance(values, list):  # networkx counts a missing weight as 1
            values = [1 if value is None else value for value in values]
        weights = as_floats(values, f"the {self.part} weights {key!r}")
        return weights[:, 0] if weights.shape[1:] == (1,) else weights

    def table(
        self, keys: Keys, usual: Sequence[str], categories: Mapping[str, Sequence[Any]]
    ) -> Array:
        if keys is True and not usual and self._count:
            raise ValueError(
                f"name the {self.part} data to use as features; there is {self._has()}"
            )
        names: Any = usual if keys is True else [] if keys is None or keys is False else keys
        if (
            isinstance(names, str)
            or not isinstance(names, Iterable)
            or (isinstance(names, tuple) and names in self._data)
        ):
            names = [names]
        blocks = [self._block(key, categories.get(key)) for key in names]
        return namespace(*blocks).concatenate(blocks, axis=1) if blocks else None

    def _block(self, key: str, categories: Sequence[Any] | None) -> Array:
        values = self._take(key)
        if isinstance(values, list):
            for row, value in enumerate(values):
                if value is None:
                    raise ValueError(f"{self.part} {self._name_of(row)!r} has no {key!r}")
                if isinstance(value, str) and categories is None:
                    raise ValueError(
                        f"the {self.part} data {key!r} is text, such as {value!r}; list all its "
                        f"values, as in categories={{{key!r}: [{value!r}, ...]}}"
                    )
        if categories is not None:
            return self._one_hot(key, values, categories)
        block = as_floats(values, f"the {self.part} data {key!r}")
        return block.reshape(len(block), int(np.prod(block.shape[1:])))

    def _one_hot(self, key: str, values: Any, categories: Sequence[Any]) -> np.ndarray:
        columns = {category: column for column, category in enumerate(categories)}
        if len(columns) != len(categories):
            raise ValueError(f"the categories of {key!r} must be distinct")
        block = np.zeros((len(values), len(columns)))
        for row, value in enumerate(values):
            label = value.item() if hasattr(value, "item") and np.size(value) == 1 else value
            if not np.isscalar(label) or label not in columns:
                raise ValueError(
                    f"{self.part} {self._name_of(row)!r} has {key!r} = {label!r:.60}, "
                    "which is not among its categories"
                )
            block[row, columns[label]] = 1
        return block

    def _take(self, key: str) -> Any:
        if key not in self._data and self._count:
            raise ValueError(f"no {self.part} has {key!r}; there is {self._has()}")
        self.unused = [other for other in self.unused if other != key]
        values = self._data.get(key, [])
        if len(values) != self._count:
            raise ValueError(
                f"the graph has {self._count} {self.part}s but {len(values)} rows of {key!r}"
            )
        return values

    def _has(self) -> str:
        return ", ".join(map(repr, self._data)) or "none"


def _is_a(given: Any, package: str, *names: str) -> bool:
    return any(
        kind.__name__ in names and kind.__module__.partition(".")[0] == package
        for kind in type(given).__mro__
    )


def _library(given: Any) -> str | None:
    classes = {
        "networkx": ("Graph",),
        "torch_geometric": ("BaseData",),
        "jraph": ("GraphsTuple",),
        "scipy": ("sparray", "spmatrix"),
    }
    return next((name for name, kinds in classes.items() if _is_a(given, name, *kinds)), None)


def _networkx(graph: Any) -> Foreign:
    def by_key(records: list[Mapping[str, Any]]) -> dict[str, Any]:
        keys = dict.fromkeys(key for record in records for key in record)
        return {key: [record.get(key) for record in records] for key in keys}

    positions = {node: position for position, node in enumerate(graph)}
    edges = list(graph.edges(data=True))
    node_data = by_key([graph.nodes[node] for node in positions])
    edge_data = by_key([record for _, _, record in edges])
    ends = [(positions[source], positions[target]) for source, target, _ in edges]
    return Foreign(
        converter="from_networkx",
        nodes=list(positions),
        edges=np.array(ends, np.int64).reshape(-1, 2),
        node_data=node_data,
        edge_data=edge_data,
        usual_features=[key for key in ("attributes", "features", "x") if key in node_data][:1],
        usual_edge_features=[
            key for key in ("attributes", "features", "edge_attr") if key in edge_data
        ][:1],
        undirected=not graph.is_directed(),
        multigraph=graph.is_multigraph(),
    )


def _pyg(data: Any, num_graphs: int = 1) -> Foreign:
    def on_host(value: Any) -> Any:
        if not hasattr(value, "detach"):
            return value
        tensor = value.detach().cpu().to_dense()
        return (tensor.double() if tensor.is_floating_point() else tensor).numpy()

    if not _is_a(data, "torch_geometric", "Data"):
        raise ValueError(f"{type(data).__name__} has no one set of nodes; convert it to Data first")
    if data.edge_index is None and any(key in data for key in ("adj", "adj_t", "face")):
        raise ValueError("this Data keeps its edges outside edge_index; put them there first")
    index = np.zeros((2, 0)) if data.edge_index is None else on_host(data.edge_index)
    if index.ndim != 2 or len(index) != 2:
        raise ValueError(f"edge_index must have shape [2, E]; got {index.shape}")
    edges = checks.shaped_edges(index.T)
    size = int(data.num_nodes or 0) if num_graphs == 1 else len(data.batch)
    node_data, edge_data = {}, {}
    for key, value in data.to_dict().items():
        if key in _PYG_BOOKKEEPING or key.endswith(("_mask", "_id", "_batch", "_ptr")):
            continue
        if not isinstance(value, list) and not getattr(value, "ndim", 0):
            continue
        # Data of whole graphs has a row for each, so that length says nothing.
        fits_nodes, fits_edges = (len(value) == n != num_graphs for n in (size, len(edges)))
        if key in ("x", "pos", "node_weight"):
            node_data[key] = on_host(value)
        elif key.startswith("edge_") or (key == "weight" and len(value) == len(edges)):
            edge_data[key] = on_host(value)
        elif fits_nodes or fits_edges:
            (node_data if fits_nodes else edge_data)[key] = on_host(value)
    return Foreign(
        converter="from_pyg",
        nodes=range(size),
        edges=edges,
        node_data=node_data,
        edge_data=edge_data,
        usual_features=["x"] if "x" in node_data else [],
        usual_edge_features=["edge_attr"] if "edge_attr" in edge_data else [],
        usual_weight="edge_weight" if "edge_weight" in edge_data else "weight",
    )


def _pyg_batch(batch: Any) -> list[Foreign]:
    """By its `batch` vector: `to_data_list` would undo whatever changed after batching."""
    vector = getattr(batch, "batch", None)
    if vector is None:
        return [_pyg(data) for data in batch.to_data_list()]
    owners = vector.cpu().numpy()
    count = max(batch.num_graphs, int(owners.max(initial=-1)) + 1)
    return _cut_apart(_pyg(batch, count), owners, count)


def _cut_apart(whole: Foreign, owners: np.ndarray, count: int) -> list[Foreign]:
    """A batch's graphs, from each node's graph."""
    edges, size = whole.edges, len(owners)
    for part, data, rows in (
        ("node", whole.node_data, size),
        ("edge", whole.edge_data, len(edges)),
    ):
        for key, values in data.items():
            if len(values) != rows:
                raise ValueError(f"the batch has {rows} {part}s but {len(values)} rows of {key!r}")
    if edges.max(initial=-1) >= size:
        raise ValueError(f"an edge names node {edges.max()}, but the batch has {size} nodes")
    if (crossing := owners[edges[:, 0]] != owners[edges[:, 1]]).any():
        raise ValueError(f"an edge of graph {owners[edges[crossing][0, 0]]} leaves that graph")
    nodes_of, places = grouped(owners, count)

    def taken(data: dict[str, Any], rows: np.ndarray) -> dict[str, Any]:
        return {
            key: [values[row] for row in rows] if isinstance(values, list) else values[rows]
            for key, values in data.items()
        }

    return [
        dataclasses.replace(
            whole,
            nodes=range(len(nodes)),
            edges=places[edges[rows]],
            node_data=taken(whole.node_data, nodes),
            edge_data=taken(whole.edge_data, rows),
        )
        for nodes, rows in zip(nodes_of, grouped(owners[edges[:, 0]], count)[0], strict=True)
    ]


def grouped(owners: np.ndarray, count: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Each graph's rows, in order; and each row's place among those of its graph."""
    sizes, order = np.bincount(owners, minlength=count), np.argsort(owners, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.split(order, np.cumsum(sizes)[:-1]), places


def _jraph(batch: Any) -> list[Foreign]:
    def by_key(tree: Any, name: str, count: int) -> dict[str, Any]:
        data = {}
        for path, leaf in jax.tree.leaves_with_path(tree):
            key = jax.tree_util.keystr(path, simple=True, separator=".") or name
            data[key] = leaf if is_traced(leaf) else np.asarray(leaf)
            if data[key].shape[:1] != (count,):
                raise ValueError(
                    f"the GraphsTuple has {count} {name}, but {key!r} has shape {data[key].shape}"
                )
        return data

    if is_traced(batch.senders, batch.receivers, batch.n_node, batch.n_edge):
        raise ValueError("convert a GraphsTuple with jaxdidm.io.from_jraph outside jit or vmap")
    sizes, counts = np.asarray(batch.n_node), np.asarray(batch.n_edge)
    ends: Any = [] if batch.senders is None else np.column_stack([batch.senders, batch.receivers])
    edges, owners = checks.shaped_edges(ends), np.repeat(np.arange(len(sizes)), sizes)
    if len(edges) != counts.sum() or len(counts) != len(sizes):
        raise ValueError("the GraphsTuple's n_edge does not match its senders and n_node")
    if not sizes.all():
        raise ValueError(
            f"graph {sizes.argmin()} of the GraphsTuple has no nodes; "
            "if it is padding, remove it with jraph.unpad_with_graphs"
        )
    claimed = np.repeat(np.arange(len(sizes)), counts)
    leaving = (np.append(owners, -1)[np.minimum(edges, len(owners))] != claimed[:, None]).any(
        axis=1
    )
    if leaving.any():
        index = claimed[leaving][0]
        raise ValueError(f"an edge of graph {index} of the GraphsTuple leaves that graph")
    node_data = by_key(batch.nodes, "nodes", len(owners))
    edge_data = by_key(batch.edges, "edges", len(edges))
    whole = Foreign(
        converter="from_jraph",
        nodes=range(len(owners)),
        edges=edges,
        node_data=node_data,
        edge_data=edge_data,
        usual_features=[key for key in node_data if key != "node_weight"],
        usual_edge_features=[key for key in edge_data if key != "weight"],
    )
    return _cut_apart(whole, owners, len(sizes))


def _scipy(matrix: Any) -> Foreign:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"adjacency must be a square matrix; got shape {matrix.shape}")
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()  # a matrix's repeated entries add up, as SciPy defines it
    entries.eliminate_zeros()
    return Foreign(
        converter="from_scipy",
        nodes=range(matrix.shape[0]),
        edges=np.column_stack([entries.row, entries.col]).astype(np.int64),
        node_data={},
        edge_data={"weight": entries.data},
    )
