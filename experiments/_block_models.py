"""Graphs drawn from a stochastic block model."""

from typing import Any

import jax
import numpy as np

import jaxdidm as jd


def sample_block_model(
    rng: np.random.Generator, probabilities: Any, block_size: int, features: Any = None
) -> jd.Graph:
    """An undirected graph with `block_size` nodes in each block, numbered block by block."""
    num_nodes = len(probabilities) * block_size
    graph, _ = jd.graphons.BlockModel(probabilities).sample(
        jax.random.key(rng.integers(2**31)),
        num_nodes,
        positions=(np.arange(num_nodes) + 0.5) / num_nodes,
    )
    return graph.replace(features=features)
