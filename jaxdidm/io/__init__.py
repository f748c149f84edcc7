"""Reads collections of graphs from files."""

from jaxdidm.io._dataset import Dataset
from jaxdidm.io._read import read, read_together

__all__ = ["Dataset", "read", "read_together"]
