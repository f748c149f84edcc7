"""What `read` returns."""

import dataclasses

import numpy as np

from jaxdidm._graph.graph import Graph
from jaxdidm.io._raw import Label


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dataset:
    """The graphs of one file, in the file's order.

    Attributes:
        graphs: the graphs.
        labels: each graph's class or regression target, or None if the file has none. Where only
            some graphs have one, it is an object array with None for the rest.
        names: each graph's name; without one, its position from 0, as text.
        features: which were chosen, such as `"labels"`; never `"auto"`.
        feature_names: a name for each feature column.
        encoding: for each column of node labels, its values in the order of the one-hot feature
            columns. None without such columns, and for molecules, whose columns are fixed.
        edge_encoding: the same for edge labels, if edge features were read.
        unused: what the file holds that no distance will see, such as `"edge labels"`.
        skipped: the place and the fault of each graph that `skip_invalid` left out.
    """

    graphs: list[Graph]
    labels: np.ndarray | None
    names: list[str]
    features: str
    encoding: tuple[tuple[Label, ...], ...] | None
    unused: tuple[str, ...]
    edge_encoding: tuple[tuple[Label, ...], ...] | None = None
    skipped: tuple[str, ...] = ()
    feature_names: tuple[str, ...] = ()

    def __repr__(self) -> str:
        count = len(self.graphs)
        unused = f"; unused: {', '.join(self.unused)}" if self.unused else ""
        skipped = f", {len(self.skipped)} skipped" if self.skipped else ""
        graphs = f"{count} graph{'s' * (count != 1)}{skipped}"
        return f"Dataset({graphs}; features: {self.features}{unused})"
