"""Graphs as rows of distances."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from jaxdidm._cascade.pair import Solver
from jaxdidm._metrics.base import Metric
from jaxdidm._metrics.didm import DEFAULT_METRIC
from jaxdidm.sklearn._base import GraphTransformer


class DistanceTransformer(GraphTransformer):
    """Each graph's distances to the training graphs, for estimators with `metric="precomputed"`.

    `X` is a list of graphs, of any kind that `pairwise` takes. A search can vary the metric's
    fields, as `metric__depth`.

    Args:
        metric, solver: as for `pairwise`.

    Attributes:
        graphs_: the training graphs.

    Example:
        >>> import jaxdidm as jd, networkx as nx
        >>> from sklearn.neighbors import KNeighborsClassifier
        >>> from sklearn.pipeline import make_pipeline
        >>> model = make_pipeline(
        ...     jd.sklearn.DistanceTransformer(), KNeighborsClassifier(1, metric="precomputed")
        ... )
        >>> model = model.fit([nx.path_graph(6), nx.complete_graph(6)], ["sparse", "dense"])
        >>> model.predict([nx.cycle_graph(7)]).tolist()
        ['sparse']
    """

    def __init__(self, *, metric: Metric = DEFAULT_METRIC, solver: Solver | None = None) -> None:
        self.metric = metric
        self.solver = solver

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the training graphs."""
        self.graphs_ = self._training(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """The training graphs' matrix: exactly symmetric, with each pair solved once."""
        return self.fit(X)._within_training()

    def transform(self, X: Any) -> np.ndarray:
        """`[graphs, training graphs]` distances."""
        check_is_fitted(self)
        return self._to_training(X)
