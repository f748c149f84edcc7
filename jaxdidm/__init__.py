"""How different two attributed graphs are, as a graph neural network sees them."""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING

from jaxdidm._cascade.solution import Solution
from jaxdidm._cascade.solve import distance, solve
from jaxdidm._collections.cdist import cdist
from jaxdidm._collections.index import Index, nearest, within
from jaxdidm._collections.metric_files import load_metric, save_metric
from jaxdidm._collections.node_distances import node_distances
from jaxdidm._collections.pairwise import DistanceMatrix, pairwise
from jaxdidm._collections.search import Matches, Neighbours
from jaxdidm._graph.graph import Graph
from jaxdidm._graph.padding import stack
from jaxdidm._metrics.base import Metric, Rule
from jaxdidm._metrics.boker import Boker
from jaxdidm._metrics.didm import DIDM
from jaxdidm._metrics.prokhorov import Prokhorov
from jaxdidm._metrics.tree_mover import TreeMover
from jaxdidm._metrics.wl import WL
from jaxdidm._solvers.exact.solver import Exact
from jaxdidm._solvers.sinkhorn.solver import Sinkhorn

if TYPE_CHECKING:
    from jaxdidm import graphons, io, nn, refinement, sets
    from jaxdidm import plot as plot
    from jaxdidm import sklearn as sklearn

__version__ = "0.1.0"

# `plot` and `sklearn` are left out, so that `import *` works without their extras.
__all__ = [
    "DIDM",
    "WL",
    "Boker",
    "DistanceMatrix",
    "Exact",
    "Graph",
    "Index",
    "Matches",
    "Metric",
    "Neighbours",
    "Prokhorov",
    "Rule",
    "Sinkhorn",
    "Solution",
    "TreeMover",
    "cdist",
    "distance",
    "graphons",
    "io",
    "load_metric",
    "nearest",
    "nn",
    "node_distances",
    "pairwise",
    "refinement",
    "save_metric",
    "sets",
    "solve",
    "stack",
    "within",
]

# Pickles, such as a fitted scikit-learn estimator's, name the modules that their classes had.
for _old in (
    *(f"_distances.metrics.{name}" for name in ("boker", "didm", "prokhorov", "tree_mover", "wl")),
    *("_distances", "_distances.metrics", "_distances.solution", "_collections.matrix"),
    *("_transport", "_transport.exact", "_transport.sinkhorn"),
):
    sys.modules[f"{__name__}.{_old}"] = sys.modules[__name__]


def __getattr__(name: str) -> ModuleType:
    # The topic packages load on first use, which keeps `import jaxdidm` light.
    if name in ("graphons", "io", "nn", "plot", "refinement", "sets", "sklearn"):
        return importlib.import_module(f"jaxdidm.{name}")
    raise AttributeError(f"module 'jaxdidm' has no attribute {name!r}")
