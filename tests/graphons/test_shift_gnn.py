"""The GNN on a graph matrix S, against matrices written out in NumPy."""

import equinox as eqx
import jax
import numpy as np
import pytest

import jaxdidm as jd

SHIFTS = ("adjacency", "laplacian", "normalized_adjacency", "normalized_laplacian", "mean", "max")


def network(shift="adjacency", **options):
    return jd.nn.ShiftGNN(1, 4, depth=2, out_size=2, shift=shift, key=jax.random.key(0), **options)


def matrix(shift, kernel, shares):
    adjacency = kernel * shares
    degrees = np.diag(adjacency.sum(axis=1))
    inverse = np.linalg.pinv(degrees)
    normalized = inverse**0.5 @ adjacency @ inverse**0.5
    return {
        "adjacency": adjacency,
        "laplacian": degrees - adjacency,
        "normalized_adjacency": normalized,
        "normalized_laplacian": np.eye(len(kernel)) - normalized,
        "mean": inverse @ adjacency,
    }[shift]


def by_hand(model, kernel, shares, signal):
    def shifted(states):
        if model.shift != "max":
            return matrix(model.shift, kernel, shares) @ states
        return np.array([states[row].max(0) if row.any() else 0 * states[0] for row in kernel > 0])

    states = signal[:, None]
    for layer in model.layers:
        total = np.asarray(layer.bias)
        for weight in np.split(np.asarray(layer.weight), model.degree + 1, axis=1):
            total, states = total + states @ weight.T, shifted(states)
        states = np.maximum(total, 0)
    return states @ np.asarray(model.readout.weight).T + np.asarray(model.readout.bias)


# Four blocks, of which the last is isolated.
KERNEL = np.array([[0.8, 0.2, 0, 0], [0.2, 0, 0.5, 0], [0, 0.5, 0.3, 0], [0, 0, 0, 0]])
SHARES, SIGNAL = np.array([0.1, 0.2, 0.4, 0.3]), np.array([1, -2, 0.5, 3])


def padded():
    """The same graphon from its edges, with a fifth node that is padding and holds junk."""
    edges = np.argwhere(KERNEL)
    return jd.Graph.from_edges(
        [*edges, (0, 4)],
        [*SIGNAL, np.nan],
        edge_weights=[*KERNEL[KERNEL > 0], 7],
        node_weights=[*10 * SHARES, 0],
    )


@pytest.mark.parametrize("shift", SHIFTS)
def test_the_continuous_gnn_on_a_block_model(shift):
    model = network(shift, degree=2)
    expected = by_hand(model, KERNEL, SHARES, SIGNAL)
    limit = jd.graphons.BlockModel(KERNEL, weights=SHARES, signal=SIGNAL).to_graph()
    np.testing.assert_allclose(model.node_outputs(limit), expected, atol=1e-6)
    np.testing.assert_allclose(model(limit), SHARES @ expected, atol=1e-6)


def test_a_closed_form(float64):
    """On two equal blocks, S(1, -1) = (p - q) / 2 * (1, -1), and S(1, 0) = (p, q) / 2."""
    model = jd.nn.ShiftGNN(1, 1, depth=2, key=jax.random.key(0))
    numbers = [[1.0, 2.0]], [0.5], [[-1.0, 4.0]], [0.25], [[3.0]], [1.0]
    model = eqx.tree_at(
        lambda m: [getattr(x, name) for x in (*m.layers, m.readout) for name in ("weight", "bias")],
        model,
        list(map(np.array, numbers)),
    )
    p, q = 0.9, 0.2
    first = 1 + (p - q) + 0.5  # in the first block; the second is negative, and cut to 0
    second = np.array([-first + 2 * p * first + 0.25, 2 * q * first + 0.25])
    limit = jd.graphons.BlockModel([[p, q], [q, p]], signal=[1, -1]).to_graph()
    np.testing.assert_allclose(model.node_outputs(limit)[:, 0], 3 * second + 1, rtol=1e-14)


@pytest.mark.parametrize("shift", ["normalized_laplacian", "max"])
def test_edge_lists_padding_and_gradients(shift):
    model = network(shift)
    expected = by_hand(model, KERNEL, SHARES, SIGNAL)

    def first_output(graph):
        outputs = model.node_outputs(graph)
        return outputs[:, 0].sum(), outputs

    graph = padded()
    slopes, outputs = jax.jit(jax.grad(first_output, has_aux=True, allow_int=True))(graph)
    np.testing.assert_allclose(outputs, np.vstack([expected, [0, 0]]), atol=1e-6)
    moved = [by_hand(model, KERNEL, SHARES, SIGNAL + step) for step in 1e-7 * np.eye(4)]
    differences = (np.array(moved) - expected)[:, :, 0].sum(axis=1) / 1e-7
    np.testing.assert_allclose(slopes.features[:, 0], [*differences, 0], atol=1e-5)
    assert np.isfinite(slopes.node_weights).all()


def test_polynomial_filter(precision):
    shift = matrix("laplacian", KERNEL, SHARES)
    expected = (2 * np.eye(4) - shift + 3 * shift @ shift @ shift) @ SIGNAL
    filtered = jd.nn.polynomial_filter(padded(), [2, -1, 0, 3], shift="laplacian")
    assert filtered.dtype == precision
    np.testing.assert_allclose(filtered[:, 0], [*expected, 0], rtol=10 * np.finfo(precision).eps)


def test_a_bad_traced_graph_gives_nan():
    model = network()
    run = jax.jit(lambda kernel: model(jd.Graph.from_dense(kernel)))
    assert np.isfinite(run(KERNEL)).all() and np.isnan(run(-KERNEL)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: network("sum"), "shift must be one of adjacency"),
        (lambda: network(degree=0), "degree"),
        (lambda: network(activation="relu"), "activation"),
        (lambda: network()(jd.Graph.from_dense(KERNEL, KERNEL)), "graph has 4"),
        (lambda: network()(jd.stack([padded()])), "stack"),
        (lambda: jd.nn.polynomial_filter(padded(), [0, 1], shift="max"), "shift must be"),
        (lambda: jd.nn.polynomial_filter(padded(), []), "list of numbers"),
        (lambda: jd.nn.polynomial_filter(padded(), [np.nan]), "finite"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
