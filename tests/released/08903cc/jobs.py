"""Arguments of `pairwise`, for jobs of several tiles each."""

import numpy as np

import jaxdidm as jd


def _graph(number, size, density):
    """From arithmetic alone, since NumPy's random streams may change."""
    pairs = [(x, y) for x in range(size) for y in range(x)]
    edges = [(x, y) for x, y in pairs if (7 * x + 13 * y + 5 * number) % 17 < 17 * density]
    nodes, links = np.arange(size), np.arange(len(edges))
    return jd.Graph.from_edges(
        edges,
        np.eye(3)[(nodes * nodes + number) % 3] * (1 + nodes[:, None] * (density > 0.5)),
        edge_weights=1 + links % 2 / 3,
        node_weights=0.1 + (nodes + number) % 3 / 7,
        edge_features=links % 2,
    )


_SPARSE = [_graph(number, 2 + number % 9, 0.3) for number in range(30)]
_DENSE = [_graph(number, 14 + number, 0.9) for number in range(4)]
_EXACT = {"graphs": _SPARSE, "solver": jd.Exact(), "memory_budget": "300kB"}
JOBS = {
    "weights": _EXACT,
    "others": _EXACT | {"others": jd.stack(_SPARSE[::2] + _DENSE[:1])},
    "edges": _EXACT | {"metric": jd.DIDM(1, 4, True, edge_features=True)},
    "cost": _EXACT | {"metric": jd.DIDM(cost=lambda x, y: abs(x - y).sum())},
    "tree mover": _EXACT | {"metric": jd.TreeMover(2, (1, 0.5))},
    "wl": _EXACT | {"metric": jd.WL()},
    "boker": _EXACT | {"metric": jd.Boker()},
    "dense": _EXACT | {"graphs": _SPARSE + _DENSE, "solver": jd.Sinkhorn()},
}
