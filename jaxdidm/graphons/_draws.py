"""The random numbers behind a sample.

NumPy draws them, seeded from the JAX key. So a new size compiles nothing, and a sparse sample
skips the pairs that cannot be edges. Traced code gets the same numbers through a callback.
"""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from jaxdidm._arrays import Array, is_traced

_CHUNK = 2**18  # pairs held at once


def seed_of(key: Array) -> Array:
    try:
        return jax.random.bits(key, (4,), jnp.uint32)
    except (TypeError, ValueError) as error:
        raise ValueError(f"key must be one JAX key, such as jax.random.key(0): {error}") from None


def uniform_positions(seed: Array, shape: tuple[int, ...]) -> Array:
    """Numbers in [0, 1) that float32 holds exactly, so that precision changes no sample."""

    def draw(seed: Array) -> np.ndarray:
        return _generator(seed, stream=0).random(shape, np.float32)

    if not is_traced(seed):
        return draw(seed).astype(np.float64)
    result = jax.ShapeDtypeStruct(shape, np.float32)
    return jax.pure_callback(draw, result, seed, vmap_method="sequential").astype(float)


def candidates(
    seed: Array, num_nodes: int, ceiling: float
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Chunks of pairs and their thresholds: a pair is an edge if its chance passes its threshold.

    Every pair has a uniform threshold in [0, 1). Most of those that pass `ceiling`, the largest
    chance, are never drawn.
    """
    if not ceiling > 0:
        return
    # A power of two, so that rounding the ceiling to float32 leaves the draws as they are.
    rate = 2.0 ** np.ceil(np.log2(min(float(ceiling), 1.0)))
    generator = _generator(seed, stream=1)
    row_starts = np.cumsum(np.arange(num_nodes)) - np.arange(num_nodes)
    num_pairs, last = num_nodes * (num_nodes - 1) // 2, -1
    size = min(_CHUNK, int(1.1 * rate * num_pairs) + 8)
    while last < num_pairs:
        places = last + np.cumsum(np.minimum(generator.geometric(rate, size), num_pairs + 1))
        last, places = places[-1], places[places < num_pairs]
        rows = np.searchsorted(row_starts, places, side="right") - 1
        if len(places):
            yield rows, places - row_starts[rows], rate * generator.random(len(places), np.float32)


def threshold_matrix(seed: Array, num_nodes: int, ceiling: Array) -> Array:
    """`candidates` for traced code: a symmetric matrix, with 1 for the pairs that it skips."""

    def draw(seed: Array, ceiling: Array) -> np.ndarray:
        matrix = np.ones((num_nodes, num_nodes), np.float32)
        for rows, columns, thresholds in candidates(seed, num_nodes, np.asarray(ceiling).item()):
            matrix[rows, columns] = matrix[columns, rows] = thresholds
        return matrix

    result = jax.ShapeDtypeStruct((num_nodes, num_nodes), np.float32)
    ceiling = jax.lax.stop_gradient(jnp.asarray(ceiling, np.float32))
    return jax.pure_callback(draw, result, seed, ceiling, vmap_method="sequential")


def _generator(seed: Array, stream: int) -> np.random.Generator:
    return np.random.default_rng([*np.asarray(seed).tolist(), stream])
