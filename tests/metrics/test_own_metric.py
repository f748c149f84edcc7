"""A metric written by a user gets both solvers, gradients, matrices and searches."""

import dataclasses

import jax
import numpy as np
import ot
import pytest

import jaxdidm as jd
from tests.core.helpers import assert_solves
from tests.metrics.helpers import random_graph
from tests.strategies import sparse


@dataclasses.dataclass(frozen=True)
class Softened(jd.Metric):
    """Overrides every method that shapes the distance."""

    depth: int = 2
    decay: float = 0.5
    price: float = 0.7

    def rule(self):
        return jd.Rule(adds_to="first", surplus=self.price)

    def neighbourhoods(self, degrees, size):
        return 1 / (1 + degrees), 1 / size

    def node_masses(self, weights, degrees):
        return weights * (1 + degrees)

    def ground_cost(self, cost):
        return cost.__array_namespace__().tanh(cost)

    def level_weight(self, level):
        return self.decay**level


def defined(g, h, metric):
    def transport(a, b, cost):
        excess = a.sum() - b.sum()
        a, b = np.append(a, max(-excess, 0)), np.append(b, max(excess, 0))
        return ot.emd2(a, b, np.pad(cost, (0, 1))) + metric.price * abs(excess)

    def measures(x):
        masses = x.adjacency * x.node_weights
        growth = 1 + masses.sum(axis=1)
        nodes = x.node_weights * growth
        return masses / growth[:, None] + np.eye(x.size) / x.node_weights.sum(), nodes / nodes.sum()

    (mu, w), (nu, v) = measures(g), measures(h)
    cost = first = np.linalg.norm(g.features[:, None] - h.features, axis=2)
    for level in range(1, metric.depth + 1):
        moved = [[transport(a, b, np.tanh(cost)) for b in nu] for a in mu]
        cost = first + metric.decay**level * np.array(moved)
    return ot.emd2(w, v, cost)


GRAPHS = [random_graph(np.random.default_rng(size), size) for size in (3, 4, 5, 6)]
G, H = GRAPHS[1:3]


def test_concrete_graphs(solver):
    found = jd.solve(sparse(G), sparse(H), metric=Softened(), solver=solver)
    assert_solves(found, defined(G, H, Softened()))


def test_gradients_in_its_numbers(solver):
    def value(metric):
        return jd.distance(sparse(G), sparse(H), metric=metric, solver=solver)

    found, slopes = jax.jit(jax.value_and_grad(value))(Softened())
    tolerance = 1e-4 if isinstance(solver, jd.Exact) else 1e-2
    assert found == pytest.approx(defined(G, H, Softened()), rel=tolerance)
    for name in ("decay", "price"):
        here = getattr(Softened(), name)
        ahead, behind = (defined(G, H, Softened(**{name: here + step})) for step in (1e-6, -1e-6))
        assert getattr(slopes, name) == pytest.approx((ahead - behind) / 2e-6, rel=tolerance)


def test_matrices_checkpoints_and_searches(tmp_path):
    expected = np.array([[defined(g, h, Softened()) for h in GRAPHS] for g in GRAPHS])
    graphs, options = list(map(sparse, GRAPHS)), {"metric": Softened(), "solver": jd.Exact()}
    np.testing.assert_allclose(
        jd.pairwise(graphs, checkpoint=tmp_path, **options), expected, 0, 1e-9
    )
    assert (
        jd.nearest(graphs, k=2, **options).indices.tolist() == expected.argsort()[:, 1:3].tolist()
    )


@pytest.mark.parametrize("options", [{"adds_to": "last"}, {"surplus": -1}, {"surplus": "free"}])
def test_a_bad_rule_names_its_field(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        jd.Rule(**options)
