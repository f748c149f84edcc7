"""A classifier's accuracy against the number of flipped edges."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxdidm.plot._style import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def robustness(certificate: Any, attacks: Sequence[Any], labels: Any) -> "Figure":
    """Certified and attacked accuracy, up to the attack's budget. The truth lies between them.

    Args:
        certificate: what `nn.certify` gave for a batch of graphs.
        attacks: what `nn.attack_edges` gave for the same model and graphs.
        labels: each graph's true class, as the place of its output.

    Example:
        >>> import jax, jaxdidm as jd
        >>> model = jd.nn.MPNN(1, [jax.nn.identity], normalize=1)  # mean feature, mean degree
        >>> paths = [jd.Graph.from_edges([(x, x + 1) for x in range(n)]) for n in (2, 7)]
        >>> attacks = jd.nn.attack_edges(model, paths, edge_flips=3)
        >>> figure = jd.plot.robustness(jd.nn.certify(model, paths), attacks, [1, 1])
        >>> figure.axes[0].lines[1].get_ydata().tolist()
        [100.0, 50.0, 50.0, 0.0]
    """
    if np.ndim(getattr(certificate, "max_edge_flips", 0)) != 1:
        raise ValueError("certificate must be what nn.certify gives for a list or batch of graphs")
    if not isinstance(attacks, Sequence) or not all(hasattr(one, "flips") for one in attacks):
        raise ValueError("attacks must be what nn.attack_edges gives for a list or batch of graphs")
    proved, labels = np.asarray(certificate.max_edge_flips), np.asarray(labels)
    if len(attacks) != len(proved) or labels.shape != proved.shape:
        raise ValueError(
            f"the certificate has {len(proved):,} graphs, but there are {len(attacks):,} attacks "
            f"and labels of shape {labels.shape}"
        )
    if labels.dtype.kind not in "iub" or labels.min() < 0:
        raise ValueError(
            "labels must be class numbers from 0, the places of the model's outputs; "
            f"got {np.unique(labels)[:5].tolist()}"
        )
    survived = np.array([len(one.flips) - 1 if one.success else np.inf for one in attacks])
    if (proved > survived).any():
        raise ValueError(
            f"graph {np.argmax(proved > survived)} is certified against the flips that broke it; "
            "certify and attack need the same model, graphs and value of directed"
        )
    # A search that stopped short of its budget ran out of pairs, and a proof may cover them all.
    pairs = [len(one.flips) if len(one.flips) < one.edge_flips else np.inf for one in attacks]
    proved = np.where(proved >= pairs, np.inf, proved)
    # No attack makes more flips than its graph has pairs, however large its budget.
    budget = min(one.edge_flips for one in attacks)
    flips = np.arange(min(budget, max(one.graph.num_nodes for one in attacks) ** 2) + 1)
    right = np.asarray(certificate.predicted) == labels
    upper, lower = (
        100 * np.mean(right & (most >= flips[:, None]), axis=1) for most in (survived, proved)
    )

    figure = new_figure(5.5, 3.8)
    axes = figure.add_subplot()
    axes.plot(flips, upper, "o-", color="C3", label="under attack", clip_on=False)
    axes.plot(flips, lower, "s--", color="C0", markersize=4, label="certified", clip_on=False)
    axes.fill_between(flips, lower, upper, color="0.9", label="undecided")
    axes.set(xlabel="edges added or removed", ylabel="accuracy (%)", ylim=(0, 100))
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
