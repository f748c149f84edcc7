"""Small input files for the tests of the readers and the command line."""

import json
from pathlib import Path

AMINO_ACIDS = Path(__file__).parents[2] / "examples" / "amino_acids.jsonl"
DRUGS = AMINO_ACIDS.with_name("drugs.csv")

# A path of three nodes, then an edge.
TU = {
    "A": "1, 2\n2, 1\n2, 3\n3, 2\n4, 5\n5, 4\n",
    "graph_indicator": "1\n1\n1\n2\n2\n",
    "graph_labels": "1\n-1\n",
    "node_labels": "53\n1\n6\n6\n1\n",
    "node_attributes": "0, 1.5\n1, -2e1\n0, 3\n1, 4\n1, 5\n",
}


def write(path, text):
    path.write_bytes(text.encode())
    return path


def write_tu(folder, name="T", **changes):
    folder.mkdir(parents=True, exist_ok=True)
    for kind, text in (TU | changes).items():
        if text is not None:
            (folder / f"{name}_{kind}.txt").write_bytes(text.encode())
    return folder


def write_lines(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def chain(labels, **about):
    """A path graph with these node labels, as a node-link record."""
    return {
        "graph": about,
        "nodes": [{"id": at, "label": label} for at, label in enumerate(labels)],
        "edges": [{"source": at - 1, "target": at} for at in range(1, len(labels))],
    }


def contents(data):
    arrays = [(g.features.tolist(), g.to_dense().tolist()) for g in data.graphs]
    return arrays, data.names, None if data.labels is None else data.labels.tolist()
