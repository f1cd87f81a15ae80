"""Setting molecules aside, at random and without a look at their labels."""

from dataclasses import dataclass

import numpy as np

from dgl_egnn.estimator._rows import Rows


@dataclass
class Split:
    train: np.ndarray
    held_out: np.ndarray
    independent: np.ndarray  # One row of each held-out compound.
    by_geometry: bool


def first_guess(ranks: np.ndarray, fraction: float) -> np.ndarray:
    """The training rows if all are valid and distinct, which is known only after featurizing."""
    return np.flatnonzero(ranks >= int(fraction * len(ranks) + 1e-9))


def split(rows: Rows, ranks: np.ndarray, fraction: float, trained: np.ndarray) -> Split:
    """Hold out the compounds whose first rows have the lowest ranks, with all their duplicates.

    Compounds among the ``trained`` keys of an earlier fit are never held out.
    """
    compounds, geometries = (rows.keys(flag)[rows.valid] for flag in (False, True))
    by_geometry = 2 * len(np.unique(compounds)) < len(np.unique(geometries))
    keys = geometries if by_geometry else compounds
    distinct, first = np.unique(keys, return_index=True)
    first = first[~np.isin(distinct, trained)]
    chosen = first[np.argsort(ranks[rows.valid[first]])][: int(fraction * len(first) + 1e-9)]
    held = np.isin(keys, keys[chosen])
    return Split(rows.valid[~held], rows.valid[held], np.sort(rows.valid[chosen]), by_geometry)
