"""The level and the power of `sets.compare`, beside MMDs on the same samples."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

import jaxdidm as jd
from experiments import _mmd
from experiments._report import panels, read_dataset, save_figure, write_table

LEVEL = 0.05
SIZE = 20  # graphs in each set
LEVEL_TRIALS, SHUFFLE_TRIALS, POWER_TRIALS = 200, 100, 20
# Whether each of our tests adds structure features, and its metric.
OURS = {
    "structure, normalize=4": (True, jd.DIDM(normalize=4)),
    "structure": (True, jd.DIDM()),
    "plain": (False, jd.DIDM()),
}


class Sample(NamedTuple):
    adjacency: np.ndarray
    features: np.ndarray


Random = np.random.Generator
# A source has two modes, and draws a graph of the one that it is given.
Source = Callable[[Random, int], Sample]


def small_world(random: Random, mode: int) -> Sample:
    """A ring with four neighbours and some short cuts."""
    size = int(random.integers(16, 25))
    graph = nx.watts_strogatz_graph(size, 4, (0.1, 0.3)[mode], int(random.integers(2**31)))
    return Sample(nx.to_numpy_array(graph), np.ones((size, 1)))


def labelled_small_world(random: Random, mode: int) -> Sample:
    """Each half of the ring has its own label. These would give away any change to the edges."""
    adjacency = small_world(random, mode).adjacency
    return Sample(adjacency, np.eye(2)[2 * np.arange(len(adjacency)) // len(adjacency)])


def molecules(data: Any) -> Source:
    """The modes are the two classes."""
    members = [np.flatnonzero(data.labels == label) for label in np.unique(data.labels)]

    def draw(random: Random, mode: int) -> Sample:
        graph = data.graphs[random.choice(members[mode])]
        return Sample(graph.to_dense(), graph.features)

    return draw


def rewired(random: Random, graph: Sample, strength: float) -> Sample:
    """Each edge moves, with this probability, to a pair that had none."""
    upper = np.triu(graph.adjacency)
    edges, free = np.flatnonzero(upper), np.flatnonzero(np.triu(1 - graph.adjacency, 1))
    count = min(random.binomial(len(edges), strength), len(free))
    upper.flat[random.choice(edges, count, replace=False)] = 0
    upper.flat[random.choice(free, count, replace=False)] = 1
    return graph._replace(adjacency=upper + upper.T)


def swapped(random: Random, graph: Sample, strength: float) -> Sample:
    """Pairs of edges try to swap ends, which keeps all degrees; an edge is in `strength` tries."""
    joined, edges = graph.adjacency.copy(), np.argwhere(np.triu(graph.adjacency))
    count = random.poisson(strength * len(edges) / 2)
    for i, j in random.integers(len(edges), size=(count, 2)):
        (a, b), (c, d) = edges[i], random.permutation(edges[j])
        if len({a, b, c, d}) == 4 and not joined[a, d] and not joined[c, b]:
            joined[[a, b, c, d], [b, a, d, c]], joined[[a, d, c, b], [d, a, b, c]] = 0, 1
            edges[i], edges[j] = (a, d), (c, b)
    return graph._replace(adjacency=joined)


def relabelled(random: Random, graph: Sample, strength: float) -> Sample:
    """This share of the nodes shuffle their labels."""
    chosen = np.flatnonzero(random.random(len(graph.features)) < strength)
    features = graph.features.copy()
    features[chosen] = features[random.permutation(chosen)]
    return graph._replace(features=features)


CHANGES = {
    "rewired edges": (rewired, (0.05, 0.1, 0.2)),
    "degree-keeping shuffle": (swapped, (0.15, 0.5, 1.5)),
    "dropped mode": (None, (0.5, 0.75, 1.0)),
    "shuffled labels": (relabelled, (0.25, 0.5, 1.0)),
}
FULL_SHUFFLE = 20.0


def pairs_of_sets(
    source: Source, change: str | None, strength: float, size: int, random: Random
) -> Iterator[list[list[Sample]]]:
    """The changed set starts from its own draws, so that the two are independent."""
    alter = CHANGES[change][0] if change else None
    kept = 1 - strength * (change == "dropped mode")
    while True:
        real, generated = (
            [source(random, int(random.random() < share)) for _ in range(size)]
            for share in (1 / 2, kept / (1 + kept))
        )
        yield [real, [alter(random, g, strength) for g in generated] if alter else generated]


def rejections(pairs: Iterator[list[list[Sample]]], trials: int) -> dict[str, float]:
    """For each test, the percentage of the trials whose p-value is under the level."""
    rows = []
    for seed, sets in zip(range(trials), pairs, strict=False):
        plain = [[jd.Graph.from_dense(*graph) for graph in own] for own in sets]
        richer = [[jd.refinement.with_structure(graph) for graph in own] for own in plain]
        row = {
            name: jd.sets.compare(
                *(richer if structure else plain), metric=metric, seed=seed, progress=False
            ).p_value
            for name, (structure, metric) in OURS.items()
        }
        rows.append(row | _mmd.p_values(*([g.adjacency for g in own] for own in sets), seed))
    return {name: 100 * float(np.mean([row[name] < LEVEL for row in rows])) for name in rows[0]}


def draw(rows: list[dict[str, Any]], tests: list[str], path: Path) -> None:
    sources = list(dict.fromkeys(row["source"] for row in rows))
    figure, axes = panels(len(sources), len(CHANGES), sharey=True)
    styles = ["ko-", "ko--", "ko:", *(f"C{colour}.{line}" for colour in range(3) for line in ":-")]
    for (i, j), axis in np.ndenumerate(axes):
        source, change = sources[i], list(CHANGES)[j]
        own = [row for row in rows if (row["source"], row["change"]) == (source, change)]
        for test, style in zip(tests, styles, strict=True):
            points = [row["strength"] for row in own], [row[test] for row in own]
            axis.plot(*points, style, ms=4, lw=2 if test in OURS else 1, label=test)
        axis.set(title=change, xlabel="strength", xticks=points[0], ylim=(-3, 103))
        axes[i, 0].set_ylabel(f"{source}: found (%)")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    save_figure(figure, path)


def _sources(arguments: argparse.Namespace) -> dict[str, Source]:
    dataset = "MUTAG" if arguments.quick else "NCI1"
    return {"small worlds": small_world, dataset: molecules(read_dataset(arguments, dataset))}


def level(arguments: argparse.Namespace) -> None:
    *_, source = _sources(arguments).values()
    size, trials = (3, 1) if arguments.quick else (SIZE, LEVEL_TRIALS)
    pairs = pairs_of_sets(source, None, 0, size, np.random.default_rng(0))
    write_table(arguments.output / "level.csv", [rejections(pairs, trials)])


def power(arguments: argparse.Namespace) -> None:
    sources = _sources(arguments)
    streams, size = np.random.default_rng(0), 3 if arguments.quick else SIZE

    def measure(source: Source, change: str, strength: float, trials: int) -> dict:
        if (source, change) == (small_world, "shuffled labels"):
            source = labelled_small_world
        pairs = pairs_of_sets(source, change, strength, size, streams.spawn(1)[0])
        return rejections(pairs, 1 if arguments.quick else trials)

    shuffles = measure(small_world, "degree-keeping shuffle", FULL_SHUFFLE, SHUFFLE_TRIALS)
    write_table(arguments.output / "shuffles.csv", [shuffles])
    rows = [
        {"source": name, "change": change, "strength": strength}
        | measure(source, change, strength, POWER_TRIALS)
        for name, source in sources.items()
        for change, (_, strengths) in CHANGES.items()
        for strength in strengths[-1 if arguments.quick else 0 :]
    ]
    write_table(arguments.output / "power.csv", rows)
    groups = {change: [change] for change in CHANGES}
    groups |= {"all": list(CHANGES), "all but labels": list(CHANGES)[:-1]}
    means = [
        {"change": name}
        | {test: np.mean([r[test] for r in rows if r["change"] in own]) for test in shuffles}
        for name, own in groups.items()
    ]
    write_table(arguments.output / "mean_power.csv", means)
    draw(rows, list(shuffles), arguments.output / "power.png")
