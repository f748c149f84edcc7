"""Networks on DIDM's neighbourhood measures, their stability, and spectral neural operators."""

from jaxdidm.nn._architectures import GIN, GraphConv
from jaxdidm.nn._attack import Attack, attack
from jaxdidm.nn._certificate import certified_radius, lipschitz_bound
from jaxdidm.nn._embed import embed
from jaxdidm.nn._filter_operator import FilterOperator
from jaxdidm.nn._generalization import GeneralizationBound, covering_number, generalization_bound
from jaxdidm.nn._limits import Limits, limits
from jaxdidm.nn._messages import MessageLayer
from jaxdidm.nn._mpnn import MPNN
from jaxdidm.nn._operators import SignInvariantOperator, SignNetOperator, SpectralOperator
from jaxdidm.nn._random import RandomDistances, random_distances
from jaxdidm.nn._shift_gnn import ShiftGNN
from jaxdidm.nn._shifts import polynomial_filter
from jaxdidm.nn._spectrum import Spectrum, spectrum

__all__ = [
    "GIN",
    "MPNN",
    "Attack",
    "FilterOperator",
    "GeneralizationBound",
    "GraphConv",
    "Limits",
    "MessageLayer",
    "RandomDistances",
    "ShiftGNN",
    "SignInvariantOperator",
    "SignNetOperator",
    "SpectralOperator",
    "Spectrum",
    "attack",
    "certified_radius",
    "covering_number",
    "embed",
    "generalization_bound",
    "limits",
    "lipschitz_bound",
    "polynomial_filter",
    "random_distances",
    "spectrum",
]
