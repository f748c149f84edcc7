"""The matrix as a clustered heat map."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from jaxdidm._arrays import checked_matrix, is_one_collection
from jaxdidm.plot._inputs import one_for_each
from jaxdidm.plot._style import MOST_NAMES, PLAIN, label_colours, new_figure, shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PIXELS = 2000
_MOST_CLUSTERED = 20_000
# Rows of a block are compared on this many columns, which keeps the time quadratic.
_PROFILE_LENGTH = 64


def heatmap(matrix: Any, *, names: Sequence[Any] | None = None, labels: Any = None) -> "Figure":
    """A distance matrix as a heat map, ordered by average-linkage clustering.

    Args:
        matrix: a result of `pairwise`, or an array. For a block between two collections, rows and
            columns are each ordered by how alike their distances are.
        names: one for each row; shown for up to 60 graphs.
        labels: a class or a number for each row, shown as a coloured strip.

    Example:
        >>> import jaxdidm as jd
        >>> stars = [jd.Graph.from_edges([(0, leaf) for leaf in range(1, n)]) for n in (2, 9, 3)]
        >>> figure = jd.plot.heatmap(jd.pairwise(stars), names=["two", "nine", "three"])
        >>> [tick.get_text() for tick in figure.axes[0].get_yticklabels()]
        ['nine', 'two', 'three']
    """
    values = checked_matrix(matrix)
    if max(values.shape) > _MOST_CLUSTERED:
        raise ValueError(
            f"a heat map takes at most {_MOST_CLUSTERED:,} graphs a side; "
            f"got {max(values.shape):,}, so draw a sample"
        )
    names = one_for_each(names, len(values), "names")
    labels = one_for_each(labels, len(values), "labels")
    figure = new_figure(8, 7)
    symmetric = is_one_collection(values)
    if symmetric:
        rows = columns = _leaf_order(squareform(values, checks=False))
    else:
        rows, columns = (
            _leaf_order(pdist(side[:, _spread(side.shape[1], _PROFILE_LENGTH)]))
            for side in (values, values.T)
        )

    axes = figure.add_subplot()
    height, width = values.shape
    drawn = np.ix_(rows[_spread(height, _MOST_PIXELS)], columns[_spread(width, _MOST_PIXELS)])
    image = axes.imshow(
        values[drawn],
        vmin=0,
        vmax=values.max() or 1,
        aspect="auto",
        extent=(-0.5, width - 0.5, height - 0.5, -0.5),
    )
    figure.colorbar(image, ax=axes, label="distance", shrink=0.7)
    axes.set(xticks=[], yticks=[])
    if names is not None and height <= MOST_NAMES:
        texts, size = [shown(names[row]) for row in rows], min(9, 330 / height)
        axes.set_yticks(range(height), texts, fontsize=size, **PLAIN)
        if symmetric:
            axes.set_xticks(range(width), texts, fontsize=size, rotation=90, **PLAIN)
    else:
        axes.set_ylabel(f"{height:,} graphs, clustered")
    if labels is not None:
        strip = axes.inset_axes((1.01, 0, 0.025, 1))
        colours = label_colours(labels, axes)[rows, None]
        strip.imshow(colours, aspect="auto", interpolation="nearest")
        strip.set(xticks=[], yticks=[])
    return figure


def _leaf_order(condensed: np.ndarray) -> np.ndarray:
    if not len(condensed):
        return np.zeros(1, int)
    return hierarchy.leaves_list(hierarchy.linkage(condensed, "average"))


def _spread(count: int, most: int) -> np.ndarray:
    """Up to `most` evenly spaced indices."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
