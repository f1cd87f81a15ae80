"""How like the training set a molecule is, by its distance to the nearest embeddings."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

MOST_REFERENCES = 4096
_NEIGHBOURS = 5


def isolation(reference: np.ndarray, queries: np.ndarray | None = None) -> np.ndarray:
    """Mean distance to the nearest references; without queries, of each to the others."""
    reference = reference.astype(np.float64)
    if len(reference) < 2:
        return np.zeros(1) if queries is None else np.linalg.norm(queries - reference, axis=1)
    spread = reference.std(0)
    scale = spread + 0.1 * spread.mean() + 1e-12  # A nearly constant column must not dominate.
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(reference) - 1), algorithm="brute")
    search.fit(reference / scale)
    return search.kneighbors(None if queries is None else queries / scale)[0].mean(1)


def scores(reference: np.ndarray, known: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The share of the sorted ``known`` isolations that are at least each query's."""
    return 1 - np.searchsorted(known, isolation(reference, queries)) / len(known)
