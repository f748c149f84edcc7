"""Limits of large graphs, to sample from, run networks on and measure against."""

from jaxdidm.graphons._blocks import BlockModel, ErdosRenyi
from jaxdidm.graphons._cut import CutNorm, cut_distance_bound, cut_norm
from jaxdidm.graphons._graphon import Graphon
from jaxdidm.graphons._kernels import EpsilonGraph, GaussianKernel, Kernel

__all__ = [
    "BlockModel",
    "CutNorm",
    "EpsilonGraph",
    "ErdosRenyi",
    "GaussianKernel",
    "Graphon",
    "Kernel",
    "cut_distance_bound",
    "cut_norm",
]
