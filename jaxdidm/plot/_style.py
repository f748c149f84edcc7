"""What the figures share: the canvas, users' text, and the colours of labels."""

import collections
import numbers
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxdidm._optional import require

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Users' text is drawn as it stands; dollar signs would otherwise start a formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
MOST_NAMES = 60
MOST_DRAWN_NODES = 1000
_LONGEST_TEXT = 32
_MOST_CLASSES = 9
_GREY = (0.7, 0.7, 0.7, 1.0)


def new_figure(width: float, height: float) -> "Figure":
    """A figure that pyplot does not know of, so that no window opens and nothing leaks."""
    figures = require("matplotlib.figure", "plotting")
    return figures.Figure(figsize=(width, height), layout="constrained")


def shown(value: Any) -> str:
    text = "".join(char if char.isprintable() else " " for char in str(value))
    return text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT - 3]}..."


def label_colours(labels: list[Any], axes: Any) -> np.ndarray:
    """A colour for each graph. It adds their key: a scale for many numbers, or else a legend."""
    from matplotlib import cm, colormaps, colors, patches

    figure = axes.get_figure()
    keys = [None if label is None or label != label else label for label in labels]
    keys = [key if key is None or isinstance(key, numbers.Real) else str(key) for key in keys]
    counts = collections.Counter(key for key in keys if key is not None)
    if len(counts) > _MOST_CLASSES and not any(isinstance(key, str) for key in counts):
        targets = np.ma.masked_invalid(np.array(keys, float))
        scale = cm.ScalarMappable(
            colors.Normalize(targets.min(), targets.max()),
            colormaps["plasma"].with_extremes(bad=_GREY),
        )
        figure.colorbar(scale, ax=axes, label="label", shrink=0.7)
        return np.asarray(scale.to_rgba(targets))

    classes = [key for key, _ in counts.most_common(_MOST_CLASSES)]
    classes.sort(key=lambda key: (isinstance(key, str), key))
    palette = [colormaps["tab10"](index) for index in range(10) if index != 7]  # 7 is grey
    colour_of: dict[Any, Any] = dict(zip(classes, palette, strict=False))
    entries = [(shown(key), colour) for key, colour in colour_of.items()]
    if any(key not in colour_of for key in keys):
        entries.append(("other" if len(counts) > len(classes) else "no label", _GREY))
    legend = figure.legend(
        [patches.Patch(color=colour) for _, colour in entries],
        [""] * len(entries),  # set below, since a legend may skip text that starts with "_"
        loc="outside lower center",
        ncols=min(len(entries), 5),
        frameon=False,
    )
    for artist, (text, _) in zip(legend.get_texts(), entries, strict=True):
        artist.set(text=text, **PLAIN)
    return np.array([colour_of.get(key, _GREY) for key in keys])
