"""How a limit on a value's norm, and on its slope in the weights, pass through each step."""

import math
from dataclasses import dataclass

import numpy as np


def _log(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf


def _add(a: float, b: float) -> float:
    return float(np.logaddexp(a, b))


@dataclass(frozen=True)
class Pair:
    """log B and log K, where ‖value‖ ≤ B and ‖Δvalue‖ ≤ K · Σ‖ΔW‖₂. Both overflow otherwise."""

    log_norm: float
    log_slope: float

    @staticmethod
    def constant(norm: float) -> "Pair":
        """A value that no weight affects."""
        return Pair(_log(norm), -math.inf)

    def __add__(self, other: "Pair") -> "Pair":
        """A sum, or a concatenation."""
        return Pair(_add(self.log_norm, other.log_norm), _add(self.log_slope, other.log_slope))

    def __mul__(self, other: "Pair") -> "Pair":
        slope = _add(self.log_norm + other.log_slope, other.log_norm + self.log_slope)
        return Pair(self.log_norm + other.log_norm, slope)

    def times(self, factor: float) -> "Pair":
        """A constant factor, a sum of that many terms, or an activation that keeps 0 at 0."""
        return Pair(self.log_norm + _log(factor), self.log_slope + _log(factor))

    def affine(self, norm: float) -> "Pair":
        """A matrix of that norm, applied to the value with a 1 appended."""
        log_kappa, log_c = _log(max(1.0, norm)), _add(2 * self.log_norm, 0.0) / 2
        return Pair(log_kappa + log_c, _add(log_kappa + self.log_slope, log_c))

    def through(self, norm: float, slope: float) -> "Pair":
        """A fixed function whose output's norm and slope are at most these."""
        return Pair(_log(norm), self.log_slope + _log(slope))
