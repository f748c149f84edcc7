"""Find each amino acid's nearest neighbour by the DIDM mover's distance.

amino_acids.jsonl is model-written: the 20 standard amino acids as graphs of their heavy atoms,
with Protein Data Bank atom names as ids, elements as node labels, and a model-labelled class of
side chain. It has no hydrogens, bond orders or stereochemistry.
"""

from pathlib import Path

import numpy as np

import jaxdidm as jd


def main() -> None:
    data = jd.io.read(Path(__file__).with_name("amino_acids.jsonl"), features="labels")
    distances = jd.pairwise(data.graphs, metric=jd.DIDM(depth=2), solver=jd.Exact()).value
    to_others = np.where(np.eye(len(distances), dtype=bool), np.inf, distances)

    print(f"{len(data.graphs)} amino acids as graphs of atoms; exact DIDM at depth 2.\n")
    print(f"{'amino acid':<16}{'nearest':<16}distance")
    for name, row in zip(data.names, to_others, strict=True):
        print(f"{name:<16}{data.names[row.argmin()]:<16}{row.min():8.4f}")

    print()
    for title, index in (("Most alike", to_others.argmin()), ("Least alike", distances.argmax())):
        i, j = np.unravel_index(index, distances.shape)
        print(f"{title}: {data.names[i]} and {data.names[j]}, at {distances[i, j]:.4f}.")


if __name__ == "__main__":
    main()
