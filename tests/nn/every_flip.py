"""The truth about flips on small graphs, by running the model on every set of up to two."""

import functools
import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import jaxdidm as jd
from tests.nn.helpers import NODES, random_graph

BUDGETS = (0, 1, 2)


@functools.cache
def flip_sets(directed):
    """`[sets, n, n]` masks, and the number of flips in each."""
    pairs = [*(itertools.permutations if directed else itertools.combinations)(range(NODES), 2)]
    sets = [chosen for count in BUDGETS for chosen in itertools.combinations(pairs, count)]
    masks = np.zeros((len(sets), NODES, NODES), bool)
    for mask, chosen in zip(masks, sets, strict=True):
        for x, y in chosen:
            mask[x, y] = True
    return masks if directed else masks | masks.swapaxes(1, 2), np.array([*map(len, sets)])


def after_each_flip(graph):
    """The graphs that one undirected flip between real nodes gives."""
    (masks, counts), adjacency = flip_sets(False), np.asarray(graph.to_dense())
    masks = masks[(counts == 1) & ~masks[:, graph.node_weights == 0].any(axis=(1, 2))]
    return [graph.replace(adjacency=np.where(mask, adjacency == 0, adjacency)) for mask in masks]


def plain_graph(rng, *, directed=False):
    """Edges and nodes of weight 1. Sparse ones have isolated nodes."""
    graph = random_graph(rng, directed=directed)
    return jd.Graph.from_dense(graph.to_dense() > 0, graph.features)


@eqx.filter_jit
def _outputs(model, graph, adjacencies, radius, noise):
    """For each adjacency: with the features as they are, moved at random, and moved downhill."""
    label = jnp.argmax(model(graph))

    def margin(features, adjacency):
        scores = model(graph.replace(adjacency=adjacency, features=features))
        rival = jnp.max(jnp.where(jnp.arange(len(scores)) == label, -jnp.inf, scores))
        return scores[label] - rival, scores

    def step(direction, adjacency):
        lengths = jnp.linalg.norm(direction, axis=1, keepdims=True)
        features = graph.features + radius * direction / jnp.maximum(lengths, 1e-12)
        slope, scores = jax.grad(margin, has_aux=True)(features, adjacency)
        return -slope, scores

    def outputs(adjacency, noise):
        def visit(downhill, share):
            return step(share[0] * noise + share[1] * downhill, adjacency)

        shares = jnp.array([[0.0, 0.0], [0.0, 1.0], [0.0, 1.0], [1.0, 0.0]])
        return jax.lax.scan(visit, jnp.zeros_like(noise), shares)[1]

    return jax.vmap(outputs)(adjacencies, noise)


def least_margins(model, graph, radius, directed, rng):
    """The class, and `[budgets, classes]`: its least lead over each class that the search finds."""
    masks, counts = flip_sets(directed)
    adjacency = np.asarray(graph.to_dense())
    adjacencies = np.where(masks, adjacency == 0, adjacency)
    noise = rng.normal(size=(len(masks), *graph.features.shape))
    scores = np.asarray(_outputs(model, graph, adjacencies, np.array(float(radius)), noise))
    label = scores[0, 0].argmax()
    leads = (scores[..., label, None] - scores).min(axis=1)
    return label, np.array([leads[counts <= budget].min(axis=0) for budget in BUDGETS])


def check_certificates(model, last_bias, graph, radius, directed, rng, **options):
    """Hold `certify` to the truth, and return how many flips it certified.

    Most models are far from a tie, where any bound would pass. So the closest rival's bias is also
    raised until each budget only just breaks the model, which must then not be certified.
    """

    def certified_flips(model):
        proof = jd.nn.certify(model, graph, feature_radius=radius, directed=directed, **options)
        flips, real = int(proof.max_edge_flips), np.count_nonzero(graph.node_weights)
        every_pair = real * (real - 1) // (1 if directed else 2)
        return int(proof.predicted), max(flips, BUDGETS[-1]) if flips == every_pair else flips

    label, leads = least_margins(model, graph, radius, directed, rng)
    leads[:, label] = np.inf
    predicted, most = certified_flips(model)
    assert predicted == label or most < 0
    for budget, lead in zip(BUDGETS, leads, strict=True):
        assert most < budget or lead.min() > 0
        bias = np.array(last_bias(model))
        bias[lead.argmin()] += lead.min()
        predicted, flips = certified_flips(eqx.tree_at(last_bias, model, bias))
        assert flips < budget or predicted != label
    return most
