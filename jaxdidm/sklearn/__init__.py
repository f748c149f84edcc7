"""scikit-learn transformers that turn lists of graphs into precomputed distances or kernels."""

from jaxdidm._optional import require

require("sklearn", "jaxdidm.sklearn")

from jaxdidm.sklearn._distances import DistanceTransformer  # noqa: E402
from jaxdidm.sklearn._kernel import KernelTransformer  # noqa: E402
from jaxdidm.sklearn._learner import MetricLearner  # noqa: E402

__all__ = ["DistanceTransformer", "KernelTransformer", "MetricLearner"]
