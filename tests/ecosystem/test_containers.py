"""Whatever takes a graph takes every container, and gives what it gives for the `Graph`."""

import dataclasses
import inspect

import jax
import networkx as nx
import numpy as np
import pytest
import scipy.sparse

import jaxdidm as jd
from tests.test_docs import PUBLIC

KEY, EXACT = jax.random.key(0), {"solver": jd.Exact()}
NETWORKS = [nx.lollipop_graph(3, 1), nx.complete_graph(4), nx.star_graph(3), nx.cycle_graph(4)]


def gin(key=KEY):
    return jd.nn.GIN(1, 2, depth=1, key=key, out_size=2)


def spectral(kind):
    return kind(1, 2, depth=1, key=KEY)


def searched(graphs):
    index = jd.Index(graphs[:2])
    index.add(graphs[2:])
    return index.nearest(graphs, k=2), index.within(graphs, radius=1)


def drawn(figure):
    return [text.get_text() for axes in figure.axes for text in (axes.title, *axes.texts)]


CALLS = {
    jd.Index: searched,
    jd.cdist: lambda g: jd.cdist(g, g[:2], **EXACT),
    jd.distance: lambda g: jd.distance(*g[:2], **EXACT),
    jd.nearest: lambda g: jd.nearest(g, g, k=2),
    jd.node_distances: lambda g: jd.node_distances(*g[:2]),
    jd.pairwise: lambda g: jd.pairwise(g, g, **EXACT).value,
    jd.solve: lambda g: jd.solve(*g[:2], **EXACT).coupling,
    jd.stack: jd.stack,
    jd.within: lambda g: jd.within(g, g, radius=1),
    jd.graphons.cut_distance_bound: lambda g: jd.graphons.cut_distance_bound(*g[:2]),
    jd.graphons.cut_norm: lambda g: jd.graphons.cut_norm(*g[:2]),
    jd.nn.MPNN: lambda g: (gin()(g[0]), gin().node_states(g[0])),
    jd.nn.FilterOperator: lambda g: jd.nn.FilterOperator(
        spectral(jd.nn.SpectralOperator), g[0], degree=2
    )(g[1]),
    jd.nn.ShiftGNN: lambda g: jd.nn.ShiftGNN(1, 2, depth=1, key=KEY)(g[0]),
    jd.nn.SignInvariantOperator: lambda g: spectral(jd.nn.SignInvariantOperator)(g[0]),
    jd.nn.SignNetOperator: lambda g: spectral(jd.nn.SignNetOperator)(g[0]),
    jd.nn.SpectralOperator: lambda g: spectral(jd.nn.SpectralOperator)(g[0]),
    jd.nn.attack: lambda g: jd.nn.attack(gin(), g[0], 2.0, key=KEY, steps=1).slope,
    jd.nn.attack_edges: lambda g: jd.nn.attack_edges(gin(), g[0], edge_flips=1).success,
    jd.nn.certified_margins: lambda g: jd.nn.certified_margins(gin(), g[0], 0, edge_flips=1),
    jd.nn.certified_radius: lambda g: jd.nn.certified_radius(gin(), g[0], 2.0),
    jd.nn.certify: lambda g: jd.nn.certify(gin(), g[0], edge_flips=1),
    jd.nn.embed: lambda g: jd.nn.embed(gin(), g),
    jd.nn.limits: jd.nn.limits,
    jd.nn.polynomial_filter: lambda g: jd.nn.polynomial_filter(g[0], np.ones(3)),
    jd.nn.random_distances: lambda g: jd.nn.random_distances(gin, g, g, key=KEY),
    jd.nn.spectrum: lambda g: jd.nn.spectrum(g[0], 2).eigenvalues,
    jd.plot.pair: lambda g: drawn(jd.plot.pair(*g[:2], jd.solve(*g[:2], **EXACT))),
    jd.refinement.distinguishes: lambda g: jd.refinement.distinguishes(*g[:2]),
    jd.refinement.groups: jd.refinement.groups,
    jd.refinement.rounds_until_stable: jd.refinement.rounds_until_stable,
    jd.refinement.with_structure: lambda g: jd.refinement.with_structure(g[0]),
    jd.sets.compare: lambda g: jd.sets.compare(g, g[::-1]).statistic,
    jd.sets.medoids: lambda g: jd.sets.medoids(g, 2),
    jd.sets.split: lambda g: jd.sets.split(g, test_size=1).gap,
    jd.sklearn.DistanceTransformer: lambda g: jd.sklearn.DistanceTransformer().fit(g).transform(g),
    jd.sklearn.KernelTransformer: lambda g: jd.sklearn.KernelTransformer().fit(g).transform(g),
}


def as_jraph(network):
    import jraph

    senders, receivers = np.nonzero(nx.to_numpy_array(network))
    sizes = np.array([len(network)]), np.array([len(senders)])
    return jraph.GraphsTuple(None, None, receivers, senders, None, *sizes)


def leaves(result):
    parts = jax.tree.leaves(result)
    opened = [vars(part) if dataclasses.is_dataclass(part) else part for part in parts]
    return list(map(np.asarray, jax.tree.leaves(opened)))


@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
def test_every_container_gives_what_its_graph_gives(function, usual_promotion):
    expected = leaves(CALLS[function](list(map(jd.io.from_networkx, NETWORKS))))
    assert expected
    for convert in (nx.Graph, lambda g: scipy.sparse.coo_array(nx.to_numpy_array(g)), as_jraph):
        np.testing.assert_equal(leaves(CALLS[function](list(map(convert, NETWORKS)))), expected)


def test_no_function_that_takes_graphs_is_left_out():
    def takes_graphs(thing):
        if inspect.isclass(thing):
            return any(takes_graphs(vars(thing).get(name)) for name in ("__call__", "add"))
        parameters = inspect.signature(thing).parameters if inspect.isfunction(thing) else {}
        return any("Graph" in str(parameter.annotation) for parameter in parameters.values())

    public = [getattr(module, name) for module in PUBLIC for name in module.__all__]
    assert [thing for thing in filter(takes_graphs, public) if thing not in CALLS] == []
