"""From raw graphs to a `Dataset`: the one place that chooses and encodes features."""

from typing import Any

import numpy as np

from jaxdidm._memory import require_host
from jaxdidm.io import _encoding, _structure
from jaxdidm.io._dataset import Dataset
from jaxdidm.io._edge_features import EdgeFeatures
from jaxdidm.io._encoding import Encoding, Fixed, OneHot
from jaxdidm.io._raw import Incomplete, RawGraph, RawSet

FEATURES = ("auto", "labels", "attributes", "degree", "constant")
_STORED = ("labels", "attributes")


def require_known(features: str) -> None:
    if not isinstance(features, str) or features not in FEATURES:
        raise ValueError(f"features must be one of {', '.join(FEATURES)}; got {features!r}")


def encode(
    sets: list[RawSet],
    features: str,
    encoding: Encoding | None,
    edge_features: bool,
    edge_encoding: Encoding | None,
) -> list[Dataset]:
    """One `Dataset` for each set, all with the same feature columns."""
    for raw_set in sets:
        if not raw_set.graphs:
            raise ValueError(f"{raw_set.source} holds no graphs")
    everything = [raw for raw_set in sets for raw in raw_set.graphs]
    if encoding is not None and features not in ("auto", "labels"):
        raise ValueError(f"an encoding applies to labels, but features is {features!r}")
    if features == "auto":
        present = (kind for kind in _STORED if _any_has(everything, kind))
        features = next(present, "degree") if encoding is None else "labels"
    width = _common_width(sets, features) if features in _STORED else 1
    encoder = _label_encoder(sets, encoding, width) if features == "labels" else None
    width = encoder.width if encoder else width
    on_edges = EdgeFeatures(sets, edge_encoding) if edge_features else None
    per_edge = on_edges.width if on_edges else 0
    entries = sum(
        raw.num_nodes * width
        + (raw.num_nodes**2 * (1 + per_edge) if raw.directed else 2 * len(raw.edges) * per_edge)
        for raw in everything
    )
    require_host(8 * entries, f"{sets[0].source}, with {width + per_edge:,} feature columns,")
    return [_dataset(raw_set, features, encoder, on_edges) for raw_set in sets]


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
    raw_set: RawSet, features: str, encoder: OneHot | Fixed | None, on_edges: EdgeFeatures | None
) -> Dataset:
    def features_of(raw: RawGraph) -> np.ndarray:
        if encoder is not None:
            return encoder(_stored(raw, "labels"), raw.place)
        if features == "attributes":
            return _stored(raw, features)
        return _structure.degrees(raw) if features == "degree" else np.ones(raw.num_nodes)

    passed_over = [kind for kind in _STORED if kind != features and _any_has(raw_set.graphs, kind)]
    return Dataset(
        graphs=_structure.build(raw_set.graphs, features_of, on_edges),
        labels=_graph_labels([raw.label for raw in raw_set.graphs]),
        names=[raw.name or str(index) for index, raw in enumerate(raw_set.graphs)],
        features=features,
        encoding=encoder.encoding if encoder else None,
        edge_encoding=on_edges.encoding if on_edges else None,
        skipped=raw_set.skipped,
        unused=(*(f"node {kind}" for kind in passed_over), *raw_set.unused),
    )


def _graph_labels(labels: list[Any]) -> np.ndarray | None:
    if all(label is None for label in labels):
        return None
    kinds = {
        len(label) if isinstance(label, list) else (isinstance(label, str), label is None)
        for label in labels
    }
    # NumPy would turn the numbers of a mixed list into text.
    return np.array(labels) if len(kinds) == 1 else np.fromiter(labels, object, len(labels))
