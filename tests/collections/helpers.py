import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import jaxdidm as jd

ROOT = Path(__file__).parents[2]
FIELDS = ("value", "lower", "upper", "converged")

# Budgets that cut `molecules(30)` and `specks(12)` into dozens of tiles.
SMALL_EXACT = {"solver": jd.Exact(), "memory_budget": "200kB"}
SMALL_SINKHORN = {"solver": jd.Sinkhorn(), "memory_budget": "16kB"}
METRICS = [
    jd.DIDM(0),
    jd.DIDM(2),
    jd.DIDM(5, "degree", True),
    jd.DIDM(2, 1.0, level_weights=[0.1, 3.0]),
    jd.DIDM(2, edge_features=True),
    jd.TreeMover(3, [5.0, 1.0, 0.1]),
    jd.WL(3),
    jd.Boker(3),
    jd.Prokhorov(2),
]


def molecule(rng, size, bonds=False):
    """A labelled chain with some branches and one ring."""
    edges = [(x, x - 1 - (x % 3 == 2 and rng.integers(2))) for x in range(1, size)]
    edges += [(0, size - 1)] * (size > 4)
    labels = np.eye(3)[rng.choice(3, size, p=[0.6, 0.25, 0.15])]
    kinds = rng.integers(2, size=len(edges)) if bonds else None
    return jd.Graph.from_edges(edges, labels, edge_features=kinds)


def molecules(count, seed=0, bonds=False):
    rng = np.random.default_rng(seed)
    return [molecule(rng, size, bonds) for size in rng.integers(1, 13, count).tolist()]


def specks(count, seed=0):
    """Graphs of up to four nodes, whose Sinkhorn problems all fit one compiled program."""
    rng = np.random.default_rng(seed)
    return [
        jd.Graph.from_edges([(x - 1, x) for x in range(1, size)], rng.random(size))
        for size in rng.integers(2, 5, count)
    ]


def points(*values):
    return [jd.Graph.from_edges([], features=[value]) for value in values]


def assert_same_bits(first, second):
    for name in FIELDS:
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name), strict=True)


def python(*arguments, **environment):
    """A child process in which jaxdidm and the tests can be imported."""
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
        stderr=subprocess.PIPE,
        text=True,
    )
