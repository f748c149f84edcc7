"""From raw graphs to a `Dataset`: the one place that chooses and encodes features."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxdidm._distances.memory import require_host
from jaxdidm.io import _structure
from jaxdidm.io._dataset import Dataset
from jaxdidm.io._raw import Incomplete, Label, RawGraph, RawSet

FEATURES = ("auto", "labels", "attributes", "degree", "constant")
_STORED = ("labels", "attributes")


def require_known(features: str) -> None:
    if not isinstance(features, str) or features not in FEATURES:
        raise ValueError(f"features must be one of {', '.join(FEATURES)}; got {features!r}")


def encode(
    sets: list[RawSet], features: str, encoding: Sequence[Sequence[Label]] | None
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
    one_hot = None
    if features == "labels":
        one_hot = _OneHot(_labels_in(everything, width) if encoding is None else encoding, width)
        width = one_hot.width
    entries = sum(raw.num_nodes * (width + raw.directed * raw.num_nodes) for raw in everything)
    require_host(8 * entries, f"{sets[0].source}, with {width:,} feature columns,")
    return [_dataset(raw_set, features, one_hot) for raw_set in sets]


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


def _labels_in(graphs: list[RawGraph], num_columns: int) -> list[list[Label]]:
    """Each column's distinct values, sorted, so that the order of graphs plays no part."""
    first_seen: list[dict[Label, str]] = [{} for _ in range(num_columns)]
    for raw in reversed(graphs):
        for places, column in zip(first_seen, _stored(raw, "labels"), strict=True):
            places.update(dict.fromkeys(column, raw.place))
    for places in first_seen:
        for label, place in places.items():
            if not isinstance(label, str) and str(label) in places:
                raise ValueError(
                    f"{places[str(label)]}: the node label {str(label)!r} is text here "
                    f"but a number in {place}; write it one way"
                )
    return [sorted(places, key=lambda x: (isinstance(x, str), x)) for places in first_seen]


class _OneHot:
    """One block of feature columns for each column of labels."""

    def __init__(self, encoding: Sequence[Sequence[Label]], num_columns: int) -> None:
        if not _is_encoding(encoding):
            raise ValueError(
                "encoding must hold a list of distinct labels for each label column, "
                f'such as [["C", "N", "O"]]; got {encoding!r:.80}'
            )
        if len(encoding) != num_columns:
            raise ValueError(
                f"the number of label columns is {num_columns}, but {len(encoding)} in the encoding"
            )
        self.encoding = tuple(tuple(labels) for labels in encoding)
        self.width = 0
        self._positions = []
        for labels in self.encoding:
            self._positions.append({label: at for at, label in enumerate(labels, self.width)})
            self.width += len(labels)

    def __call__(self, raw: RawGraph) -> np.ndarray:
        features, nodes = np.zeros((raw.num_nodes, self.width)), np.arange(raw.num_nodes)
        for positions, column in zip(self._positions, _stored(raw, "labels"), strict=True):
            try:
                features[nodes, [positions[label] for label in column]] = 1
            except KeyError as error:
                raise ValueError(
                    f"{raw.place}: the encoding lacks the node label {error}; "
                    "read both sets with read_together"
                ) from None
        return features


def _is_encoding(encoding: Any) -> bool:
    return isinstance(encoding, list | tuple) and all(
        isinstance(labels, list | tuple)
        and all(np.isscalar(label) for label in labels)
        and len(set(labels)) == len(labels)
        for labels in encoding
    )


def _dataset(raw_set: RawSet, features: str, one_hot: _OneHot | None) -> Dataset:
    def features_of(raw: RawGraph) -> np.ndarray:
        if one_hot is not None:
            return one_hot(raw)
        if features == "attributes":
            return _stored(raw, features)
        return _structure.degrees(raw) if features == "degree" else np.ones(raw.num_nodes)

    passed_over = [kind for kind in _STORED if kind != features and _any_has(raw_set.graphs, kind)]
    return Dataset(
        graphs=_structure.build(raw_set.graphs, features_of),
        labels=_graph_labels([raw.label for raw in raw_set.graphs]),
        names=[raw.name or str(index) for index, raw in enumerate(raw_set.graphs)],
        features=features,
        encoding=None if one_hot is None else one_hot.encoding,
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
