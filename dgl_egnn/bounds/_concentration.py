"""Upper confidence limits on the mean of independent losses in [0, 1]."""

import hashlib
import math
from collections.abc import Callable

import numpy as np
from scipy.special import rel_entr


def kl_upper(mean: float, budget: float) -> float:
    """The largest p with kl(mean ‖ p) ≤ budget."""
    return _first(lambda p: rel_entr(mean, p) + rel_entr(1 - mean, 1 - p) > budget, mean)


def betting_upper(losses: np.ndarray, delta: float) -> float:
    """The limit of Waudby-Smith and Ramdas (2024), which gains from a small variance.

    Against each candidate mean p, a gambler bets that the next loss falls below it, staking by
    the losses seen so far. If p were true, the capital would reach 1/δ with probability at most δ.
    """
    # The order must be random. Seeding by the sorted values makes it so for sorted data too,
    # and gives one answer however the rows were ordered.
    losses = np.sort(losses)
    seed = int.from_bytes(hashlib.sha256(losses.round(4).tobytes()).digest()[:8], "little")
    losses = np.random.default_rng(seed).permutation(losses)
    seen = np.arange(2, len(losses) + 2)
    means = (0.5 + np.cumsum(losses)) / seen
    variances = np.append(0.25, (0.25 + np.cumsum((losses - means) ** 2)) / seen)[:-1]
    stakes = np.sqrt(2 * math.log(1 / delta) / (len(losses) * variances))

    def refuted(p: float) -> bool:
        safe = np.minimum(stakes, 0.9 / (1 - p))  # A loss of 1 leaves a tenth of the capital.
        return bool(np.cumsum(np.log1p(safe * (p - losses))).max() >= math.log(1 / delta))

    return _first(refuted, float(losses.mean()))


def _first(holds: Callable[[float], bool], low: float) -> float:
    """Where a monotone condition starts to hold in [low, 1], rounded up."""
    high = 1.0
    while high - low > 1e-10:
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
