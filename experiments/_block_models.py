"""Graphs drawn from a stochastic block model."""

from typing import Any

import numpy as np

import jaxdidm as jd


def sample_block_model(
    rng: np.random.Generator, probabilities: Any, block_size: int, features: Any = None
) -> jd.Graph:
    """An undirected graph with `block_size` nodes in each block, numbered block by block."""
    blocks = np.repeat(np.arange(len(probabilities)), block_size)
    chances = np.asarray(probabilities)[np.ix_(blocks, blocks)]
    edges = np.argwhere(np.triu(rng.random(chances.shape) < chances, 1))
    return jd.Graph.from_edges(edges, features, num_nodes=len(blocks))
