"""`stack` with a fixed shape."""

import jax
import numpy as np
import pytest

import jaxdidm as jd
from tests.collections.helpers import molecules

SHAPE = {"num_nodes": 12, "max_degree": 4}
STAR = jd.Graph.from_edges([(0, leaf) for leaf in range(1, 6)], np.ones((6, 3)))


def test_a_loop_over_batches_compiles_once():
    graphs, traces = molecules(12, bonds=True), []
    graphs[5] = graphs[5].replace(adjacency=graphs[5].to_dense())
    metric = jd.DIDM(edge_features=True)

    @jax.jit
    def step(batch):
        traces.append(1)
        return jax.vmap(lambda g: jd.distance(g, graphs[0], metric=metric, solver=jd.Exact()))(
            batch
        )

    found = [step(jd.stack(graphs[start : start + 3], **SHAPE)) for start in range(0, 12, 3)]
    expected = jd.pairwise(graphs, graphs[:1], metric=metric, solver=jd.Exact()).value
    np.testing.assert_allclose(np.ravel(found), expected[:, 0], atol=1e-6)
    assert len(traces) == 1


def test_padding_is_dropped_where_that_makes_a_graph_fit():
    graphs = molecules(3)
    for wide in (jd.stack(graphs, num_nodes=40, max_degree=9), jd.stack(graphs, num_nodes=40)):
        np.testing.assert_array_equal(
            jd.stack(wide, **SHAPE).to_dense(), jd.stack(graphs, **SHAPE).to_dense()
        )


def test_dense_graphs_stay_dense_without_max_degree():
    stacked = jd.stack([jd.Graph.from_dense([[1]])], num_nodes=3)
    assert repr(stacked) == "Graph(stack of 1, 3 nodes, 1 feature column, dense)"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_nodes": 5}, r"graphs\[1\] has 6 nodes, more than num_nodes=5"),
        ({"max_degree": 4}, r"graphs\[1\] has a node of degree 5, more than max_degree=4"),
        ({"num_nodes": 0}, "num_nodes must be a whole number"),
        ({"max_degree": 2.5}, "max_degree must be a whole number"),
    ],
)
def test_what_does_not_fit_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        jd.stack([jd.Graph.from_edges([], np.ones((1, 3))), STAR], **options)
