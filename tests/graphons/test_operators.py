"""The spectral operators. Most graphs have six nodes, to share compilations."""

import dataclasses
import itertools
import warnings

import equinox as eqx
import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxdidm as jd
from jaxdidm.nn import FilterOperator, SignInvariantOperator, SignNetOperator, SpectralOperator

KINDS = SpectralOperator, SignInvariantOperator, SignNetOperator

_rng = np.random.default_rng(0)
KERNEL = _rng.random((6, 6))
KERNEL = (KERNEL + KERNEL.T) / 2
WEIGHTS, SIGNAL = np.array([1.0, 2, 3, 1, 0, 0]), _rng.normal(size=6)  # two nodes are padding
GRAPH = jd.Graph.from_dense(KERNEL, SIGNAL, node_weights=WEIGHTS)


def build(kind=SpectralOperator, modes=2, **options):
    return kind(modes, 8, depth=1, key=jax.random.key(0), activation=jax.nn.tanh, **options)


def modes_by_hand(kernel=KERNEL, weights=WEIGHTS, shift="adjacency"):
    """From the unsymmetric matrix of S itself, on the real nodes."""
    shares, kernel = weights[:4] / weights[:4].sum(), kernel[:4, :4]
    if shift == "normalized_adjacency":
        kernel = kernel / np.sqrt(np.outer(kernel @ shares, kernel @ shares))
    values, functions = np.linalg.eig(kernel * shares)
    kept = sorted(np.argsort(-abs(values))[:2], key=lambda mode: -values[mode])
    functions = functions[:, kept] / np.sqrt(shares @ functions[:, kept] ** 2)
    return values[kept], functions, (shares * SIGNAL[:4]) @ functions


def two_blocks(within, across, signal=(1, 2)):
    kernel = np.kron([[within, across], [across, within]], np.ones((3, 3)))
    return jd.Graph.from_dense(kernel, np.repeat(signal, 3))


@pytest.mark.parametrize("shift", ["adjacency", "normalized_adjacency"])
def test_the_spectrum_with_node_weights(shift):
    values, functions, coefficients = modes_by_hand(shift=shift)
    modes = jd.nn.spectrum(GRAPH, 2, shift=shift)
    np.testing.assert_allclose(modes.eigenvalues, values, atol=1e-6)
    products = np.asarray(modes.eigenfunctions) * np.asarray(modes.coefficients)
    np.testing.assert_allclose(products[:4], functions * coefficients, atol=1e-5)
    assert not products[4:].any()


def test_the_operators_follow_their_formulas():
    _, functions, coefficients = modes_by_hand()
    sizes = abs(coefficients)

    def run(mlp, inputs):
        first, last = jax.tree.map(np.asarray, mlp.layers)
        return np.tanh(inputs @ first.weight.T + first.bias) @ last.weight.T + last.bias

    def even(mlp, values):
        return (run(mlp, values[..., None]) + run(mlp, -values[..., None]))[..., 0]

    spectral, invariant, signnet = models = [build(kind) for kind in KINDS]
    expected = (
        (functions * np.sign(coefficients)) @ run(spectral.mlps[0], sizes),
        run(invariant.mlps[0], np.hstack([functions * coefficients, np.tile(sizes, (4, 1))]))[:, 0],
        even(signnet.mlps[1], functions)
        @ run(signnet.mlps[2], even(signnet.mlps[0], coefficients)),
    )
    for model, outputs in zip(models, expected, strict=True):
        np.testing.assert_allclose(model(GRAPH)[:, 0], [*outputs, 0, 0], atol=1e-5)


@settings(max_examples=10)
@given(st.permutations(range(6)))
def test_equivariance_to_node_order(order):
    other = jd.Graph.from_dense(
        KERNEL[np.ix_(order, order)], SIGNAL[order], node_weights=WEIGHTS[order]
    )
    for model in *map(build, KINDS), FilterOperator(build(), GRAPH, degree=16):
        np.testing.assert_allclose(model(other), np.asarray(model(GRAPH))[order], atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_signs_of_eigenfunctions_change_nothing(kind):
    model, modes = build(kind), jd.nn.spectrum(GRAPH, 2)
    for signs in itertools.product(np.float32([1, -1]), repeat=2):
        flipped = dataclasses.replace(
            modes, eigenfunctions=modes.eigenfunctions * np.array([signs])
        )
        np.testing.assert_allclose(model(flipped), model(GRAPH), atol=1e-6)


def test_only_the_sign_invariant_operator_is_neither_even_nor_odd():
    modes = jd.nn.spectrum(GRAPH, 2)
    spectral, invariant, signnet = (
        np.array([build(kind)(modes), build(kind)(modes.with_signal(-SIGNAL))]) for kind in KINDS
    )
    np.testing.assert_allclose(spectral[0], -spectral[1], atol=1e-6)
    np.testing.assert_allclose(signnet[0], signnet[1], atol=1e-6)
    assert min(abs(invariant[0] + sign * invariant[1]).max() for sign in (1, -1)) > 0.01


def test_the_filter_form_approaches_the_spectral_one():
    spectral = build()
    # The limit's eigenvalues differ a little from the graph's, as a sample's do.
    limit = GRAPH.replace(adjacency=1.03 * KERNEL)
    gaps = [
        abs(
            np.subtract(FilterOperator(spectral, limit, degree=degree)(GRAPH), spectral(GRAPH))
        ).max()
        for degree in (4, 16, 128)
    ]
    assert gaps[0] > 2 * gaps[1] > 20 * gaps[2] and gaps[2] < 1e-4


def test_the_filter_form_diagonalises_nothing_and_trains_only_the_mlp():
    spectral = build(shift="normalized_adjacency")
    model = FilterOperator(spectral, GRAPH, degree=1024)
    np.testing.assert_allclose(model(GRAPH), spectral(GRAPH), atol=1e-4)
    assert "eigh" in str(jax.make_jaxpr(lambda graph: spectral(graph))(GRAPH))
    assert "eigh" not in str(jax.make_jaxpr(lambda graph: model(graph))(GRAPH))
    assert len(jax.tree.leaves(eqx.filter(model, eqx.is_inexact_array))) == 4


def test_gradients_pass_the_repeated_zeros_of_padding(float64):
    def summary(values, functions, coefficients):
        return values @ np.array([1.0, 2]) + coefficients[1] * functions[:4, 1] @ np.arange(4.0)

    def of_graph(graph):
        modes = jd.nn.spectrum(graph, 2)
        return summary(modes.eigenvalues, modes.eigenfunctions, modes.coefficients)

    slopes = jax.jit(jax.grad(of_graph))(GRAPH)
    rng = np.random.default_rng(1)
    half, weights = rng.normal(size=(6, 6)), rng.normal(size=6)
    ahead, behind = (
        summary(*modes_by_hand(KERNEL + step * (half + half.T), WEIGHTS + step * weights))
        for step in (1e-6, -1e-6)
    )
    slope = np.vdot(slopes.to_dense(), half + half.T) + np.vdot(slopes.node_weights, weights)
    assert slope == pytest.approx((ahead - behind) / 2e-6, rel=1e-6)


@pytest.mark.parametrize(
    ("graph", "flag", "message"),
    [
        (two_blocks(1, 0), "repeated", "mode 0, 0.5, is repeated"),
        (two_blocks(0.5, 0.5), "beyond_rank", "more than the rank of the graph, which is 1"),
        (two_blocks(0.9, 0.1, signal=(1, 1)), "near_zero", "mode 1 is near 0"),
    ],
)
def test_what_is_outside_the_theory_is_reported(graph, flag, message):
    model = build()
    assert getattr(jd.nn.spectrum(graph, 2), flag)[1]
    with pytest.raises(ValueError, match=message):
        model(graph)
    with pytest.raises(ValueError, match=message):
        FilterOperator(model, graph, degree=256)(graph)
    outputs = each_of(model, jd.stack([graph, GRAPH]))
    assert np.isnan(outputs[0]).all()
    np.testing.assert_allclose(outputs[1], model(GRAPH), atol=1e-5)


@eqx.filter_jit
def each_of(model, graphs):
    return jax.vmap(lambda graph: model(graph))(graphs)


def test_the_sign_invariant_operator_takes_a_coefficient_of_zero():
    assert np.isfinite(build(SignInvariantOperator)(two_blocks(0.9, 0.1, signal=(1, 1)))).all()


def test_opposite_eigenvalues_are_kept_together_or_refused():
    bipartite = two_blocks(0, 1)
    np.testing.assert_allclose(jd.nn.spectrum(bipartite, 2).eigenvalues, [0.5, -0.5], atol=1e-6)
    with pytest.raises(ValueError, match="ties in magnitude"):
        build(modes=1)(bipartite)


def test_a_samples_noise_is_not_taken_for_a_mode():
    def sample(across):
        limit = jd.graphons.BlockModel([[0.8, across], [across, 0.8]], signal=[1, 2])
        graph, _ = limit.sample(jax.random.key(0), 150)
        return graph.replace(adjacency=graph.to_dense())

    with warnings.catch_warnings(action="error"):
        build()(sample(0.3))
    with pytest.warns(RuntimeWarning, match=r"modes \[1\]") as caught:
        build()(sample(0.8))  # rank 1
    assert caught[0].filename == __file__
    with pytest.warns(RuntimeWarning, match=r"modes \[0, 1\]"):
        build()(sample(0.0))  # repeated


def test_a_directed_graph_is_refused():
    directed = GRAPH.replace(adjacency=np.triu(KERNEL))
    for model in build(), FilterOperator(build(), GRAPH, degree=16):
        with pytest.raises(ValueError, match="must be undirected"):
            model(directed)
    assert np.isnan(each_of(build(), jd.stack([directed, GRAPH]))[0, :4]).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: build(shift="laplacian"), "shift must be one of"),
        (lambda: build(tolerance=1), "below 1"),
        (lambda: build(modes=0), "num_modes"),
        (lambda: jd.nn.spectrum(GRAPH, 7), "7 modes are more than the rank"),
        (lambda: jd.nn.spectrum(jd.Graph.from_edges([], num_nodes=10**6), 2), "memory"),
        (lambda: build()(GRAPH.replace(features=KERNEL)), "one feature column"),
        (lambda: build()(jd.nn.spectrum(GRAPH, 1)), "takes 2 modes"),
        (lambda: jd.nn.spectrum(GRAPH, 2).with_signal([1, 2]), "shape"),
        (lambda: jd.nn.spectrum(GRAPH, 2).with_signal([np.nan] * 6), "node 0 is not finite"),
        (lambda: FilterOperator(build(SignNetOperator), GRAPH, degree=4), "SpectralOperator"),
        (lambda: FilterOperator(build(), GRAPH, degree=0), "degree"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
