"""Sinkhorn's tuned constants. None but `rounding` can make a bound wrong, only slow or wide."""

from typing import NamedTuple

import numpy as np

from jaxdidm._arrays import Array


class Schedule(NamedTuple):
    """Epsilon is in units of the largest cost."""

    first_epsilon: float
    cooling: float  # the factor by which it falls
    steps: int  # in a round: about what the round's gather, kernel and bounds cost
    overshoots: tuple[float, float]  # in two rounds at an epsilon, then nearer the fixed point
    settled: float  # epsilon falls when the marginal error is this share of the gap
    patience: int  # rounds at one epsilon, after which it falls anyway


BLOCKS = Schedule(1 / 40, 0.35, 16, (0.7, 0.9), 0.7, 30)
SHARED = Schedule(1 / 12, 0.4, 8, (0.7, 0.75), 10.0, 3)
FROZEN = 0.5  # a block's epsilon does not fall under this share of its gap
SETTLED_ERROR = 0.01  # takes the place of `settled` on the way to a fixed epsilon
# A shared kernel's gap is about epsilon over HOPE. It skips annealing where that gives an epsilon
# above the coldest start; one above the warmest would seldom pass, and is no quicker.
HOPE, COLDEST_START, WARMEST_START = 3.0, 1 / 140, 1 / 56
AIM = 0.8  # it aims this far inside its goal
STALLED = 0.9  # a round that leaves this much of the shortfall
HOPELESS = 100.0  # caps a problem's shortfall, so that a few cannot hold their group

# Shares of `rtol`. The last step is a single problem, so it is cheap to solve well.
LEVELS_SHARE, LAST_SHARE = 0.85, 0.1
# On colours, pairs share the levels' problems, and the last steps are most of the work.
COLOURS_LEVELS_SHARE, COLOURS_LAST_SHARE = 0.6, 0.35
# The default `atol`: this share of `rtol` times the cost scale, and at least so many allowances.
FLOOR, NOISE_FLOOR = 1e-3, 8
# Under differentiation the last step is sharper still, since the whole gradient follows its plan.
SHARP_SHARE = 0.005
# A gradient's problems' share of `rtol`: in a small dense pair, whose slopes in absent edges
# average over few of them, and in any other. Then the shortfall that a shared kernel may leave.
GRADIENT_SHARES, GRADIENT_SHORTFALL = (0.1, 0.3), 10.0

# A dense pair's attempts, as the first fields of `screening.Effort`. Most end after the first.
ATTEMPTS = (
    (0.8, 1.0, 0.3, 0.03, 3.0),
    (0.7, 1.0, 0.0, 0.05, 1.5),
    (0.5, 2.0, 0.0, 0.2, 1.0),
    (0.3, 1.0, 0.0, 1.0, 1.0),
)
SCREENED_FROM = 20  # node pairs for each that a plan uses; with fewer, all are solved
# Plans can reach an entry by a fall of this many times its rough width. Below the last level, they
# are between neighbourhoods, which have less choice.
REACH_LAST, REACH_BELOW = 1.2, 2.2
LOOSENING = 2  # the power of its remoteness by which an entry's target loosens
# The annealing that finds regrets. With half the steps, one feature column misleads it.
SCREENING_EPSILON, SCREENING_COOLING, SCREENING_OVERSHOOT, SCREENING_STEPS = 1 / 8, 0.97, 1.6, 100

PLAIN_REDUCTION = 32  # XLA's CPU backend regroups a longer one
# Each block shape adds a second or two of compilation, which fewer entries would not repay.
ENTRIES_FOR_SHAPES = 2**20
LEAST_WIDTH = 4  # atoms have at most four neighbours
USUAL_OVER_MEAN = 1.2  # the smallest block holds this much more than the mean neighbourhood
LEAST_NODES = 31  # and in the last step, one plain reduction with the reservoir
MEMBERS_STEP = 24  # a group is an odd multiple of this: rows a power of 2 apart collide in a cache
SHARED_MEMBERS = 3  # of a group, for each point: on a CPU, about what a screened level asks for
FILLS_PER_CALL = 32  # problems for each lane in a call from the host: short enough for Ctrl-C
BYTES_IN_HAND = 128  # for each entry of the blocks in hand, over all the arrays of a round


def entries_in_hand(on_cpu: bool) -> int:
    """How many numbers one array of a round holds: a CPU's cache, or enough to fill a device."""
    return 2**14 if on_cpu else 2**24


def dense_pairs_at_once(on_cpu: bool, nodes: int, budget: int) -> int:
    """A power of 2 that fills a device within the budget. One pair fills a CPU."""
    fitting = min(entries_in_hand(on_cpu), budget // BYTES_IN_HAND) // nodes**3
    return 1 if on_cpu else 1 << max(1, min(fitting, 64)).bit_length() - 1


def is_dense(points: Array, mean_width: Array) -> Array:
    """Whether a graph suits the shared kernel. Tiles are cut by this, as checkpoints hold them."""
    return (mean_width > 8) & (8 * mean_width > points)


def rounding(dtype: Array, points: Array) -> Array:
    """The relative allowance for a few products, and for sums over this many points."""
    return (8 + points / 8) * float(np.finfo(dtype).eps)


def largest_number(dtype: Array) -> float:
    """Of a cost or a mass. XLA divides by way of the reciprocal, which must not underflow."""
    return float(np.finfo(dtype).max) / 16


def log_range(dtype: Array) -> float:
    """Scalings stay within exp(+-this), which leaves room for their products with the kernel."""
    return 0.77 * float(np.log(np.finfo(dtype).max))


def least_epsilon(dtype: Array, shared: bool) -> float:
    """Below this, a shared kernel's scalings leave their range, and a block's costs are noise."""
    return 1 / (6 * log_range(dtype)) if shared else 4 * float(np.finfo(dtype).eps)


def marginal_tolerance(dtype: Array) -> float:
    """The entropic value's error is the square of the marginals', so this leaves only rounding."""
    return float(np.finfo(dtype).eps) ** 0.5 / 4
