import os
import signal
import subprocess
import sys
from pathlib import Path

import jax
import jaxtyping
import pytest
from hypothesis import HealthCheck, settings

from tests import shapes

_WITH_SHAPES = ("_cascade", "_metrics", "_solvers.sinkhorn", "_solvers.exact.callback")
jaxtyping.jaxtyped = lambda typechecker: shapes.checked  # what the hook decorates with
with jaxtyping.install_import_hook([f"jaxdidm.{name}" for name in _WITH_SHAPES], None):
    import jaxdidm as jd

# POT would import PyTorch, where that is installed, which takes seconds.
os.environ.setdefault("POT_BACKEND_DISABLE_PYTORCH", "1")

# Most tests run a tiny program once, which these compile in a sixth of the time, to slower code.
# Tests with `as_users_compile` leave them out.
_QUICK_FLAGS = (
    "--xla_backend_optimization_level=0",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_cpu_parallel_codegen_split_count=1",
    "--xla_cpu_use_fusion_emitters=false",
)
if "JAXDIDM_USERS_XLA_FLAGS" not in os.environ:
    os.environ["JAXDIDM_USERS_XLA_FLAGS"] = given = os.environ.get("XLA_FLAGS", "")
    for count in (len(_QUICK_FLAGS), 1, 0):  # XLA aborts on a flag that it no longer has
        os.environ["XLA_FLAGS"] = " ".join([*_QUICK_FLAGS[:count], given])
        probe = "import jax; assert jax.jit(lambda: 1)() and jax.default_backend() == 'cpu'"
        if subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode == 0:
            break

jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")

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
def as_users_compile(monkeypatch):
    """For the processes that the test starts."""
    monkeypatch.setenv("XLA_FLAGS", os.environ["JAXDIDM_USERS_XLA_FLAGS"])


@pytest.fixture
def usual_promotion():
    """The tests run under JAX's strict settings, which optax and ott's solver do not."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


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
