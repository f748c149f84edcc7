"""From raw graphs to a `Dataset`: the one place that chooses and encodes features."""

import warnings
from typing import Any

import numpy as np

from jaxdidm._graph import structure
from jaxdidm._graph.codes import Features
from jaxdidm._memory import require_host
from jaxdidm.io import _chemistry, _encoding, _structure
from jaxdidm.io._dataset import Dataset
from jaxdidm.io._edge_features import EdgeFeatures
from jaxdidm.io._encoding import Encoding, Fixed, OneHot
from jaxdidm.io._options import Options
from jaxdidm.io._raw import Incomplete, RawGraph, RawSet

FEATURES = ("auto", "labels", "attributes", "degree", "constant", "chemistry", "structure")
_STORED = ("labels", "attributes")
# In a smaller graph, classes may well all differ.
_FEWEST_NAMES = 8


def require_known(features: str) -> None:
    if not isinstance(features, str) or features not in FEATURES:
        raise ValueError(f"features must be one of {', '.join(FEATURES)}; got {features!r}")


def encode(
    sets: list[RawSet],
    features: str,
    options: Options,
    encoding: Encoding | None = None,
    edge_encoding: Encoding | None = None,
) -> list[Dataset]:
    """One `Dataset` for each set, all with the same feature columns."""
    for raw_set in sets:
        require_graphs(raw_set.source, len(raw_set.graphs), raw_set.skipped, raw_set.molecules)
        if features == "chemistry" and not raw_set.molecules:
            raise ValueError(f"{raw_set.source} holds no molecules, which chemistry features need")
    if encoding is not None and features not in ("auto", "labels", "structure"):
        raise ValueError(f"an encoding applies to labels, but features is {features!r}")
    if edge_encoding is not None and not options.edge_features:
        raise ValueError("an edge_encoding needs edge_features=True")
    kind = "attributes" if features == "chemistry" else features
    if features in ("auto", "structure"):
        kind = _automatic(sets) if encoding is None else "labels"
        features = kind if features == "auto" else features
    width = _common_width(sets, kind) if kind in _STORED else 1
    encoder = _label_encoder(sets, encoding, width) if kind == "labels" else None
    width = encoder.width if encoder and encoder.width <= _encoding.MOST_DENSE_COLUMNS else width
    on_edges = EdgeFeatures(sets, edge_encoding) if options.edge_features else None
    per_edge = on_edges.width if on_edges else 0
    everything = (raw for raw_set in sets for raw in raw_set.graphs)
    entries = sum(raw.num_nodes * width + 2 * len(raw.edges) * per_edge for raw in everything)
    require_host(8 * entries, f"{sets[0].source}, with {width + per_edge:,} feature columns,")
    return [_dataset(raw_set, features, kind, encoder, on_edges) for raw_set in sets]


def require_graphs(source: str, count: int, skipped: tuple[str, ...], molecules: bool) -> None:
    if skipped and not count:
        kind = "molecule" if molecules else "graph"
        raise ValueError(f"{source} holds no valid {kind}; the first fault is in {skipped[0]}")
    if not count:
        raise ValueError(f"{source} holds no graphs")


def _automatic(sets: list[RawSet]) -> str:
    graphs = [raw for raw_set in sets for raw in raw_set.graphs]
    present = [kind for kind in _STORED if _any_has(graphs, kind)] + ["degree"]
    chosen = any(own.molecules or "node_label" in own.found for own in sets)
    if present[0] != "labels" or chosen or not all(map(_labels_all_differ, graphs)):
        return present[0]
    named = all(own.labels_name_nodes or not _any_has(own.graphs, "labels") for own in sets)
    numbered = all(
        str(x).isdecimal() for raw in graphs for x in (_stored(raw, "labels") or [[]])[0]
    )
    if not numbered if named else max(raw.num_nodes for raw in graphs) >= _FEWEST_NAMES:
        warnings.warn(
            f"{sets[0].source}: no two nodes of a graph share a label, so these may be names; "
            f"the features are {present[named]}. Choose labels or {present[1]} (features=, or "
            "--features)",
            stacklevel=1,
        )
    return present[named]


def _labels_all_differ(raw: RawGraph) -> bool:
    labels = raw.node_labels
    return labels is None or (isinstance(labels, list) and len(set(labels[0])) == raw.num_nodes)


def _stored(raw: RawGraph, kind: str) -> Any:
    return raw.node_labels if kind == "labels" else raw.node_attributes


def _any_has(graphs: list[RawGraph], kind: str) -> bool:
    return any(_stored(raw, kind) is not None for raw in graphs)


def _common_width(sets: list[RawSet], kind: str) -> int:
    """The number of label or attribute columns, once every node is known to have them."""
    remedy = "add them or choose other features, such as degree"
    first, width = sets[0].graphs[0], 0
    for raw_set in sets:
        if not _any_has(raw_set.graphs, kind):
            raise ValueError(f"{raw_set.source} has no node {kind}; {remedy}")
        for raw in raw_set.graphs:
            data = _stored(raw, kind)
            if data is None:
                raise ValueError(f"{raw.place}: no node {kind}, unlike other graphs; {remedy}")
            if isinstance(data, Incomplete):
                raise ValueError(f"{data.reason}; mend it or choose other features, such as degree")
            columns = len(data) if kind == "labels" else data.shape[1]
            width = width or columns
            if columns != width:
                raise ValueError(
                    f"{raw.place}: the number of columns of node {kind} is {columns}, "
                    f"but {width} in {first.place}"
                )
    return width


def _label_encoder(sets: list[RawSet], encoding: Encoding | None, columns: int) -> OneHot | Fixed:
    if encoding is None:
        if all(raw_set.molecules for raw_set in sets):
            return _encoding.atoms()
        graphs = (raw for raw_set in sets for raw in raw_set.graphs)
        encoding = _encoding.labels_in([(_stored(x, "labels"), x.place) for x in graphs], "node")
    return OneHot(encoding, columns, "node")


def _dataset(
    raw_set: RawSet,
    features: str,
    kind: str,
    encoder: OneHot | Fixed | None,
    on_edges: EdgeFeatures | None,
) -> Dataset:
    def features_of(raw: RawGraph) -> Features:
        if encoder is not None:
            return encoder(_stored(raw, "labels"), raw.place)
        if kind == "attributes":
            return _stored(raw, kind)
        return _structure.degrees(raw) if kind == "degree" else np.ones(raw.num_nodes)

    passed_over = [x for x in _STORED if x != kind and _any_has(raw_set.graphs, x)]
    passed_over *= features != "chemistry"
    graphs = _structure.build(raw_set.graphs, features_of, on_edges)
    return Dataset(
        graphs=list(map(structure.appended, graphs)) if features == "structure" else graphs,
        labels=_graph_labels([raw.label for raw in raw_set.graphs]),
        names=[raw.name or str(index) for index, raw in enumerate(raw_set.graphs)],
        features=features,
        feature_names=_column_names(raw_set.graphs[0], features, kind, encoder),
        encoding=encoder.encoding if encoder else None,
        edge_encoding=on_edges.encoding if on_edges else None,
        skipped=raw_set.skipped,
        unused=(*(f"node {x}" for x in passed_over), *raw_set.unused),
    )


def _column_names(
    raw: RawGraph, features: str, kind: str, encoder: OneHot | Fixed | None
) -> tuple[str, ...]:
    if features == "chemistry":
        return _chemistry.COLUMNS
    names = encoder.names if encoder else (kind,)
    if kind == "attributes":
        names = tuple(f"attribute {at}" for at in range(_stored(raw, kind).shape[1]))
    return names + structure.COLUMNS * (features == "structure")


def _graph_labels(labels: list[Any]) -> np.ndarray | None:
    if all(label is None for label in labels):
        return None
    kinds = {
        len(label) if isinstance(label, list) else (isinstance(label, str), label is None)
        for label in labels
    }
    # NumPy would turn the numbers of a mixed list into text.
    if len(kinds) == 1 and isinstance(labels[0], list):
        return np.array(
            labels, object if any(isinstance(x, str) for y in labels for x in y) else None
        )
    return np.array(labels) if len(kinds) == 1 else np.fromiter(labels, object, len(labels))
