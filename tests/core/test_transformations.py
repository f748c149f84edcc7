"""`distance` under nestings of jit, vmap, jvp and grad, and the derivatives that it refuses."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxdidm as jd
from tests import reference
from tests.core.helpers import (
    assert_solves,
    cosine,
    differences,
    exact,
    generic,
    solve_jitted,
    unstack,
)
from tests.strategies import dense, sparse

METRIC = jd.DIDM(1)
FIRSTS = [generic(seed, 4) for seed in range(3)]
SECONDS = [generic(seed, size) for seed, size in enumerate((3, 5, 2))]
FEATURES = np.stack([g.features for g in FIRSTS])


def in_features(solver):
    def value(features):
        g = sparse(FIRSTS[0]).replace(features=features)
        return jd.distance(g, sparse(SECONDS[0]), metric=METRIC, solver=solver)

    return value


def expected_slopes():
    def value(g):
        return exact(g, SECONDS[0], METRIC)

    graphs = [dataclasses.replace(FIRSTS[0], features=features) for features in FEATURES]
    return np.stack([differences(value, g, "features") for g in graphs])


def summed(function):
    return lambda batch: function(batch).sum()


def scanned(function):
    return lambda batch: jax.lax.map(function, batch)


NESTINGS = {
    "vmap grad": lambda f: jax.vmap(jax.grad(f)),
    "grad vmap": lambda f: jax.grad(summed(jax.vmap(f))),
    "jit vmap grad": lambda f: jax.jit(jax.vmap(jax.grad(f))),
    "vmap grad jit": lambda f: jax.vmap(jax.grad(jax.jit(f))),
    "grad jit vmap": lambda f: jax.grad(summed(jax.jit(jax.vmap(f)))),
    "jit vmap jacfwd": lambda f: jax.jit(jax.vmap(jax.jacfwd(f))),
    "jit grad scan": lambda f: jax.jit(jax.grad(summed(scanned(f)))),
    "jit grad vmap checkpoint": lambda f: jax.jit(jax.grad(summed(jax.vmap(jax.checkpoint(f))))),
    "jit grad vmap vmap": lambda f: jax.jit(
        jax.grad(lambda batch: jax.vmap(jax.vmap(f))(jnp.stack([batch, batch])).sum() / 2)
    ),
}


@pytest.mark.parametrize("nesting", NESTINGS)
def test_exact_nestings(nesting, float64):
    slopes = NESTINGS[nesting](in_features(jd.Exact()))(FEATURES)
    np.testing.assert_allclose(slopes, expected_slopes(), rtol=0, atol=1e-6)


@pytest.mark.parametrize("nesting", ["jit vmap jacfwd", "jit grad vmap vmap"])
def test_sinkhorn_nestings(nesting):
    slopes = NESTINGS[nesting](in_features(jd.Sinkhorn()))(FEATURES)
    assert min(map(cosine, slopes, expected_slopes())) >= 0.99


def test_every_sinkhorn_nesting_traces():
    """Compiling them all would take minutes."""
    value = in_features(jd.Sinkhorn())
    for nesting in NESTINGS.values():
        assert jax.eval_shape(nesting(value), FEATURES).shape == FEATURES.shape


def test_all_pairs_by_two_vmaps(layout, float64):
    build = {"dense": dense, "sparse": sparse}[layout]

    def value(g, h):
        return jd.distance(g, h, solver=jd.Exact())

    all_pairs = jax.jit(jax.vmap(jax.vmap(value, (None, 0)), (0, None)))
    found = all_pairs(jd.stack(map(build, FIRSTS)), jd.stack(map(sparse, SECONDS)))
    expected = [[reference.didm(g, h) for h in SECONDS] for g in FIRSTS]
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_one_bad_pair_spoils_only_itself(solver, layout):
    """Sixty-three good pairs and one NaN; then every other kind of bad number."""
    size = {"sparse": 4, "dense": 10}[layout]
    g, h = generic(0, size), generic(1, size)
    ends = np.nonzero(np.triu(g.adjacency))

    def solve(features, edge_weights, node_weights):
        first = jd.Graph.from_edges(
            np.transpose(ends), features, edge_weights=edge_weights, node_weights=node_weights
        )
        if layout == "dense":
            first = first.replace(adjacency=first.to_dense())
        return jd.solve(first, dense(h), metric=METRIC, solver=solver)

    solve_all = jax.jit(jax.vmap(solve))
    one_nan = [(0, (17, 0, 0), np.nan)]
    others = [(0, (3, 1, 1), np.inf), (1, (4, 0), -1.0), (1, (5, 0), np.nan), (1, (6, 0), np.inf)]
    others += [(2, (7, 0), -1.0), (2, (8, 0), np.nan), (2, (9, slice(None)), 0.0)]
    for faults in (one_nan, others):
        arrays = [np.stack([x] * 64) for x in (g.features, g.adjacency[ends], g.node_weights)]
        for array, place, number in faults:
            arrays[array][place] = number
        solutions = jax.device_get(solve_all(*arrays))
        bad = np.isin(np.arange(64), [place[0] for _, place, _ in faults])
        for part in (solutions.value, solutions.lower, solutions.upper):
            np.testing.assert_array_equal(np.isnan(part), bad)
        np.testing.assert_array_equal(solutions.converged, ~bad)
        for index in (0, 63):
            assert_solves(unstack(solutions, index), exact(g, h, METRIC))


def test_bad_traced_settings_give_nan(layout):
    g, h = FIRSTS[0], SECONDS[0]
    good = jd.DIDM(2, level_weights=[1, 1, 1])
    negative = jax.tree.map(lambda number: -number, (good, jd.Sinkhorn()))
    for metric, solver in [
        (negative[0], jd.Exact()),
        (negative[0], jd.Sinkhorn()),
        (good, negative[1]),
    ]:
        solution = solve_jitted(g, h, solver, layout, metric)
        assert np.isnan(solution.value) and not solution.converged


def test_a_bad_pair_has_a_nan_gradient_and_its_neighbours_do_not():
    features = FEATURES.copy()
    features[1, 0, 0] = np.nan
    slopes = jax.jit(jax.grad(summed(jax.vmap(in_features(jd.Exact())))))(features)
    assert np.isnan(slopes[1]).all()
    np.testing.assert_allclose(slopes[::2], expected_slopes()[::2], atol=1e-5)


def test_grad_takes_a_dense_graph_whole(float64):
    g, h = FIRSTS[0], SECONDS[0]
    slopes = jax.grad(jd.distance)(dense(g), sparse(h), solver=jd.Exact())
    assert isinstance(slopes, jd.Graph)
    expected = differences(lambda g: exact(g, h), g, "node_weights")
    np.testing.assert_allclose(slopes.node_weights, expected, atol=1e-6)


SECOND_DERIVATIVES = {
    "hessian": jax.hessian,
    "forward twice": lambda f: jax.jacfwd(jax.jacfwd(f)),
    "reverse twice": lambda f: jax.grad(lambda x: jnp.sum(jax.grad(f)(x) ** 2)),
    "through jit": lambda f: jax.jacfwd(jax.jit(jax.grad(f))),
}


@pytest.mark.parametrize("derivative", SECOND_DERIVATIVES)
@pytest.mark.parametrize("solver", [jd.Exact(), jd.Sinkhorn(epsilon=0.5)], ids=["exact", "epsilon"])
def test_second_derivatives_are_refused(derivative, solver):
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        jax.eval_shape(SECOND_DERIVATIVES[derivative](in_features(solver)), FEATURES[0])


def solution_in_features(features):
    g = sparse(FIRSTS[0]).replace(features=features)
    return jd.solve(g, sparse(SECONDS[0]), metric=METRIC, solver=jd.Exact())


@pytest.mark.parametrize("name", ["coupling", "node_distances"])
@pytest.mark.parametrize("mode", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("jitted", ["outside", "inside"])
def test_matrices_of_a_solution_refuse_a_derivative(name, mode, jitted):
    def entry(features):
        solve = jax.jit(solution_in_features) if jitted == "inside" else solution_in_features
        return getattr(solve(features), name)[0, 0]

    with pytest.raises(NotImplementedError, match=f"{name} has no derivative"):
        jax.jit(mode(entry))(FEATURES[0])


def test_a_coupling_can_leave_grad_as_auxiliary_data():
    def value(features):
        solution = solution_in_features(features)
        return solution.value, solution.coupling

    slopes, coupling = jax.jit(jax.grad(value, has_aux=True))(FEATURES[0])
    np.testing.assert_allclose(slopes, expected_slopes()[0], atol=1e-5)
    np.testing.assert_allclose(coupling.sum(axis=1), FIRSTS[0].shares, atol=1e-6)


def test_a_cost_may_close_over_traced_parameters(float64):
    g, h = FIRSTS[0], SECONDS[1]

    def cost_with(scales):
        return lambda u, v: (scales * abs(u - v)).sum()

    def value(scales):
        metric = jd.DIDM(cost=cost_with(scales))
        return jd.distance(sparse(g), sparse(h), metric=metric, solver=jd.Exact())

    scales = np.array([0.3, 1.0, 0.6])
    expected = [
        reference.didm(g, h, cost=cost_with(scales + step))
        - reference.didm(g, h, cost=cost_with(scales - step))
        for step in 1e-6 * np.eye(3)
    ]
    np.testing.assert_allclose(
        jax.jit(jax.grad(value))(scales), np.divide(expected, 2e-6), atol=1e-6
    )


class NetworkCost(eqx.Module):
    network: eqx.nn.MLP  # its activation is a leaf that is no array

    def __call__(self, u, v):
        return jnp.sum((self.network(u) - self.network(v)) ** 2)


def test_a_network_is_learned_through_the_distance(usual_promotion):
    g, h = sparse(FIRSTS[0]), sparse(SECONDS[1])
    cost = NetworkCost(eqx.nn.MLP(3, 2, 8, 1, key=jax.random.key(0)))
    optimiser = optax.adam(0.02)

    @eqx.filter_value_and_grad
    def loss(cost):
        return (jd.distance(g, h, metric=jd.DIDM(1, cost=cost), solver=jd.Exact()) - 2) ** 2

    @eqx.filter_jit
    def step(cost, state):
        value, slopes = loss(cost)
        updates, state = optimiser.update(slopes, state)
        return eqx.apply_updates(cost, updates), state, value

    state, losses = optimiser.init(eqx.filter(cost, eqx.is_array)), []
    for _ in range(100):
        cost, state, value = step(cost, state)
        losses.append(value)
    assert losses[0] > 1 and losses[-1] < 1e-2


@pytest.mark.parametrize(
    "solver",
    [jd.Exact(), jd.Sinkhorn(), jd.Sinkhorn(epsilon=0.5)],
    ids=["exact", "rtol", "epsilon"],
)
def test_strict_promotion_rules(solver):
    g, h = dense(generic(0, 12)), sparse(generic(1, 12, density=1))
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        value = jax.eval_shape(jax.value_and_grad(lambda g: jd.distance(g, h, solver=solver)), g)[0]
    assert value.dtype == np.float32
