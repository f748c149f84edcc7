"""Message-passing networks that share DIDM's neighbourhood measures, and their stability."""

from jaxdidm.nn._architectures import GIN, GraphConv
from jaxdidm.nn._attack import Attack, attack
from jaxdidm.nn._certificate import certified_radius, lipschitz_bound
from jaxdidm.nn._embed import embed
from jaxdidm.nn._generalization import GeneralizationBound, covering_number, generalization_bound
from jaxdidm.nn._limits import Limits, limits
from jaxdidm.nn._messages import MessageLayer
from jaxdidm.nn._mpnn import MPNN
from jaxdidm.nn._random import RandomDistances, random_distances

__all__ = [
    "GIN",
    "MPNN",
    "Attack",
    "GeneralizationBound",
    "GraphConv",
    "Limits",
    "MessageLayer",
    "RandomDistances",
    "attack",
    "certified_radius",
    "covering_number",
    "embed",
    "generalization_bound",
    "limits",
    "lipschitz_bound",
    "random_distances",
]
