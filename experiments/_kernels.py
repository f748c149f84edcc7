"""Fingerprint and Weisfeiler-Leman kernels as distances, one matrix for each of their settings."""

from collections.abc import Iterator, Sequence

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdFingerprintGenerator
from scipy import sparse
from sklearn.metrics.pairwise import manhattan_distances

import jaxdidm as jd

RADII, BITS = (1, 2, 3), 2048
ROUNDS = (1, 2, 3, 4, 5, 7)


def morgan(smiles: Sequence[str], *, counts: bool) -> Iterator[np.ndarray]:
    """One minus min-max on counts. On bits, that is one minus Tanimoto."""
    with rdBase.BlockLogs():
        molecules = list(map(Chem.MolFromSmiles, smiles))
    for radius in RADII:
        generator = rdFingerprintGenerator.GetMorganGenerator(radius=radius, fpSize=BITS)
        prints = np.array(list(map(generator.GetCountFingerprintAsNumPy, molecules)), float)
        prints = prints if counts else np.sign(prints)
        apart, sizes = manhattan_distances(sparse.csr_matrix(prints)), prints.sum(axis=1)
        yield 2 * apart / (sizes[:, None] + sizes + apart)


def wwl(graphs: Sequence[jd.Graph]) -> Iterator[np.ndarray]:
    """Togninalli et al., *Wasserstein Weisfeiler-Lehman Graph Kernels*.

    The ground cost is a tree metric, so transport is the L1 distance between shares of colours.
    """
    shares = sparse.diags([1 / graph.num_nodes for graph in graphs])
    for histograms in _histograms(graphs):
        yield manhattan_distances(shares @ histograms)


def wl_oa(graphs: Sequence[jd.Graph]) -> Iterator[np.ndarray]:
    """Kriege, Giscard and Wilson, *On Valid Optimal Assignment Kernels*: plain, then normalised."""
    for histograms in _histograms(graphs):
        apart, sizes = manhattan_distances(histograms), np.ravel(histograms.sum(axis=1))
        yield apart
        yield 1 - (sizes[:, None] + sizes - apart) / 2 / np.sqrt(np.outer(sizes, sizes))


def _histograms(graphs: Sequence[jd.Graph]) -> Iterator[sparse.csr_matrix]:
    """For each of `ROUNDS`, the counts of the colours of all rounds so far."""
    adjacency = sparse.block_diag([sparse.csr_matrix(g.to_dense()) for g in graphs], format="csr")
    neighbours = np.split(adjacency.indices, adjacency.indptr[1:-1])
    owners = np.repeat(np.arange(len(graphs)), [graph.num_nodes for graph in graphs])
    keys, blocks = [row.tobytes() for graph in graphs for row in np.asarray(graph.features)], []
    for done in range(max(ROUNDS) + 1):
        numbers = {key: at for at, key in enumerate(dict.fromkeys(keys))}
        colours = np.array([numbers[key] for key in keys])
        blocks.append(sparse.csr_matrix((np.ones(len(owners)), (owners, colours))))
        if done in ROUNDS:
            yield sparse.hstack(blocks, format="csr")
        keys = [(own, *sorted(colours[x])) for own, x in zip(colours, neighbours, strict=True)]
