"""Two sets on one map, and the graphs of each that lie furthest from the other."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxdidm._graph.graph import Graph
from jaxdidm._graph.padding import as_list, bare
from jaxdidm.plot._embedding import draw_map, write_names
from jaxdidm.plot._layout import layout
from jaxdidm.plot._style import MOST_DRAWN_NODES, PLAIN, new_figure, shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FURTHEST = 3


def comparison(
    real: Any,
    generated: Any,
    found: Any,
    *,
    real_names: Sequence[Any] | None = None,
    generated_names: Sequence[Any] | None = None,
) -> "Figure":
    """Both sets on one map, beside the three graphs of each that are furthest from the other set.

    Nodes are coloured by their features, or, where those are of over eight kinds, by the columns
    that hold only 0 and 1, such as labels. If that leaves too many kinds as well, all are grey.

    Args:
        real, generated: the two sets.
        found: the result of `sets.compare(real, generated)`. Only its samples are drawn.
        real_names, generated_names: one for each graph. None means its position.

    Example:
        >>> import jaxdidm as jd
        >>> stars = [jd.Graph.from_edges([(0, leaf) for leaf in range(1, n)]) for n in range(2, 7)]
        >>> real, generated = stars[:3], stars[2:]
        >>> figure = jd.plot.comparison(real, generated, jd.sets.compare(real, generated))
        >>> figure.axes[1].get_title().splitlines()[0]
        'R1: 0'
    """
    if not hasattr(found, "generated_gaps"):
        raise TypeError(f"found must be the result of sets.compare; got {type(found).__name__}")
    sides = {
        "real": (real, real_names, found.real_sample, found.real_gaps),
        "generated": (generated, generated_names, found.generated_sample, found.generated_gaps),
    }
    labels: list[str] = []
    drawn, marks = [], {}
    for row, (side, (given, names, sample, gaps)) in enumerate(sides.items()):
        graphs = as_list(given, side, same_columns=False, edge_features=False)
        names = list(range(len(graphs)) if names is None else names)
        if len(graphs) <= sample[-1]:
            raise ValueError(f"{side} has {len(graphs):,} graphs, fewer than were compared")
        if len(names) != len(graphs):
            raise ValueError(f"{side} has {len(graphs):,} graphs but {len(names):,} names")
        for rank, place in enumerate(np.argsort(-gaps, kind="stable")[:_FURTHEST]):
            mark = marks[len(labels) + place] = f"{side[0].upper()}{rank + 1}"
            title = f"{mark}: {shown(names[sample[place]])}\n{gaps[place]:.3g} from the other set"
            drawn.append((row, rank, title, bare(graphs[sample[place]])))
        labels += [side] * len(sample)

    figure = new_figure(13, 5.5)
    grid = figure.add_gridspec(2, 1 + _FURTHEST, width_ratios=[_FURTHEST] + [1] * _FURTHEST)
    plane = figure.add_subplot(grid[:, 0])
    points = draw_map(plane, found.distances, labels)[list(marks)]
    dots: Any = plane.collections[0]  # real ones are larger, so that no generated copy hides one
    dots.set_sizes(dots.get_sizes() * np.where(np.array(labels) == "real", 1.5, 0.5))
    plane.scatter(points[:, 0], points[:, 1], s=150, facecolors="none", edgecolors="0.2")
    plane.set_title(f"energy distance {found.statistic:.3g}, p = {found.p_value:.3g}")
    colours = _node_colours([graph for *_, graph in drawn])
    for (row, rank, title, graph), own in zip(drawn, colours, strict=True):
        axes = figure.add_subplot(grid[row, 1 + rank])
        axes.set_title(title, fontsize=9, **PLAIN)
        _draw_graph(axes, graph, own)
    write_names(plane, points, list(marks.values()))
    return figure


def _node_colours(graphs: list[Graph]) -> list[Any]:
    """Of matplotlib's ten colours, the map has the first two."""
    tables = [np.asarray(graph.features, float) for graph in graphs]
    if len({table.shape[1] for table in tables}) == 1:
        rows, ends = np.vstack(tables), np.cumsum([len(table) for table in tables[:-1]])
        for columns in (slice(None), np.isin(rows, (0, 1)).all(axis=0)):
            kinds: dict[bytes, str] = {}
            own = [kinds.setdefault(x.tobytes(), f"C{2 + len(kinds)}") for x in rows[:, columns]]
            if 1 < len(kinds) <= 8:
                return [part.tolist() for part in np.split(own, ends)]
    return ["0.6"] * len(graphs)


def _draw_graph(axes: Any, graph: Graph, colours: Any) -> None:
    from matplotlib.collections import LineCollection

    axes.set_axis_off()
    if graph.num_nodes > MOST_DRAWN_NODES:
        axes.text(0.5, 0.5, f"{graph.num_nodes:,} nodes", ha="center")
        return
    joined = graph.to_dense() > 0
    points = layout(joined)
    edges = points[np.argwhere(np.triu(joined | joined.T, 1))]
    axes.add_collection(LineCollection(list(edges), colors="0.2", linewidths=0.8))
    axes.scatter(*points.T, c=colours, s=np.clip(900 / len(points), 4, 60), zorder=3)
    axes.set(xlim=(-1.1, 1.1), ylim=(-1.1, 1.1), aspect="equal")
