"""Networks on DIDM's neighbourhood measures, their stability, and spectral neural operators."""

from jaxdidm.nn._architectures import GIN, GraphConv
from jaxdidm.nn._attack import Attack, attack
from jaxdidm.nn._certificate import certified_radius, lipschitz_bound
from jaxdidm.nn._edge_attack import EdgeAttack, attack_edges
from jaxdidm.nn._edge_certificate import EdgeCertificate, certified_margins, certify
from jaxdidm.nn._embed import embed
from jaxdidm.nn._filter_operator import FilterOperator
from jaxdidm.nn._generalization import GeneralizationBound, covering_number, generalization_bound
from jaxdidm.nn._limits import Limits, limits
from jaxdidm.nn._messages import MessageLayer
from jaxdidm.nn._mpnn import MPNN
from jaxdidm.nn._operators import SignInvariantOperator, SignNetOperator, SpectralOperator
from jaxdidm.nn._pyg import from_pyg
from jaxdidm.nn._random import RandomDistances, random_distances
from jaxdidm.nn._shift_gnn import ShiftGNN
from jaxdidm.nn._shifts import polynomial_filter
from jaxdidm.nn._spectrum import Spectrum, spectrum

__all__ = [
    "GIN",
    "MPNN",
    "Attack",
    "EdgeAttack",
    "EdgeCertificate",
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
    "attack_edges",
    "certified_margins",
    "certified_radius",
    "certify",
    "covering_number",
    "embed",
    "from_pyg",
    "generalization_bound",
    "limits",
    "lipschitz_bound",
    "polynomial_filter",
    "random_distances",
    "spectrum",
]
