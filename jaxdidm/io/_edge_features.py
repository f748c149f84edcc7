"""Edge labels and edge attributes, joined into edge features."""

import numpy as np

from jaxdidm.io import _encoding
from jaxdidm.io._raw import Incomplete, RawGraph, RawSet

_REMEDY = "read without edge features"


class EdgeFeatures:
    """The labels' columns and then the attributes, alike for all the sets."""

    def __init__(self, sets: list[RawSet], encoding: _encoding.Encoding | None) -> None:
        graphs = [raw for raw_set in sets for raw in raw_set.graphs if len(raw.edges)]
        for raw in graphs:
            if _widths(raw) == (0, 0):
                raise ValueError(f"{raw.place}: no edge labels or attributes; {_REMEDY}")
            if _widths(raw) != _widths(graphs[0]):
                raise ValueError(
                    f"{raw.place}: the numbers of columns of edge labels and attributes are "
                    f"{_widths(raw)}, but {_widths(graphs[0])} in {graphs[0].place}"
                )
        label_columns, self.width = _widths(graphs[0]) if graphs else (len(encoding or ()), 0)
        self._encoder: _encoding.OneHot | _encoding.Fixed | None = None
        if encoding is not None:
            self._encoder = _encoding.OneHot(encoding, label_columns, "edge")
        elif all(raw_set.molecules for raw_set in sets):
            self._encoder = _encoding.bonds()
        elif label_columns:
            labelled = [(x.edge_labels, x.place) for x in graphs if isinstance(x.edge_labels, list)]
            labels = _encoding.labels_in(labelled, "edge")
            self._encoder = _encoding.OneHot(labels, label_columns, "edge")
        elif not graphs:
            raise ValueError(f"{sets[0].source} has no edges; {_REMEDY}")
        self.encoding = self._encoder.encoding if self._encoder else None
        self.width += self._encoder.width if self._encoder else 0

    def __call__(self, raw: RawGraph) -> np.ndarray:
        if not len(raw.edges):
            return np.zeros((0, self.width))
        blocks = []
        if self._encoder and isinstance(raw.edge_labels, list):
            blocks.append(np.asarray(self._encoder(raw.edge_labels, raw.place)))
        if isinstance(raw.edge_attributes, np.ndarray):
            blocks.append(raw.edge_attributes)
        return np.concatenate(blocks, axis=1)


def _widths(raw: RawGraph) -> tuple[int, int]:
    for data in (raw.edge_labels, raw.edge_attributes):
        if isinstance(data, Incomplete):
            raise ValueError(f"{data.reason}; mend it or {_REMEDY}")
    return (
        len(raw.edge_labels) if isinstance(raw.edge_labels, list) else 0,
        raw.edge_attributes.shape[1] if isinstance(raw.edge_attributes, np.ndarray) else 0,
    )
