"""The two limits on graphs that a certificate rests on."""

import dataclasses
from collections.abc import Iterable

import jax.numpy as jnp

from jaxdidm._arrays import Array, is_traced
from jaxdidm._cascade import feature_cost
from jaxdidm._colours.colouring import measures, pack
from jaxdidm._graph.graph import Graph, any_traced
from jaxdidm._graph.padding import as_list
from jaxdidm._metrics.didm import DIDM
from jaxdidm.nn._measures import GraphMeasures

ROUNDING = 1 + 1e-5  # a float32 unit vector, or a sum of n masses 1/n, may just pass 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class Limits:
    """The largest norm of a node's features, and the largest mass of a neighbourhood."""

    radius: float
    max_mass: float


def limits(graphs: Iterable[Graph] | Graph, *, normalize: str | float = "nodes") -> Limits:
    """The smallest `radius` and `max_mass` for a certificate that covers all these graphs.

    Args:
        graphs: a list or stack of graphs, outside jit.
        normalize: the model's.

    Example:
        >>> import jaxdidm as jd
        >>> jd.nn.limits([jd.Graph.from_edges([(0, 1)], features=[3.0, -4.0])])
        Limits(radius=4.0, max_mass=0.5)
    """
    metric = DIDM(normalize=normalize)
    packed = pack(concrete_graphs(graphs, "graphs"), metric, "graphs[{}]")
    origin = packed.features[:1]
    radius = feature_cost.on_host(None, origin, packed.features).max()
    return Limits(radius=float(radius), max_mass=float(measures(packed, metric)[0].totals().max()))


def concrete_graphs(graphs: Iterable[Graph] | Graph, name: str) -> list[Graph]:
    graphs = as_list(graphs, name, edge_features=False)
    if not graphs:
        raise ValueError(f"{name} must hold at least one graph")
    if any_traced(graphs):
        raise ValueError(f"{name} must be concrete; for traced graphs, vmap the model over a stack")
    return graphs


def within_limits(graph: Graph, normalize: str | float, radius: Array, max_mass: Array) -> Array:
    """Whether a traced graph is within the limits. A concrete one is, or it is refused."""
    if is_traced(graph, radius, max_mass):
        measures = GraphMeasures.of(graph, normalize)
        largest = jnp.linalg.norm(measures.graph.features, axis=1).max()
        return (largest <= radius * ROUNDING) & (measures.masses.max() <= max_mass * ROUNDING)
    found = limits([graph], normalize=normalize)
    if found.radius > radius * ROUNDING:
        raise ValueError(f"the graph has features of norm {found.radius:g}, over radius={radius:g}")
    if found.max_mass > max_mass * ROUNDING:
        raise ValueError(
            f"the graph has a neighbourhood of mass {found.max_mass:g}, over max_mass={max_mass:g}"
        )
    return True
