"""Whole sets of graphs: compare two, choose representatives of one, or split it with a wide gap.

Throughout, two graphs are "the same" if they are at distance 0, which does not make them
isomorphic. All distances are exact, in float64.
"""

from jaxdidm.sets._compare import Comparison, compare
from jaxdidm.sets._medoids import Medoids, medoids
from jaxdidm.sets._split import Split, split

__all__ = ["Comparison", "Medoids", "Split", "compare", "medoids", "split"]
