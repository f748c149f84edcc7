"""Importing the package, and building a graph, is light."""

import json
import subprocess
import sys

SCRIPT = """
import json, sys
import jax
from jax._src import xla_bridge

before = dict(jax.config.values)
import jaxdidm as jd

jd.stack([jd.Graph.from_edges([(0, 1)]), jd.Graph.from_dense([[0]])])
jd.DIDM(), jd.Sinkhorn(), jd.Exact()
changed = [name for name, value in before.items() if jax.config.values[name] != value]
print(json.dumps([sorted(sys.modules), changed, xla_bridge.backends_are_initialized()]))
"""
HEAVY = (
    "dask equinox jraph kmedoids matplotlib networkx numba optax ot ott pooch rdkit sklearn torch"
)


def test_no_backend_no_setting_and_no_heavy_package():
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    modules, changed, started = json.loads(run.stdout)
    assert set(HEAVY.split()).isdisjoint(modules)
    assert changed == []
    assert not started
