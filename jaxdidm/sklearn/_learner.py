"""A metric whose numbers come from labels."""

import math
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from jaxdidm._arrays import divide_or_zero, usual_settings, whole_number
from jaxdidm._cascade.pair import Solver
from jaxdidm._cascade.solve import chosen_solver
from jaxdidm._colours.colouring import colour, pack
from jaxdidm._metrics.base import Metric
from jaxdidm._metrics.didm import DEFAULT_METRIC, DIDM
from jaxdidm._metrics.learned_cost import require_columns
from jaxdidm._metrics.tree_mover import TreeMover
from jaxdidm._settings import checked_number
from jaxdidm.sklearn._base import GraphTransformer
from jaxdidm.sklearn._batches import Sampler
from jaxdidm.sklearn._start import scaled, starting_metrics
from jaxdidm.sklearn._targets import LEAST_LABELLED, Targets
from jaxdidm.sklearn._training import Training, kept, learn

# More would slow the checks and hardly sharpen them.
_MOST_HELD_OUT = 500
# Batches are drawn beforehand, to find their common shape. A longer run goes round them again.
_MOST_BATCHES = 1000


class MetricLearner(GraphTransformer):
    """Learns a metric from labels, and then gives distances as `DistanceTransformer` does.

    For `DIDM` it learns a weight for each feature column and each level, the scale above which
    distances between nodes flatten, and whether a graph's size counts. Adam maximises the labels'
    likelihood under a Gaussian process with the kernel `exp(-gamma * distance)`, on small batches
    of similar graphs.

    Args:
        metric: a `DIDM` or a `TreeMover`, which gives the depth and the starting numbers. A learned
            `DIDM` has `truncate=True`, and `normalize="nodes"` becomes the mean degree unless the
            graphs' degrees grow with their size. Under `TreeMover` or a cost of your own, no
            column weights are learned.
        random_state: as in scikit-learn. It draws the batches and the held-out graphs.
        solver: as for `pairwise`.
        deepen: whether to add levels, up to depth 4, while many nodes still share their colours.
            None means yes for the default metric, `DIDM()`, and no for any other.
        task: `"classes"` or `"numbers"`. With `"auto"`, classes are text, or whole numbers that
            repeat and have at most 32 values.
        max_steps: the most steps of Adam, each on all the pairs of one batch.
        batch_size: the most graphs in a batch. Large graphs come in smaller batches.
        learning_rate: the first step's size, in the weights' logarithms.
        validation_fraction: the share of labelled graphs, up to 500, that is held out to choose
            when to stop.
        progress: whether to show a bar on standard error. None means on a terminal only.

    Attributes:
        metric_: the learned metric, for any function that takes one.
        feature_importances_: each column's share in the distances; empty if none was learned.
        level_importances_: each level's share, from level 0, the feature cost.
        validation_loss_: the held-out labels' mean squared error, over the labels' variance: at the
            start, and then every 20 steps. `metric_` is from the last within a standard error of
            the least.
        n_iter_: the number of steps taken.
        graphs_: the training graphs, with or without labels.

    Example:
        >>> import jaxdidm as jd, numpy as np
        >>> features = np.random.default_rng(0).integers(3, size=(40, 3, 2))
        >>> graphs = [jd.Graph.from_edges([(0, 1), (1, 2)], own) for own in features]
        >>> learner = jd.sklearn.MetricLearner(jd.DIDM(depth=1), random_state=0)
        >>> learner.fit(graphs, features[..., 1].mean(axis=1)).feature_importances_.round(1)
        array([0., 1.])
    """

    def __init__(
        self,
        metric: Metric = DEFAULT_METRIC,
        random_state: Any = None,
        *,
        solver: Solver | None = None,
        deepen: bool | None = None,
        task: str = "auto",
        max_steps: int = 160,
        batch_size: int = 48,
        learning_rate: float = 0.1,
        validation_fraction: float = 0.15,
        progress: bool | None = None,
    ) -> None:
        self.metric = metric
        self.random_state = random_state
        self.solver = solver
        self.deepen = deepen
        self.task = task
        self.max_steps = max_steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_fraction = validation_fraction
        self.progress = progress

    def fit(self, X: Any, y: Any) -> Self:
        """Learn `metric_`. From a `Dataset` it takes the names of the feature columns too.

        `y` holds a label, or a row of them, for each graph. None and NaN are missing labels.
        """
        self._check_options()
        solver, graphs = chosen_solver(self.metric, self.solver), self._training(X)
        targets = Targets.of(y, len(graphs), self.task)
        packed = pack(graphs, self.metric, "X[{}]")
        names = getattr(X, "feature_names", ()) or None
        deepen = self.metric == DEFAULT_METRIC if self.deepen is None else self.deepen
        starts = starting_metrics(self.metric, packed, names, deepen)
        colourings = [colour(packed, start) for start in starts]

        random = check_random_state(self.random_state)
        labelled = random.permutation(targets.labelled())
        count = min(math.ceil(self.validation_fraction * len(labelled)), _MOST_HELD_OUT)
        held_out, rest = np.split(labelled, [min(count, len(labelled) - 2)])
        sampler = Sampler(colourings[0], self.batch_size, random)
        checked = list(sampler.checking(held_out, rest))
        batches = [sampler.training(rest) for _ in range(min(self.max_steps, _MOST_BATCHES))]
        with usual_settings():
            rivals = [
                Training(start, solver, colouring, targets, batches, checked)
                for start, colouring in zip(starts, colourings, strict=True)
            ]
            training, checks = learn(rivals, self.max_steps, self.learning_rate, self.progress)
            factors = kept(checks).factors
            parts = training.elasticities(factors)

        self.metric_, self.graphs_ = scaled(training.start, factors), graphs
        self.feature_importances_, self.level_importances_ = (
            divide_or_zero(own, own.sum()) for own in (parts.columns, parts.levels)
        )
        self.validation_loss_ = np.array([check.held_out.mean() for check in checks])
        self.n_iter_ = checks[-1].steps
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """The training graphs' matrix under the learned metric, exactly symmetric."""
        return self.fit(X, y)._within_training()

    def transform(self, X: Any) -> np.ndarray:
        """`[graphs, training graphs]` distances under the learned metric."""
        check_is_fitted(self)
        require_columns(self.metric_, getattr(X, "feature_names", ()), "X")
        return self._to_training(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def _fitted_metric(self) -> Metric:
        return self.metric_

    def _check_options(self) -> None:
        if not isinstance(self.metric, DIDM | TreeMover):
            raise ValueError(
                f"metric must be a DIDM or a TreeMover, which have weights to learn; "
                f"got {self.metric!r}"
            )
        if self.deepen not in (True, False, None):
            raise ValueError(f"deepen must be True, False or None; got {self.deepen!r}")
        whole_number(self.max_steps, "max_steps", 1)
        whole_number(self.batch_size, "batch_size", LEAST_LABELLED)
        checked_number(self.learning_rate, "learning_rate", positive=True)
        if checked_number(self.validation_fraction, "validation_fraction", positive=True) >= 1:
            raise ValueError(f"validation_fraction must be below 1; got {self.validation_fraction}")
