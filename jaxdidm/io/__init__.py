"""Reads collections of graphs from files, and converts other libraries' graphs."""

from jaxdidm.io._converters import from_jraph, from_networkx, from_pyg, from_scipy
from jaxdidm.io._dataset import Dataset
from jaxdidm.io._download import fetch_tu
from jaxdidm.io._read import from_rdkit, from_smiles, read, read_together

__all__ = [
    "Dataset",
    "fetch_tu",
    "from_jraph",
    "from_networkx",
    "from_pyg",
    "from_rdkit",
    "from_scipy",
    "from_smiles",
    "read",
    "read_together",
]
