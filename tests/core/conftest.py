import functools

import pytest

import jaxdidm as jd


@pytest.fixture(params=["sparse", "dense"])
def layout(request):
    """How a graph is stored. For Sinkhorn: gathered blocks, or the shared kernel."""
    return request.param


@pytest.fixture(scope="session")
def read(data_folder):
    """The graphs of a TU set, read once."""
    return functools.cache(
        lambda name, features: jd.io.read(data_folder / name, features=features).graphs
    )
