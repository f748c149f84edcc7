import jax
import pytest


@pytest.fixture(scope="module", autouse=True)
def quick_compiles():
    """These programs are tiny, so optimising them costs more than it saves."""
    before = jax.config.values["jax_disable_most_optimizations"]
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)
