"""Graphs as rows of a positive semidefinite kernel."""

import numbers
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_array, check_is_fitted

from jaxdidm._cascade.pair import Solver
from jaxdidm._memory import require_host
from jaxdidm._metrics.base import Metric
from jaxdidm._metrics.didm import DEFAULT_METRIC
from jaxdidm.sklearn._base import GraphTransformer

# How many times a row's part along the negative eigenvectors is taken away.
_REPAIRS = {"clip": 1, "flip": 2, None: 0}
# The distances, the kernel, and what the eigendecomposition holds.
_MATRICES_AT_ONCE = 6


class KernelTransformer(GraphTransformer):
    """The kernel `exp(-gamma * distance)`, repaired, for estimators with `kernel="precomputed"`.

    That kernel can be indefinite. The repair is a linear map of its rows, found from the training
    matrix, and `transform` applies the same map to new rows. So a training graph gets the same row
    from `fit_transform` and `transform`, and no row depends on the other test graphs.

    Args:
        metric: as for `pairwise`. With `"precomputed"`, `X` holds distances to the training graphs.
        solver: as for `pairwise`.
        gamma: a number above 0, or `"median"` for 1 over the median positive training distance.
        repair: `"clip"` sets negative eigenvalues to 0, `"flip"` changes their sign, and None
            leaves the kernel as it is.

    Attributes:
        graphs_: the training graphs, unless distances are precomputed.
        gamma_: the gamma used.

    Example:
        >>> import jaxdidm as jd, networkx as nx
        >>> from sklearn.pipeline import make_pipeline
        >>> from sklearn.svm import SVC
        >>> model = make_pipeline(jd.sklearn.KernelTransformer(), SVC(kernel="precomputed"))
        >>> model = model.fit([nx.path_graph(6), nx.complete_graph(6)], ["sparse", "dense"])
        >>> model.predict([nx.complete_graph(5)]).tolist()
        ['dense']
    """

    def __init__(
        self,
        *,
        metric: Metric | str = DEFAULT_METRIC,
        solver: Solver | None = None,
        gamma: float | str = "median",
        repair: str | None = "clip",
    ) -> None:
        self.metric = metric
        self.solver = solver
        self.gamma = gamma
        self.repair = repair

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find gamma and the repair, from all the distances between the training graphs."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """The training graphs' kernel matrix, exactly symmetric."""
        self._check_options()
        if self.metric == "precomputed":
            distances = _checked_square(X)
            _require_room(len(distances))
        else:
            self.graphs_ = self._training(X)
            _require_room(len(self.graphs_))
            distances = self._within_training().astype(np.float64, copy=False)
        self.gamma_ = _median_gamma(distances) if self.gamma == "median" else float(self.gamma)
        kernel = np.exp(-self.gamma_ * distances)
        self._negative = np.zeros((len(kernel), 0))
        if self.repair is not None:
            values, vectors = np.linalg.eigh(kernel)
            # Duplicate graphs give eigenvalues of 0, to which rounding gives either sign.
            rounding = len(kernel) * np.finfo(float).eps * values[-1]
            self._negative = np.sqrt(_REPAIRS[self.repair]) * vectors[:, values < -rounding]
        kernel = self._repaired(kernel)
        return (kernel + kernel.T) / 2

    def transform(self, X: Any) -> np.ndarray:
        """`[graphs, training graphs]` kernel values."""
        check_is_fitted(self, "gamma_")
        distances = _checked(X) if self.metric == "precomputed" else self._to_training(X)
        if distances.shape[1] != len(self._negative):
            raise ValueError(
                f"X needs a column for each of the {len(self._negative):,} training graphs; "
                f"got {distances.shape[1]:,}"
            )
        return self._repaired(np.exp(-self.gamma_ * distances.astype(np.float64, copy=False)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # This makes cross-validation cut the columns as well as the rows.
        tags.input_tags.pairwise = tags.input_tags.two_d_array = self.metric == "precomputed"
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self._negative)

    def _repaired(self, rows: np.ndarray) -> np.ndarray:
        return rows - (rows @ self._negative) @ self._negative.T

    def _check_options(self) -> None:
        is_number = isinstance(self.gamma, numbers.Real) and 0 < float(self.gamma) < np.inf
        if not is_number and not (isinstance(self.gamma, str) and self.gamma == "median"):
            raise ValueError(f'gamma must be a number above 0 or "median"; got {self.gamma!r}')
        if self.repair not in list(_REPAIRS):
            raise ValueError(f'repair must be "clip", "flip" or None; got {self.repair!r}')


def _median_gamma(distances: np.ndarray) -> float:
    positive = distances[distances > 1e-9 * distances.max()]
    return 1 / float(np.median(positive)) if len(positive) else 1.0


def _require_room(count: int) -> None:
    require_host(_MATRICES_AT_ONCE * 8 * count**2, f"a kernel on {count:,} graphs")


def _checked(distances: Any) -> np.ndarray:
    return check_array(np.asarray(distances), dtype=np.float64, ensure_non_negative=True)


def _checked_square(given: Any) -> np.ndarray:
    distances = _checked(given)
    height, width = distances.shape
    if height != width or (distances - distances.T).max() > 1e-5 * distances.max():
        raise ValueError(
            f"fit needs a symmetric matrix of distances; this {height:,} x {width:,} one is not"
        )
    return distances
