"""The distances, transcribed from their definitions on POT. It shares no code with jaxdidm.

Every function takes two `PlainGraph`s and returns a float. They are slow: one network-simplex
call for each pair of nodes and level.
"""

import dataclasses

import numpy as np
import ot


@dataclasses.dataclass
class PlainGraph:
    """NumPy arrays, with the defaults filled in. Row x of `adjacency` holds x's neighbours."""

    adjacency: np.ndarray  # [n, n]
    features: np.ndarray = None  # [n, d]
    node_weights: np.ndarray = None  # [n]
    edge_features: np.ndarray = None  # [n, n, k], or None

    def __post_init__(self):
        self.adjacency = np.array(self.adjacency, float)
        size = len(self.adjacency)
        features = np.ones(size) if self.features is None else self.features
        self.features = np.array(features, float).reshape(size, -1)
        weights = np.ones(size) if self.node_weights is None else self.node_weights
        self.node_weights = np.array(weights, float)
        if self.edge_features is not None:
            self.edge_features = np.array(self.edge_features, float).reshape(size, size, -1)

    @classmethod
    def of(cls, graph):
        """From anything with `to_dense()`, `features` and `node_weights`. No edge features."""
        return cls(graph.to_dense(), graph.features, graph.node_weights)

    @property
    def size(self):
        return len(self.adjacency)

    @property
    def shares(self):
        return self.node_weights / self.node_weights.sum()


def balanced(cost, a, b, epsilon=None):
    """Transport between equal masses; with `epsilon`, plus `epsilon * KL(P | a x b / mass)`."""
    mass = a.sum()
    if mass == 0:
        return 0.0
    cost = np.ascontiguousarray(cost[np.ix_(a > 0, b > 0)])
    a, b = a[a > 0] / mass, b[b > 0] / b.sum()
    if epsilon is not None:
        return mass * _entropic(cost, a, b, epsilon)
    scale = cost.max() or 1.0  # the network simplex has absolute tolerances
    return mass * scale * float(ot.emd2(a, b, cost / scale))


def _entropic(cost, a, b, epsilon):
    """Alternate the dual's two maximisations until the marginals hold."""

    def soft_minimum(values, weights):
        least = values.min(axis=1)
        return least - epsilon * np.log(np.exp((least[:, None] - values) / epsilon) @ weights)

    g = np.zeros(len(b))
    for _ in range(200_000):
        f = soft_minimum(cost - g, b)
        g, previous = soft_minimum(cost.T - f, a), g
        # The dual's error is of second order in this.
        if b @ abs(g - previous) < 1e-9 * epsilon:
            return a @ f + b @ g
    raise RuntimeError("the reference did not converge; use a larger epsilon")


def filled_up(cost, a, b, epsilon=None):
    """Transport after the last point of the lighter side is given the missing mass."""
    missing = b.sum() - a.sum()
    return balanced(cost, np.append(a, max(missing, 0)), np.append(b, max(-missing, 0)), epsilon)


def unbalanced(cost, a, b, epsilon=None):
    """Ship all of the lighter measure into the heavier one, and add the difference in mass."""
    return filled_up(np.pad(cost, (0, 1)), a, b, epsilon) + abs(a.sum() - b.sum())


def prokhorov_distance(cost, a, b):
    """The least t such that at most t of the heavier measure has no match along costs <= t."""
    heavier, lighter = max(a.sum(), b.sum()), min(a.sum(), b.sum())
    best = heavier
    for threshold in np.unique(np.append(cost[np.ix_(a > 0, b > 0)], 0.0)):
        if threshold >= best:
            break
        too_far = filled_up(np.pad((cost > threshold).astype(float), (0, 1)), a, b)
        best = min(best, max(threshold, heavier - lighter + too_far))
    return best


def feature_costs(first, second, cost=None):
    cost = cost or (lambda u, v: np.linalg.norm(u - v))
    return np.array([[float(cost(u, v)) for v in second] for u in first])


def all_pairs(solve, cost, rows, columns):
    return np.array([[solve(cost, a, b) for b in columns] for a in rows])


def neighbourhoods(graph, normalize="nodes"):
    """Row x is node x's measure."""
    masses = graph.adjacency * graph.node_weights
    if normalize == "nodes":
        return masses / graph.node_weights.sum()
    if normalize == "degree":
        return np.array([row / row.sum() if row.any() else row for row in masses])
    return masses / normalize


def didm_node_distances(
    g,
    h,
    depth=2,
    normalize="nodes",
    truncate=False,
    *,
    cost=None,
    level_weights=None,
    edge_features=False,
    epsilon=None,
):
    """The last cost matrix. `level_weights` may leave out the first weight, the features'."""
    weights = [1.0] * (depth + 1) if level_weights is None else list(level_weights)
    if len(weights) == depth:
        weights.insert(0, 1.0)
    mu, nu = neighbourhoods(g, normalize), neighbourhoods(h, normalize)
    current = weights[0] * feature_costs(g.features, h.features, cost)
    for level in range(1, depth + 1):
        transport = np.zeros_like(current)
        for x, y in np.ndindex(g.size, h.size):
            ground = current
            if edge_features:
                differences = g.edge_features[x][:, None] - h.edge_features[y][None, :]
                ground = ground + np.linalg.norm(differences, axis=-1)
            if truncate:
                ground = np.minimum(ground, 2.0)
            transport[x, y] = unbalanced(ground, mu[x], nu[y], epsilon)
        current = current + weights[level] * transport
    return current


def didm(g, h, depth=2, normalize="nodes", truncate=False, *, epsilon=None, **options):
    """The DIDM mover's distance, or its entropic relaxation. Options as `didm_node_distances`."""
    cost = didm_node_distances(g, h, depth, normalize, truncate, epsilon=epsilon, **options)
    return balanced(cost, g.shares, h.shares, epsilon)


def prokhorov(g, h, depth=2):
    cost = feature_costs(g.features, h.features)
    for _ in range(depth):
        cost = cost + all_pairs(prokhorov_distance, cost, neighbourhoods(g), neighbourhoods(h))
    return prokhorov_distance(cost, g.shares, h.shares)


def boker(g, h, depth=2, *, epsilon=None):
    def solve(cost, a, b):
        return unbalanced(cost, a, b, epsilon)

    cost = np.zeros((g.size, h.size))
    for _ in range(depth):
        cost = all_pairs(solve, cost, neighbourhoods(g), neighbourhoods(h))
    return balanced(cost, g.shares, h.shares, epsilon)


def wl(g, h, depth=2, laziness=0.0, *, epsilon=None):
    """A graph without edges has no degree-proportional measure, and takes its node weights."""

    def walk(graph):
        moves = neighbourhoods(graph, "degree")
        return np.diag(np.where(moves.any(axis=1), laziness, 1.0)) + (1 - laziness) * moves

    def stationary(graph):
        masses = graph.node_weights * (graph.adjacency @ graph.node_weights)
        return masses / masses.sum() if masses.any() else graph.shares

    def solve(cost, a, b):
        return balanced(cost, a, b, epsilon)

    cost = feature_costs(g.features, h.features)
    for _ in range(depth):
        cost = all_pairs(solve, cost, walk(g), walk(h))
    return solve(cost, stationary(g), stationary(h))


def tree_mover(g, h, depth=2, weight=1.0, *, epsilon=None):
    """`weight` is one number, or one for each round of transport, the first round's first."""

    def with_blank(rows):
        return np.vstack([rows, np.zeros(rows.shape[1])])

    def solve(cost, a, b):
        return filled_up(cost, a, b, epsilon)

    mu, nu = with_blank(neighbourhoods(g, 1.0)), with_blank(neighbourhoods(h, 1.0))
    cost = first = feature_costs(with_blank(g.features), with_blank(h.features))
    for factor in np.broadcast_to(weight, depth):
        cost = first + factor * all_pairs(solve, cost, mu, nu)
    return solve(cost, g.node_weights, h.node_weights)
