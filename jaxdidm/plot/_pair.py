"""Two graphs side by side, with the coupling between their nodes."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxdidm._cascade.solution import Solution
from jaxdidm._graph.foreign import as_graph
from jaxdidm._graph.padding import bare
from jaxdidm.plot._layout import layout, turned_towards
from jaxdidm.plot._style import MOST_DRAWN_NODES, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_NUMBERED = 60
# A Sinkhorn coupling is positive everywhere; lines that no one could see are left out.
_FAINTEST = 0.02
_LINES_PER_NODE = 10


def pair(g: Any, h: Any, solution: Solution) -> "Figure":
    """Two graphs, with the coupling as lines and each node shaded by its share of the distance.

    A node's share is its part of `sum(coupling * node_distances)`, so that each graph's shares add
    up to 1. Under `TreeMover` the blanks that fill up the smaller graph have the rest of the
    distance, and are drawn as one square below it. Nodes carry their numbers; padding is left out,
    and directions are not drawn.

    Args:
        g, h: the graphs, of up to 1,000 nodes each.
        solution: the result of `solve(g, h)`.

    Example:
        >>> import jaxdidm as jd
        >>> path = jd.Graph.from_edges([(0, 1), (1, 2)])
        >>> triangle = jd.Graph.from_edges([(0, 1), (1, 2), (2, 0)])
        >>> jd.plot.pair(path, triangle, jd.solve(path, triangle)).axes[0].get_title()
        'distance 0.5185'
    """
    g, h = as_graph(g), as_graph(h)
    if not isinstance(solution, Solution):
        raise TypeError(
            f"solution must be the result of solve(g, h); got {type(solution).__name__}"
        )
    if solution.coupling.shape != (g.num_nodes, h.num_nodes):
        raise ValueError(
            f"the solution couples {' x '.join(map(str, solution.coupling.shape))} nodes, "
            f"but the graphs have {g.num_nodes} and {h.num_nodes}"
        )
    if not np.isfinite(solution.value):
        raise ValueError(f"the solution's value is {solution.value}; there is nothing to draw")
    numbers = [np.flatnonzero(np.asarray(graph.node_weights)) for graph in (g, h)]
    largest = max(map(len, numbers))
    if largest > MOST_DRAWN_NODES:
        raise ValueError(
            f"graphs of up to {MOST_DRAWN_NODES:,} nodes can be drawn; got {largest:,}"
        )
    figure = new_figure(8, 5.5)
    from matplotlib import collections, colors, ticker

    coupling = np.asarray(solution.coupling, float)[np.ix_(*numbers)]
    costs = coupling * np.asarray(solution.node_distances, float)[np.ix_(*numbers)]
    weights = [
        np.asarray(x.node_weights, float)[own] for x, own in zip((g, h), numbers, strict=True)
    ]
    filled = solution._blank and not np.isclose(weights[0].sum(), weights[1].sum())
    total = max(costs.sum(), float(solution.value) * filled) or 1
    shares = [costs.sum(axis=axis) / total for axis in (1, 0)]
    blanks = filled * float(solution.value > 0) * (1 - shares[0].sum())
    joined = [bare(graph).to_dense() > 0 for graph in (g, h)]
    left = layout(joined[0])[:, ::-1]  # upright, so that the coupling's lines do not run along it
    right = turned_towards(layout(joined[1]), left, coupling.T)
    places = [left - (left[:, 0].max() + 0.45, 0), right - (right[:, 0].min() - 0.45, 0)]

    axes = figure.add_subplot()
    heaviest = np.argsort(coupling, axis=None)[-_LINES_PER_NODE * largest :]
    strengths = coupling.flat[heaviest] / (coupling.max() or 1)
    visible = strengths >= _FAINTEST
    rows, columns = np.unravel_index(heaviest[visible], coupling.shape)
    axes.add_collection(
        collections.LineCollection(
            list(np.stack([places[0][rows], places[1][columns]], axis=1)),
            linewidths=0.3 + 1.7 * strengths[visible],
            colors=[("tab:blue", 0.08 + 0.42 * strength) for strength in strengths[visible]],
            label="coupling",
        )
    )
    shading = colors.Normalize(0, max(blanks, *(share.max() for share in shares)) or 1)
    if filled:
        large = int(weights[1].sum() > weights[0].sum())
        x, y = places[1 - large][:, 0].mean(), min(own[:, 1].min() for own in places) - 0.3
        unmatched = 1 - coupling.sum(axis=1 - large) / weights[large]
        lines = [[(x, y), point] for point in places[large][unmatched >= _FAINTEST]]
        axes.add_collection(collections.LineCollection(lines, colors="0.6", linestyles="dotted"))
        style: dict[str, Any] = {
            "cmap": "Oranges",
            "norm": shading,
            "edgecolors": "0.2",
            "zorder": 3,
        }
        axes.scatter([x], [y], c=[blanks], s=320, marker="s", label="blanks", **style)
        axes.annotate(
            f"blanks: {blanks:.0%}", (x, y), (0, -22), textcoords="offset points", ha="center"
        )
    for points, adjacency, share, numbering in zip(places, joined, shares, numbers, strict=True):
        edges = points[np.argwhere(np.triu(adjacency | adjacency.T, 1))]
        axes.add_collection(collections.LineCollection(list(edges), colors="0.2", linewidths=1.4))
        nodes = axes.scatter(
            points[:, 0],
            points[:, 1],
            c=share,
            s=np.clip(6000 / largest, 10, 320),
            cmap="Oranges",
            norm=shading,
            edgecolors="0.2",
            zorder=3,
        )
        if largest <= _MOST_NUMBERED:
            for (x, y), number, part in zip(points, numbering, share, strict=True):
                ink = "white" if shading(part) > 0.6 else "black"
                axes.text(x, y, str(number), color=ink, size=7, ha="center", va="center_baseline")
    percent = ticker.PercentFormatter(1)
    figure.colorbar(nodes, ax=axes, label="share of the distance", format=percent, shrink=0.7)
    axes.set_title(f"distance {float(solution.value):.4g}")
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.06)
    axes.set_axis_off()
    return figure
