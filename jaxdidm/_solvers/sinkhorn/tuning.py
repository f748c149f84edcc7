"""Sinkhorn's tuned constants. None but `rounding` can make a bound wrong, only slow or wide."""

import numpy as np

from jaxdidm._arrays import Array

# The schedule, in units of a problem's largest cost.
FIRST_EPSILON = 1 / 16
COOLING = 0.4
# A round's gather, kernel and bounds cost about as much as this many steps.
BLOCK_STEPS, SHARED_STEPS = 16, 8
# Over-relaxation in the first two rounds at an epsilon, then nearer the fixed point.
OVERSHOOTS = 0.6, 0.8
# Epsilon falls when the marginal error is this share of the gap; for an entropic value, this much.
SETTLED, SETTLED_ERROR = 0.7, 0.01
PATIENCE = 30  # rounds at one epsilon, after which it falls anyway
# A shared kernel's gap is about proportional to epsilon, so it aims a little past its goal.
AIM, SHARED_COOLING = 0.8, (0.4, 0.8)
STALLED = 0.9  # a round that leaves this much of the shortfall
HOPELESS = 100.0  # caps a problem's shortfall, so that a few cannot hold their group

# Shares of `rtol`. The last step is a single problem, so it is cheap to solve well.
LEVELS_SHARE, LAST_SHARE = 0.8, 0.15
# A gradient follows the plans, which are still blurred when the value is good enough.
GRADIENT_SHARE = 0.2
# The default `atol`: this share of `rtol` times the cost scale, and at least so many allowances.
FLOOR, NOISE_FLOOR = 1e-3, 8

# A dense pair's attempts: the share of their allowed gaps that problems reach on average.
GOALS = 0.8, 0.6, 0.3
# In the second attempt, blocks finish the node pairs that carry this share of the mean coupling.
COUPLED = 0.05
# Screening pays from this many node pairs for each that a plan uses.
SCREENED_FROM = 20
# An entry is solved if plans would use it after a fall of this many times its doubt. Below the last
# level, the plans are between neighbourhoods, which have less choice.
REACH_LAST, REACH_BELOW = 1.0, 2.2
MOST_DOUBT = 0.3  # with more doubt than this share of the costs, all are solved
SCREENING_EPSILON, SCREENING_STEPS = 1 / 32, 20

# XLA's CPU backend regroups longer reductions; more pieces than this take too long to compile.
PLAIN_REDUCTION, MOST_PIECES = 32, 9
# Each block shape adds most of a second of compilation, which fewer entries would not repay.
ENTRIES_FOR_SHAPES = 2**22
LEAST_WIDTH = 4  # atoms have at most four neighbours
USUAL_OVER_MEAN = 1.2  # the smallest block holds this much more than the mean neighbourhood
LEAST_NODES = 31  # and for the last step, one plain reduction of nodes with a reservoir
# Groups in each call from the host: short enough for Ctrl-C, long enough to keep the places full.
FILLS_PER_CALL = 32
BYTES_IN_HAND = 128  # for each entry of the blocks in hand, over all the arrays of a round
SHARED_MEMBERS = 4  # a group, for each point: on a CPU, about what a screened level asks for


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


def log_range(dtype: Array) -> float:
    """Scalings stay within exp(+-this), which leaves room for their products with the kernel."""
    return 0.65 * float(np.log(np.finfo(dtype).max))


def least_epsilon(dtype: Array, shared: bool) -> float:
    """Below this, a shared kernel's scalings leave their range, and a block's costs are noise."""
    return 1 / (6 * log_range(dtype)) if shared else 4 * float(np.finfo(dtype).eps)


def marginal_tolerance(dtype: Array) -> float:
    """The entropic value's error is the square of the marginals', so this leaves only rounding."""
    return float(np.finfo(dtype).eps) ** 0.5 / 4


GRADIENT_GOAL, GRADIENT_FINISH = 1.0, 1e9
