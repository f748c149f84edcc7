"""Graphs of networkx, PyTorch Geometric, jraph and SciPy, recognised without importing those.

Each library's object is first described as a `Foreign`; `convert` then chooses what its data mean.
"""

import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxdidm._arrays import Array, as_floats, is_traced, namespace
from jaxdidm._graph import checks
from jaxdidm._graph.graph import Graph, require_single
from jaxdidm._memory import DENSE_BYTES, require_host

Keys = str | Sequence[str] | bool | None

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
        parts = list(map(_pyg, given.to_data_list()))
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
        parts, remedy = list(map(_pyg, given.to_data_list())), "to_data_list"
    elif library is None:
        return None
    else:
        return {"networkx": _networkx, "torch_geometric": _pyg, "scipy": _scipy}[library](given)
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
    """A sparse graph if it is undirected or each edge has an equal reverse; else a dense one."""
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
    reverse = np.argsort(edges @ [1, size])
    if undirected or (
        np.array_equal(edges[reverse, ::-1], edges) and np.array_equal(values[reverse], values)
    ):
        return Graph.from_edges(
            edges,
            features,
            edge_weights=values[:, 0],
            node_weights=node_weights,
            edge_features=None if edge_features is None else values[:, 1:],
        )
    require_host(
        DENSE_BYTES * size * size * values.shape[1],
        f"a graph of {size:,} nodes that is directed, and so stored densely,",
    )
    dense = np.zeros((size, size, values.shape[1]))
    dense[tuple(edges.T)] = values
    return Graph.from_dense(
        dense[..., 0],
        features,
        node_weights=node_weights,
        edge_features=None if edge_features is None else dense[..., 1:],
    )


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
        key = key if isinstance(key, str) else usual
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
        keys = usual if keys is True else [keys] if isinstance(keys, str) else keys or []
        blocks = [self._block(key, categories.get(key)) for key in keys]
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


def _pyg(data: Any) -> Foreign:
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
    edges, size = checks.shaped_edges(index.T), int(data.num_nodes or 0)
    node_data, edge_data = {}, {}
    for key, value in data.to_dict().items():
        if key in _PYG_BOOKKEEPING or key.endswith(("_mask", "_id")):
            continue
        if not isinstance(value, list) and not getattr(value, "ndim", 0):
            continue
        # Data of the whole graph has one row, so that length says nothing.
        fits_nodes, fits_edges = (len(value) == count != 1 for count in (size, len(edges)))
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
    node_cuts = np.append(0, np.cumsum(np.asarray(batch.n_node))).tolist()
    edge_cuts = np.append(0, np.cumsum(np.asarray(batch.n_edge))).tolist()
    ends: Any = [] if batch.senders is None else np.column_stack([batch.senders, batch.receivers])
    edges = checks.shaped_edges(ends)
    if len(edges) != edge_cuts[-1] or len(edge_cuts) != len(node_cuts):
        raise ValueError("the GraphsTuple's n_edge does not match its senders and n_node")
    node_data = by_key(batch.nodes, "nodes", node_cuts[-1])
    edge_data = by_key(batch.edges, "edges", edge_cuts[-1])
    graphs = []
    for index in range(len(node_cuts) - 1):
        nodes, rows = slice(*node_cuts[index : index + 2]), slice(*edge_cuts[index : index + 2])
        if nodes.start == nodes.stop:
            raise ValueError(
                f"graph {index} of the GraphsTuple has no nodes; "
                "if it is padding, remove it with jraph.unpad_with_graphs"
            )
        if ((edges[rows] < nodes.start) | (edges[rows] >= nodes.stop)).any():
            raise ValueError(f"an edge of graph {index} of the GraphsTuple leaves that graph")
        graphs.append(
            Foreign(
                converter="from_jraph",
                nodes=range(nodes.stop - nodes.start),
                edges=edges[rows] - nodes.start,
                node_data={key: values[nodes] for key, values in node_data.items()},
                edge_data={key: values[rows] for key, values in edge_data.items()},
                usual_features=[key for key in node_data if key != "node_weight"],
                usual_edge_features=[key for key in edge_data if key != "weight"],
            )
        )
    return graphs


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
