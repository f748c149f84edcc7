"""Table 1 of the DIDM paper: 1-NN accuracy on MUTAG, each row recomputed beside its figure.

Split s holds out the first tenth of `RandomState(s).permutation(188)`. The published protocol has
splits 0 to 9, and gives a tie to the first graph in the shuffled training order.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import jaxdidm as jd
from experiments._report import panels, parse_arguments, read_dataset, save_figure, write_table

Graphs = Sequence[jd.Graph]
PUBLISHED_SPLITS, ALL_SPLITS = 10, 500


def matrix_of(metric: Any) -> Callable[[Graphs], np.ndarray]:
    return lambda graphs: jd.pairwise(graphs, metric=metric, solver=jd.Exact()).value


def wl_lower_bound(graphs: Graphs, steps: int = 3, laziness: float = 0.6) -> np.ndarray:
    """One round of WL, whose single step is `steps` steps of the lazy walk. No isolated nodes."""

    def leaping(graph: jd.Graph) -> jd.Graph:
        adjacency = graph.to_dense()
        degrees = adjacency.sum(axis=1, keepdims=True)
        walk = laziness * np.eye(len(adjacency)) + (1 - laziness) * adjacency / degrees
        return graph.replace(adjacency=degrees * np.linalg.matrix_power(walk, steps))

    return matrix_of(jd.WL(1, laziness=0))([leaping(graph) for graph in graphs])


def boker_past_stable(graphs: Graphs, extra: int = 3) -> np.ndarray:
    """Böker's distance, `extra` rounds after each pair's joint colouring has become stable."""
    pairs_at = defaultdict(list)
    for i, j in itertools.combinations(range(len(graphs)), 2):
        pairs_at[extra + jd.refinement.rounds_until_stable([graphs[i], graphs[j]])].append((i, j))
    distances = np.zeros((len(graphs), len(graphs)))
    for depth, pairs in pairs_at.items():
        # One matrix of the graphs involved shares more work than a call for each pair.
        used = np.unique(pairs)
        matrix = matrix_of(jd.Boker(depth))([graphs[index] for index in used])
        distances[*np.transpose(pairs)] = matrix[*np.searchsorted(used, pairs).T]
    return distances + distances.T


class Row(NamedTuple):
    name: str
    features: str
    distances: Callable[[Graphs], np.ndarray]
    published: tuple[float, float] | None = None  # None marks another reading of a published row


# The paper gives no weight for the Tree Mover's row, and its authors' L = 3 is depth 2.
ROWS = [
    Row("WL(3)", "degree", matrix_of(jd.WL(3)), (91.1, 4.3)),
    Row("WL lower bound, 3 steps", "degree", wl_lower_bound, (85.2, 3.5)),
    Row("Boker(3)", "constant", matrix_of(jd.Boker(3)), (87.89, 4.11)),
    Row("Boker(stable + 3)", "constant", boker_past_stable, (86.32, 4.21)),
    Row("TreeMover(2, 1)", "degree", matrix_of(jd.TreeMover(2, 1)), (89.47, 7.81)),
    Row("DIDM(2)", "degree", matrix_of(jd.DIDM(2)), (89.47, 7.81)),
    Row("TreeMover(2, 0.5)", "degree", matrix_of(jd.TreeMover(2, 0.5))),
    Row("TreeMover(2, 1)", "labels", matrix_of(jd.TreeMover(2, 1))),
    Row("TreeMover(2, 0.5)", "labels", matrix_of(jd.TreeMover(2, 0.5))),
    Row("DIDM(2)", "labels", matrix_of(jd.DIDM(2))),
    Row("DIDM(3)", "labels", matrix_of(jd.DIDM(3))),
]


def accuracies(distances: np.ndarray, labels: np.ndarray, splits: int) -> np.ndarray:
    """`[splits, 3]` percentages, with ties given to the first, the worst and the best neighbour."""
    distances = distances.round(10)  # so that rounding errors break no tie
    result = np.empty((splits, 3))
    for seed in range(splits):
        order = np.random.RandomState(seed).permutation(len(labels))
        test, train = np.split(order, [-(-len(labels) // 10)])
        block = distances[np.ix_(test, train)]
        nearest = block == block.min(axis=1, keepdims=True)
        agrees = labels[test, None] == labels[train]
        first = agrees[np.arange(len(test)), nearest.argmax(axis=1)]
        worst, best = (agrees | ~nearest).all(axis=1), (agrees & nearest).any(axis=1)
        result[seed] = 100 * np.mean([first, worst, best], axis=1)
    return result


def table_row(row: Row, scores: np.ndarray) -> dict[str, str]:
    entry = {"distance": row.name, "features": row.features}
    entry["published"] = "{} ± {}".format(*row.published) if row.published else ""
    for count in (PUBLISHED_SPLITS, len(scores)):
        first, worst, best = scores[:count].T
        entry[f"{count} splits"] = f"{first.mean():.2f} ± {first.std():.2f}"
        entry[f"{count}, worst ties"] = f"{worst.mean():.2f}"
        entry[f"{count}, best ties"] = f"{best.mean():.2f}"
    return entry


def draw(scores: np.ndarray, path: Path) -> None:
    figure, axes = panels(1, 1)
    figure.set_size_inches(7.5, 4.2)
    axis, places = axes[0, 0], np.arange(len(ROWS))
    for shift, count in ((-0.15, PUBLISHED_SPLITS), (0.15, scores.shape[1])):
        first, worst, best = scores[:, :count].mean(axis=1).T
        ties, label = (first - worst, best - first), f"{count} splits, worst to best ties"
        axis.errorbar(first, places + shift, xerr=ties, fmt="o", ms=4, label=label)
    published = [row.published[0] if row.published else np.nan for row in ROWS]
    axis.plot(published, places - 0.15, "kx", label="published")
    axis.set_yticks(places, [f"{row.name}, {row.features}" for row in ROWS])
    axis.set(xlabel="1-NN accuracy on MUTAG (%)", ylim=(len(ROWS) - 0.5, -0.5))
    figure.legend(loc="outside lower center", ncols=3)
    save_figure(figure, path)


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse_arguments("table1", __doc__, argv, datasets=["MUTAG"])
    kept, splits = (slice(None, None, 10), 20) if arguments.quick else (slice(None), ALL_SPLITS)
    scores = []
    for row in ROWS:
        data = read_dataset(arguments, "MUTAG", row.features)
        scores.append(accuracies(row.distances(data.graphs[kept]), data.labels[kept], splits))
    write_table(arguments.output / "table1.csv", list(map(table_row, ROWS, scores)))
    draw(np.array(scores), arguments.output / "table1.png")


if __name__ == "__main__":
    main()
