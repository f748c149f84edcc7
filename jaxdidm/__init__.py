"""How different two attributed graphs are, as a graph neural network sees them."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from jaxdidm._collections.matrix import DistanceMatrix
from jaxdidm._collections.pairwise import pairwise
from jaxdidm._collections.search import Matches, Neighbours, nearest, within
from jaxdidm._distances.metrics.boker import Boker
from jaxdidm._distances.metrics.didm import DIDM
from jaxdidm._distances.metrics.prokhorov import Prokhorov
from jaxdidm._distances.metrics.tree_mover import TreeMover
from jaxdidm._distances.metrics.wl import WL
from jaxdidm._distances.solution import Solution
from jaxdidm._distances.solve import distance, solve
from jaxdidm._graph.graph import Graph
from jaxdidm._graph.padding import stack
from jaxdidm._transport.exact import Exact
from jaxdidm._transport.sinkhorn import Sinkhorn

if TYPE_CHECKING:
    from jaxdidm import graphons, io, nn, refinement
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
    "Matches",
    "Neighbours",
    "Prokhorov",
    "Sinkhorn",
    "Solution",
    "TreeMover",
    "distance",
    "graphons",
    "io",
    "nearest",
    "nn",
    "pairwise",
    "refinement",
    "solve",
    "stack",
    "within",
]


def __getattr__(name: str) -> ModuleType:
    # The topic packages load on first use, which keeps `import jaxdidm` light.
    if name in ("graphons", "io", "nn", "plot", "refinement", "sklearn"):
        return importlib.import_module(f"jaxdidm.{name}")
    raise AttributeError(f"module 'jaxdidm' has no attribute {name!r}")
