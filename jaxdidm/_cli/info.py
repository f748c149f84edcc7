"""What a set of graphs holds; without a path, the versions and the device."""

import argparse
import collections
import importlib.metadata
import platform

import jax
import numpy as np

from jaxdidm import DIDM, Graph, __version__, io
from jaxdidm._cascade.solve import chosen_solver, solver_name
from jaxdidm._cli import inputs
from jaxdidm._cli.messages import show
from jaxdidm._graph.collection import one_way_edge
from jaxdidm._graph.padding import bare, reduced
from jaxdidm._threads import available_cores

_MOST_LISTED = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", nargs="?", help=inputs.PATH_HELP)
    inputs.add_features(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.path is None:
        show(_installation())
    else:
        show(_contents(inputs.read(arguments)[0]))


def _installation() -> dict[str, object]:
    packages = ("jax", "jaxlib", "ott-jax", "numba", "numpy")
    return {
        "jaxdidm": __version__,
        "python": platform.python_version(),
        **{package: importlib.metadata.version(package) for package in packages},
        "device": ", ".join(device.device_kind for device in jax.devices()),
        "cores": available_cores(),
        "default solver": solver_name(chosen_solver(DIDM(), None)),
    }


def _contents(data: io.Dataset) -> dict[str, object]:
    edges, degrees = zip(*map(_edges_and_largest_degree, data.graphs), strict=True)
    facts: dict[str, object] = {
        "graphs": f"{len(data.graphs):,}",
        "nodes": _spread(np.array([graph.num_nodes for graph in data.graphs])),
        "edges": _spread(np.array(edges)),
        "most neighbours": max(degrees),
        "features": inputs.describe_features(data),
    }
    if data.encoding is not None:
        facts["node labels"] = "; ".join(_listed(list(map(str, x))) for x in data.encoding)
    if data.labels is not None:
        counts = collections.Counter(map(str, data.labels.tolist()))
        facts["graph labels"] = _listed([f"{x} ({count:,})" for x, count in counts.most_common()])
    if data.unused:
        facts["unused"] = ", ".join(data.unused)
    return facts


def _edges_and_largest_degree(graph: Graph) -> tuple[int, int]:
    arcs = bare(reduced(graph, False, False))
    count = len(arcs._senders) if one_way_edge(arcs) else (arcs._senders <= arcs._receivers).sum()
    return int(count), arcs._max_degree or 0


def _spread(counts: np.ndarray) -> str:
    return f"{counts.sum():,} ({counts.min():,} to {counts.max():,}, mean {counts.mean():,.2f})"


def _listed(items: list[str]) -> str:
    rest = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")
