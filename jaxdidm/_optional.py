"""Importing the packages that only some features need."""

import importlib
from types import ModuleType

# For each top-level module, the extra that brings it and its name for pip.
_EXTRAS = {
    "dask": ("dask", "dask[distributed]"),
    "distributed": ("dask", "dask[distributed]"),
    "kmedoids": ("medoids", "kmedoids"),
    "matplotlib": ("plot", "matplotlib"),
    "pooch": ("download", "pooch"),
    "rdkit": ("chem", "rdkit"),
    "sklearn": ("sklearn", "scikit-learn"),
}


class MissingExtra(ImportError):
    """An optional package is not installed."""


def require(module: str, purpose: str) -> ModuleType:
    """Import `module`, or say how to install it. `purpose` is the subject: "reading SMILES"."""
    top = module.partition(".")[0]
    extra, package = _EXTRAS[top]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != top:
            raise  # the package is there but broken, and its own message says more
        raise MissingExtra(
            f"{purpose} needs {package}: run pip install '{package}', "
            f"or pip install '.[{extra}]' in jaxdidm's source folder",
            name=top,
        ) from None
