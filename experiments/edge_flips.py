"""How many test graphs are certified against one flipped edge, and how many are truly safe."""

import importlib.util
import time
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from sklearn.model_selection import StratifiedKFold

import jaxdidm as jd
from experiments._flip_models import Task, blind_to_edges, certified_gin, pyg_gin, retrained_pyg_gin
from experiments._report import parse_arguments, read_dataset, save_figure, write_table

PLANS = {"MUTAG": (10, 400), "PROTEINS": (2, 400), "NCI1": (1, 1500)}  # folds run, and steps
SHARES = (0.01, 0.1, 0.5)
LARGEST = 128  # nodes; trying every flip takes n^4 time
PLOTTED_FLIPS = 6


@eqx.filter_jit
def _classes_after_flips(model: jd.nn.MPNN, graph: jd.Graph, pairs: jax.Array) -> jax.Array:
    adjacency = graph.to_dense()

    def after(pair: jax.Array) -> jax.Array:
        flipped = adjacency.at[pair, pair[::-1]].set(1 - adjacency[pair[0], pair[1]])
        return jnp.argmax(model(graph.replace(adjacency=flipped)))

    return jax.vmap(after)(pairs)


def survives_every_flip(model: jd.nn.MPNN, graph: jd.Graph, predicted: int) -> bool:
    size, at_once = max(32, 1 << (graph.num_nodes - 1).bit_length()), 32
    stack = jd.stack([graph.replace(adjacency=graph.to_dense())], num_nodes=size)
    padded = jax.tree.map(lambda leaf: leaf[0], stack)
    pairs = np.transpose(np.triu_indices(graph.num_nodes, 1))
    chunks = np.resize(pairs, (-(-len(pairs) // at_once), at_once, 2))
    return all(
        (np.asarray(_classes_after_flips(model, padded, chunk)) == predicted).all()
        for chunk in chunks
    )


def judge(model: jd.nn.MPNN, graphs: list[jd.Graph], classes: np.ndarray) -> list[dict[str, Any]]:
    proof = jax.device_get(jd.nn.certify(model, graphs, edge_flips=1))
    attacks = jd.nn.attack_edges(model, graphs, edge_flips=1)
    edgeless = [graph.replace(adjacency=np.zeros((graph.num_nodes,) * 2)) for graph in graphs]
    without_edges = np.argmax(jd.nn.embed(model, edgeless), axis=1)
    return [
        {
            "class": label,
            "right": predicted == label,
            "right_without_edges": blind == label,
            "certified": certified,
            "safe": survives_every_flip(model, graph, predicted),
            "broken": attack.success,
        }
        for graph, label, predicted, blind, certified, attack in zip(
            graphs, classes, proof.predicted, without_edges, proof.certified, attacks, strict=True
        )
    ]


def summaries(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A row for all the graphs, and one for each class. The percentages count right answers."""
    rows = []
    for name in ("all", 0, 1):
        chosen = [record for record in records if name in ("all", record["class"])]
        right, blind, certified, safe, broken = (
            np.array([record[key] for record in chosen], bool)
            for key in ("right", "right_without_edges", "certified", "safe", "broken")
        )
        rows.append(
            {
                "class": name,
                "graphs": len(chosen),
                "accuracy": 100 * right.mean(),
                "without_edges": 100 * blind.mean(),
                "certified": 100 * (right & certified).mean(),
                "safe": 100 * (right & safe).mean(),
                "breakable": np.sum(~safe),
                "attack_found": np.sum(broken),
                "violations": np.sum(certified & ~safe | broken & safe),
            }
        )
    return rows


def time_certificates(model: jd.nn.MPNN, graphs: list[jd.Graph]) -> float:
    """The CPU seconds of a second call, which compiles nothing."""
    jax.block_until_ready(jd.nn.certify(model, graphs, edge_flips=3))
    start = time.process_time()
    jax.block_until_ready(jd.nn.certify(model, graphs, edge_flips=3))
    return time.process_time() - start


def draw(runs: list[tuple[jd.nn.MPNN, list[jd.Graph], np.ndarray]], exhaustive: bool) -> Any:
    """All the folds' test graphs, each under its own fold's model."""
    proofs = [jd.nn.certify(model, graphs, exhaustive=exhaustive) for model, graphs, _ in runs]
    attacks = [
        attack
        for model, graphs, _ in runs
        for attack in jd.nn.attack_edges(model, graphs, edge_flips=PLOTTED_FLIPS)
    ]
    proof = jax.tree.map(lambda *parts: np.concatenate(parts), *proofs)
    return jd.plot.robustness(proof, attacks, np.concatenate([classes for *_, classes in runs]))


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse_arguments("edge_flips", __doc__, argv, datasets=list(PLANS))
    plans, shares = ({"MUTAG": (1, 60)}, SHARES[1:2]) if arguments.quick else (PLANS, SHARES)
    trainers = [certified_gin] if arguments.quick else [certified_gin, blind_to_edges]
    if importlib.util.find_spec("torch_geometric"):
        trainers += [pyg_gin] if arguments.quick else [pyg_gin, retrained_pyg_gin]
    else:
        print("install torch and torch_geometric for the rows of pyg_gin")
    rows = []
    for name, (folds, steps) in plans.items():
        data = read_dataset(arguments, name)
        largest = 16 if arguments.quick else LARGEST
        kept = np.flatnonzero([graph.num_nodes <= largest for graph in data.graphs])
        classes = np.unique(data.labels, return_inverse=True)[1][kept]
        task = Task([data.graphs[index] for index in kept], classes, steps, shares)
        print(f"{name}: {len(kept):,} of {len(data.graphs):,} graphs have up to {largest} nodes")
        splits = [*StratifiedKFold(10, shuffle=True, random_state=0).split(kept, classes)][:folds]
        for train in trainers:
            runs = [
                (train(task, training, fold), [task.graphs[index] for index in test], classes[test])
                for fold, (training, test) in enumerate(splits)
            ]
            records = [record for run in runs for record in judge(*run)]
            rows += [{"data": name, "model": train.__name__} | row for row in summaries(records)]
            if name == "MUTAG" and train is not blind_to_edges:
                figure = draw(runs, exhaustive=train is pyg_gin)
                save_figure(figure, arguments.output / f"{train.__name__}.png")
                for line in figure.axes[0].lines:
                    print(f"{line.get_label()}, % by flips: {np.round(line.get_ydata(), 1)}")
                seconds = time_certificates(runs[0][0], task.graphs)
                print(f"{train.__name__}: {seconds:.2f} CPU seconds to certify {len(kept)} graphs")
        write_table(arguments.output / "flips.csv", rows)


if __name__ == "__main__":
    main()
