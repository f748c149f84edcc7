"""What the transformers share: the training graphs, and distances to them."""

import dataclasses
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from jaxdidm._cascade.solve import chosen_solver
from jaxdidm._collections.pairwise import pairwise
from jaxdidm._graph.graph import Graph
from jaxdidm._graph.padding import as_list


class GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    metric: Any
    solver: Any
    graphs_: list[Graph]

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. A name such as `metric__depth` replaces that field of the metric."""
        fields: dict[str, dict[str, Any]] = {"metric": {}, "solver": {}}
        for name in list(params):
            owner, _, field = name.partition("__")
            if field and owner in fields:
                fields[owner][field] = params.pop(name)
        super().set_params(**params)
        for owner, changes in fields.items():
            if changes:
                current = getattr(self, owner)
                try:
                    setattr(self, owner, dataclasses.replace(current, **changes))
                except TypeError:
                    raise ValueError(
                        f"cannot set {', '.join(changes)} of the {owner}, {current!r}"
                    ) from None
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    @property
    def _n_features_out(self) -> int:
        """scikit-learn names the columns from this, which `set_output` needs."""
        return len(self.graphs_)

    def _fitted_metric(self) -> Any:
        return self.metric

    def _training(self, graphs: Any) -> list[Graph]:
        listed = self._listed(graphs)
        if not listed:
            raise ValueError("fit needs at least one graph")
        return listed

    def _within_training(self) -> np.ndarray:
        return pairwise(self.graphs_, metric=self._fitted_metric(), solver=self.solver).value

    def _to_training(self, graphs: Any) -> np.ndarray:
        listed, metric = self._listed(graphs), self._fitted_metric()
        return pairwise(listed, self.graphs_, metric=metric, solver=self.solver).value

    def _listed(self, graphs: Any) -> list[Graph]:
        chosen_solver(self.metric, self.solver)
        return as_list(
            graphs,
            "X",
            same_columns=self.metric.rule().features,
            edge_features=self.metric.rule().edge_features,
        )
