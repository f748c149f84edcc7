"""The classical Weisfeiler-Leman test (1-WL, or colour refinement).

A node's first colour is its feature vector. Each round splits a colour by how many neighbours of
each colour its nodes have. Two graphs are told apart once they differ in how many nodes have some
colour. Edge and node weights count as multiplicities, and all numbers are compared exactly.
Edge features are not read. `with_structure` adds features that the test cannot compute.
"""

from jaxdidm.refinement._structure import with_structure
from jaxdidm.refinement._weisfeiler_leman import distinguishes, groups, rounds_until_stable

__all__ = ["distinguishes", "groups", "rounds_until_stable", "with_structure"]
