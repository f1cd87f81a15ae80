"""Split conformal prediction."""

import math
from fractions import Fraction

import numpy as np

from dgl_egnn._checks import check_number


def threshold(scores: np.ndarray, coverage: float, name: str = "") -> float:
    """The ⌈(n + 1) · coverage⌉-th smallest score. NaN scores are unlabelled, and do not count."""
    check_number("coverage", coverage, 0, 1)
    scores = np.sort(scores[~np.isnan(scores)])
    exact = Fraction(str(coverage))  # In floats, 100 × 0.07 rounds up to the wrong rank.
    rank = math.ceil((len(scores) + 1) * exact)
    if rank > len(scores):
        raise ValueError(
            f"coverage={coverage} needs at least {math.ceil(exact / (1 - exact)):,} held-out "
            f"molecules, but there are {len(scores):,}{name and ' for ' + name}. Ask for less "
            "coverage, or fit with more data or a larger validation_fraction"
        )
    return float(scores[rank - 1])
