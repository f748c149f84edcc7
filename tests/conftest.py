import os
import signal
from pathlib import Path

import jax
import pytest
from hypothesis import HealthCheck, settings

import jaxdidm as jd

# POT would import PyTorch, where that is installed, which takes seconds.
os.environ.setdefault("POT_BACKEND_DISABLE_PYTORCH", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    """The folder that holds the TU sets, one subfolder each."""
    folder = os.environ.get("JAXDIDM_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set JAXDIDM_DATA to a folder of TU data sets (MUTAG, NCI1, ...)")
    return Path(folder).resolve()


@pytest.fixture
def interruptible():
    """A shell's background job ignores Ctrl-C, and so would the processes that it starts."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=["float32", "float64"])
def precision(request):
    with jax.enable_x64(request.param == "float64"):
        yield request.param


@pytest.fixture(params=[jd.Exact(), jd.Sinkhorn()], ids=["exact", "sinkhorn"])
def solver(request):
    return request.param
