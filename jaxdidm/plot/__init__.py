"""Pictures of distances. Each function returns a matplotlib `Figure`, and needs no display."""

from jaxdidm.plot._comparison import comparison
from jaxdidm.plot._embedding import embedding
from jaxdidm.plot._heatmap import heatmap
from jaxdidm.plot._importances import importances
from jaxdidm.plot._pair import pair
from jaxdidm.plot._robustness import robustness

__all__ = ["comparison", "embedding", "heatmap", "importances", "pair", "robustness"]
