"""The barycentre of graphs drawn from a block model: a small weighted graph, fitted with optax.

The graphs differ in size and their nodes are in no common order, so they have no entrywise mean.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxdidm as jd
from experiments._report import panels, parse_arguments, save_figure, write_table

METRIC = jd.DIDM(depth=2)
SOLVER = jd.Exact()

PROBABILITIES = np.array([[0.8, 0.1, 0.4], [0.1, 0.6, 0.1], [0.4, 0.1, 0.2]])
SHARES = np.array([0.5, 0.3, 0.2])
SIGNAL = np.array([-1.0, 0.0, 1.0])
MODEL = jd.Graph.from_dense(PROBABILITIES, SIGNAL, node_weights=SHARES)


def sample(rng: np.random.Generator, size: int) -> jd.Graph:
    """A graph from the model, whose features are its blocks' signal plus noise."""
    blocks = rng.choice(len(SHARES), size, p=SHARES)
    upper = np.triu(rng.random((size, size)) < PROBABILITIES[np.ix_(blocks, blocks)], 1)
    features = SIGNAL[blocks] + 0.2 * rng.normal(size=size)
    return jd.Graph.from_edges(np.argwhere(upper), features)


def as_graph(parameters: dict[str, Any]) -> jd.Graph:
    edges = jax.nn.sigmoid(parameters["edges"] + parameters["edges"].T)
    shares = jax.nn.softmax(parameters["shares"])
    return jd.Graph.from_dense(edges, parameters["features"], node_weights=shares)


def fit(key: jax.Array, graphs: jd.Graph, size: int, steps: int) -> tuple[jd.Graph, jax.Array]:
    """A graph of `size` nodes with a low mean squared distance to a stack, and each step's loss."""
    optimiser = optax.adam(optax.cosine_decay_schedule(0.1, steps))
    start = {
        "edges": jnp.zeros((size, size)),
        "features": jax.random.normal(key, (size,)),
        "shares": jnp.zeros(size),
    }

    def loss(parameters: dict[str, Any]) -> jax.Array:
        centre = as_graph(parameters)
        distances = jax.vmap(lambda g: jd.distance(centre, g, metric=METRIC, solver=SOLVER))(graphs)
        return jnp.mean(distances**2)

    def step(carry: tuple, _: None) -> tuple[tuple, jax.Array]:
        parameters, state = carry
        value, gradient = jax.value_and_grad(loss)(parameters)
        updates, state = optimiser.update(gradient, state)
        return (optax.apply_updates(parameters, updates), state), value

    (end, _), values = jax.lax.scan(step, (start, optimiser.init(start)), length=steps)
    return as_graph(end), values


def by_feature(graph: jd.Graph) -> jd.Graph:
    order = np.argsort(graph.features[:, 0])
    adjacency = graph.to_dense()[np.ix_(order, order)]
    return jd.Graph.from_dense(
        adjacency, graph.features[order], node_weights=graph.node_weights[order]
    )


def draw(axis: Any, graph: jd.Graph, title: str) -> None:
    """The adjacency matrix, each node as wide as its weight. A small one shows its numbers."""
    ends = np.append(0, np.cumsum(graph.node_weights)) / graph.node_weights.sum()
    middles, weights = (ends[1:] + ends[:-1]) / 2, graph.to_dense()
    axis.pcolormesh(ends, ends, weights, cmap="Blues", vmin=0, vmax=1.3)
    axis.set(title=title, aspect="equal", ylim=(1, 0), xticks=[], yticks=[])
    if graph.num_nodes <= len(SHARES):
        axis.set_xticks(middles, [f"{feature:.2f}" for feature in graph.features[:, 0]])
        axis.set_yticks(middles, [f"{share:.2f}" for share in np.diff(ends)])
        axis.set(xlabel="feature", ylabel="node weight")
        for (x, y), weight in np.ndenumerate(weights):
            axis.text(middles[y], middles[x], f"{weight:.2f}", ha="center", va="center", size=9)


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse_arguments("barycentre", __doc__, argv)
    count, runs, steps = (5, 1, 60) if arguments.quick else (16, 3, 150)
    rng = np.random.default_rng(0)
    graphs, unseen = ([sample(rng, n) for n in rng.integers(20, 41, count)] for _ in range(2))

    run, batch = jax.jit(fit, static_argnames=("size", "steps")), jd.stack(graphs)
    centres, losses = {}, {}
    for size in (3, 12):
        fits = jax.device_get([run(jax.random.key(x), batch, size, steps) for x in range(runs)])
        centre, losses[size] = min(fits, key=lambda result: result[1][-1])
        centres[f"barycentre of {size} nodes"] = by_feature(centre)

    def mean_squares(candidates: list[jd.Graph], others: list[jd.Graph]) -> np.ndarray:
        return np.mean(jd.pairwise(candidates, others, metric=METRIC, solver=SOLVER).value ** 2, 1)

    medoid = graphs[mean_squares(graphs, graphs).argmin()]
    candidates = centres | {"best of the graphs": medoid, "true model": MODEL}
    rows = [
        {
            "centre": name,
            "nodes": graph.num_nodes,
            "mean_square_fitted": mean_squares([graph], graphs)[0],
            "mean_square_unseen": mean_squares([graph], unseen)[0],
            "distance_to_model": float(jd.distance(graph, MODEL, metric=METRIC, solver=SOLVER)),
        }
        for name, graph in candidates.items()
    ]
    write_table(arguments.output / "barycentre.csv", rows)

    figure, axes = panels(2, 3)
    shown = {f"one of {count} graphs": graphs[0], "another": graphs[1], "true model": MODEL}
    for axis, (name, graph) in zip(axes.flat, (shown | centres).items(), strict=False):
        draw(axis, graph, name)
    curves = axes[-1, -1]
    for size, values in losses.items():
        curves.plot(values, label=f"{size} nodes")
    for row, style in zip(rows[2:], ("C2--", "C3:"), strict=True):
        curves.plot([0, steps], [row["mean_square_fitted"]] * 2, style, label=row["centre"])
    curves.set(xlabel="step", ylabel="mean squared distance")
    curves.legend(frameon=False)
    save_figure(figure, arguments.output / "barycentre.png")


if __name__ == "__main__":
    main()
