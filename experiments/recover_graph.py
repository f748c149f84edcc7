"""Recover a graph's edges and features from noise, by descending its distance with optax."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import optax
from scipy.optimize import linear_sum_assignment

import jaxdidm as jd
from experiments._report import panels, parse_arguments, save_figure, write_table

SOLVER = jd.Exact()


def metric_at(depth: int) -> jd.DIDM:
    # Dividing by the graph's size, the default, would make an edge count for little.
    return jd.DIDM(depth, normalize=3.0)


def on_circle(count: int, radius: float = 1.0) -> np.ndarray:
    angles = 2 * np.pi * np.arange(count) / count
    return radius * np.column_stack([np.sin(angles), np.cos(angles)])


def targets() -> list[tuple[str, int, jd.Graph, np.ndarray]]:
    """Names, depths, graphs and layouts. Features tell all, some or none of the nodes apart."""
    star = np.vstack([on_circle(5), on_circle(5, 0.5)])
    petersen = jd.Graph.from_edges(list(nx.petersen_graph().edges), star)

    ring = [(x, (x + 1) % 6) for x in range(6)]
    bonds = [*ring, (2, 6), (6, 7), (7, 8), (8, 3), (1, 9), (5, 10), (0, 11), (4, 12), (6, 13)]
    caffeine = jd.Graph.from_edges(bonds, np.eye(3)[["CNO".index(x) for x in "NCCCNCNCNOOCCC"]])
    places = nx.kamada_kawai_layout(nx.Graph(bonds))
    molecule = np.array([places[x] for x in range(14)])

    return [
        ("Petersen graph", 2, petersen, star),
        ("caffeine", 2, caffeine, molecule),
        ("caffeine", 4, caffeine, molecule),
        ("hexagon", 4, jd.Graph.from_edges(ring), on_circle(6)),
    ]


def as_graph(parameters: dict[str, Any]) -> jd.Graph:
    upper = jnp.triu(parameters["edges"], 1)
    return jd.Graph.from_dense(upper + upper.T, parameters["features"])


def noise(key: jax.Array, target: jd.Graph) -> dict[str, Any]:
    """It takes from the target only the numbers of nodes and of feature columns."""
    edge_key, feature_key = jax.random.split(key)
    return {
        "edges": jax.random.uniform(edge_key, (target.num_nodes, target.num_nodes)),
        "features": jax.random.normal(feature_key, target.features.shape),
    }


def descend(
    start: dict[str, Any], target: jd.Graph, metric: jd.DIDM, steps: int
) -> tuple[jd.Graph, jax.Array]:
    """Adam, with the edge weights kept in [0, 1]. Returns the graph and each step's distance."""
    optimiser = optax.adam(optax.cosine_decay_schedule(0.2, steps))

    def loss(parameters: dict[str, Any]) -> jax.Array:
        return jd.distance(as_graph(parameters), target, metric=metric, solver=SOLVER)

    def step(carry: tuple, _: None) -> tuple[tuple, jax.Array]:
        parameters, state = carry
        value, gradient = jax.value_and_grad(loss)(parameters)
        updates, state = optimiser.update(gradient, state)
        parameters = optax.apply_updates(parameters, updates)
        parameters["edges"] = jnp.clip(parameters["edges"], 0, 1)
        return (parameters, state), value

    (end, _), values = jax.lax.scan(step, (start, optimiser.init(start)), length=steps)
    return as_graph(end), values


def is_recovered(graph: jd.Graph, target: jd.Graph) -> bool:
    """Whether edges over 1/2 give the target, up to node order, with features within 0.05."""

    def rounded(graph: jd.Graph) -> nx.Graph:
        result = nx.from_numpy_array(graph.to_dense() > 0.5)
        nx.set_node_attributes(result, dict(enumerate(graph.features)), "features")
        return result

    def alike(first: dict, second: dict) -> bool:
        return np.linalg.norm(first["features"] - second["features"]) < 0.05

    return nx.is_isomorphic(rounded(graph), rounded(target), node_match=alike)


def draw(
    axis: Any, graph: jd.Graph, target: jd.Graph, metric: jd.DIDM, layout: np.ndarray, title: str
) -> None:
    """Each node sits where its match in the target does; an edge is as dark as it is heavy."""
    costs = jd.solve(graph, target, metric=metric, solver=SOLVER).node_distances
    places, weights = layout[linear_sum_assignment(costs)[1]], graph.to_dense()
    for x, y in np.argwhere(np.triu(weights) > 0.01):
        axis.plot(*places[[x, y]].T, color="black", alpha=float(weights[x, y]), linewidth=1.2)
    channels = np.pad(graph.features, ((0, 0), (0, 3 - graph.features.shape[1])))
    axis.scatter(*places.T, c=np.clip(0.45 + 0.45 * channels, 0, 1), s=110, zorder=3)
    axis.set(title=title, aspect="equal")
    axis.margins(0.1)
    axis.axis("off")


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse_arguments("recover_graph", __doc__, argv)
    runs, steps = (1, 200) if arguments.quick else (10, 400)
    figure, axes = panels(4, 4)
    rows = []
    run = jax.jit(descend, static_argnames="steps")
    for (name, depth, target, layout), row in zip(targets(), axes, strict=True):
        metric = metric_at(depth)
        starts = [noise(jax.random.key(seed), target) for seed in range(runs)]
        results = jax.device_get([run(start, target, metric, steps) for start in starts])
        ends, curves = zip(*results, strict=True)
        distances = jd.pairwise(ends, [target], metric=metric, solver=SOLVER).value[:, 0]
        recovered, best = [is_recovered(end, target) for end in ends], int(distances.argmin())
        rows.append(
            {
                "target": name,
                "depth": depth,
                "median_start": np.median([curve[0] for curve in curves]),
                "median_end": np.median(distances),
                "best_end": distances[best],
                "runs": runs,
                "recovered": sum(recovered),
                "best_is_recovered": recovered[best],
            }
        )
        draw(row[0], target, target, metric, layout, f"{name}, depth {depth}")
        draw(row[1], as_graph(starts[best]), target, metric, layout, "start")
        draw(row[2], ends[best], target, metric, layout, f"best run, at {distances[best]:.1e}")
        for curve, success in zip(curves, recovered, strict=True):
            row[3].semilogy(curve, color="C0" if success else "C1", linewidth=0.6)
        row[3].set(xlabel="step", ylabel="distance")
        row[3].set_title(f"{sum(recovered)} of {runs} recovered (blue)")
    write_table(arguments.output / "recovery.csv", rows)
    save_figure(figure, arguments.output / "recover_graph.png")


if __name__ == "__main__":
    main()
