"""A collection as a map in the plane."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxdidm._arrays import checked_matrix, is_one_collection
from jaxdidm._memory import require_host
from jaxdidm.plot._inputs import one_for_each
from jaxdidm.plot._scaling import in_plane
from jaxdidm.plot._style import MOST_NAMES, PLAIN, label_colours, new_figure, shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def embedding(matrix: Any, *, labels: Any = None, names: Sequence[Any] | None = None) -> "Figure":
    """One point for each graph, placed by classical multidimensional scaling.

    Args:
        matrix: the distances within one collection: a result of `pairwise`, or an array.
        labels: a class or a number for each graph, shown as its colour.
        names: one for each graph; shown for up to 60 graphs, where there is room.

    Example:
        >>> import jaxdidm as jd
        >>> stars = [jd.Graph.from_edges([(0, leaf) for leaf in range(1, n)]) for n in (2, 9, 3)]
        >>> figure = jd.plot.embedding(jd.pairwise(stars), labels=["small", "large", "small"])
        >>> figure.axes[0].collections[0].get_offsets().shape
        (3, 2)
    """
    values = checked_matrix(matrix)
    require_host(2 * values.nbytes, f"a map of {len(values):,} graphs")
    if not is_one_collection(values):
        raise ValueError(
            "a map needs the distances within one collection, which are symmetric with a zero "
            f"diagonal; this {values.shape[0]:,} x {values.shape[1]:,} matrix is not"
        )
    labels = one_for_each(labels, len(values), "labels")
    names = one_for_each(names, len(values), "names")
    figure = new_figure(8, 6.5)
    axes = figure.add_subplot()
    points = draw_map(axes, values, labels)
    if names is not None and len(names) <= MOST_NAMES:
        write_names(axes, points, names)
    return figure


def draw_map(axes: Any, distances: np.ndarray, labels: list[Any] | None) -> np.ndarray:
    """It returns the points."""
    points = in_plane(distances)
    axes.scatter(
        points[:, 0],
        points[:, 1],
        c=None if labels is None else label_colours(labels, axes),
        s=np.clip(6000 / len(points), 6, 50),
        alpha=0.85,
        linewidths=0,
    )
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.1)
    axes.set(xlabel="first principal coordinate", ylabel="second principal coordinate")
    return points


def write_names(axes: Any, points: np.ndarray, names: list[Any]) -> None:
    """Each name goes to the first corner of its point where it covers no other name."""
    axes.get_figure().draw_without_rendering()
    taken: list[Any] = []
    for point, name in zip(points, names, strict=True):
        text = axes.annotate(
            shown(name), point, (0, 0), textcoords="offset points", fontsize=8, **PLAIN
        )
        text.set_in_layout(False)
        for right, up in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
            text.set(
                position=(3 * right, 2 * up),
                horizontalalignment="left" if right > 0 else "right",
                verticalalignment="bottom" if up > 0 else "top",
            )
            box = text.get_window_extent()
            if not box.count_overlaps(taken):
                taken.append(box)
                break
        else:
            text.remove()
