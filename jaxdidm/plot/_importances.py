"""What a metric learner found: the features and levels that make up its distances."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxdidm.plot._style import PLAIN, new_figure, shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BARS = 25


def importances(learner: Any) -> "Figure":
    """Each feature column's and each level's share in the distances of a fitted `MetricLearner`.

    Columns have their names if it was fitted on a `Dataset`. Past 25, the least share one bar.
    """
    if not hasattr(learner, "level_importances_"):
        raise ValueError("learner must be a MetricLearner that has been fitted")
    shares = learner.feature_importances_
    names = getattr(learner.metric_.rule().cost, "names", None)
    order = np.argsort(-shares, kind="stable")
    drawn, rest = np.split(order, [_MOST_BARS - (len(order) > _MOST_BARS)])
    features = [(shown(names[at]) if names else f"column {at}", shares[at]) for at in drawn]
    if len(rest):
        features.append((f"{len(rest):,} others", shares[rest].sum()))
    levels = [
        (f"{level} step{'s' * (level > 1)} away" if level else "the node itself", share)
        for level, share in enumerate(learner.level_importances_)
    ]
    panels = {"features": features, "levels": levels} if features else {"levels": levels}

    rows = max(map(len, panels.values()))
    figure = new_figure(4 * len(panels), 1.2 + 0.2 * rows)
    for place, (title, bars) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(1, len(panels), place)
        axes.barh(range(len(bars)), [100 * share for _, share in bars], color=f"C{place - 1}")
        axes.set_yticks(range(len(bars)), [name for name, _ in bars], **PLAIN)
        axes.set(title=title, xlabel="share of the distances (%)", ylim=(rows - 0.4, -0.6))
        axes.spines[["top", "right"]].set_visible(False)
    return figure
