"""Certificates: high-probability limits on a model's expected error."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dgl_egnn._checks import check_number
from dgl_egnn.bounds._bound import explained
from dgl_egnn.bounds._concentration import betting_upper, kl_upper


@dataclass(frozen=True)
class Certificate:
    """With probability 1 − ``delta``, the expected loss of ``model`` is at most ``upper``.

    The loss is min(|error|, cap) in the target's units, or a classifier's 0/1 error. With several
    targets the first five fields are arrays, and ``delta`` covers all of them together.

    Attributes:
        empirical: the mean loss on the ``n`` molecules used.
        baseline: that of the best constant prediction for them. It is measured, not a bound.
        bits: for the compression method, the length of ``code``, which decodes to ``model``.
    """

    upper: Any
    empirical: Any
    baseline: Any
    cap: Any
    n: Any
    delta: float
    assumptions: tuple[str, ...]
    method: str
    model: Any = field(repr=False, compare=False)
    bits: int | None = None
    code: bytes | None = field(default=None, repr=False)
    _names: tuple[str, ...] = field(default=(), repr=False)
    _classifies: bool = field(default=False, repr=False)

    def __str__(self) -> str:
        fields = (self.upper, self.empirical, self.baseline, self.cap, self.n)
        rows = list(zip(self._names, *map(np.atleast_1d, fields), strict=True))
        paragraphs = []
        for name, upper, empirical, baseline, cap, n in rows:
            loss = "error rate" if self._classifies else f"mean error, capped at {cap:.4g},"
            verdict = "" if upper < baseline else ", so this does not show that the model beats it"
            paragraphs.append(
                f"{name + ': w' if len(rows) > 1 else 'W'}ith {100 * (1 - self.delta):g}% "
                f"confidence the {loss} on new molecules is at most {upper:.4g}. It was "
                f"{empirical:.4g} on {n:,} molecules, where the best constant prediction has "
                f"{baseline:.4g}{verdict}."
            )
        if len(rows) > 1:
            paragraphs.append("The confidence is joint: it covers all targets at once.")
        size = "" if self.bits is None else f", {self.bits:,} bits"
        return explained(f"Certificate ({self.method}{size})", paragraphs, self.assumptions)


def certify_losses(
    predicted: np.ndarray,
    y: np.ndarray,
    caps: np.ndarray | None,
    delta: float,
    bits: float = 0,
) -> dict[str, Any]:
    """The numbers of a `Certificate`, for (n, T) predictions and labels, NaN where unlabelled.

    Args:
        caps: (T,), or None where both hold class numbers.
        bits: the model's prefix-free length, if it was trained on these molecules.
    """
    check_number("delta", delta, 0, 1)
    each = delta / y.shape[1]
    rows = []
    for column, (guess, truth) in enumerate(zip(predicted.T, y.T, strict=True)):
        guess, truth = guess[~np.isnan(truth)], truth[~np.isnan(truth)]
        cap = 1.0 if caps is None else float(caps[column])
        if len(truth) == 0:  # Without evidence, only the trivial limit holds.
            rows.append((cap, math.nan, math.nan, cap, 0))
            continue
        if caps is None:
            losses = (guess != truth).astype(np.float64)
            baseline = 1 - np.unique(truth, return_counts=True)[1].max() / len(truth)
        else:
            losses = np.fmin(np.abs(guess - truth), cap) / cap
            baseline = best_constant_loss(truth, cap)
        if caps is None or bits:
            upper = kl_upper(losses.mean(), (bits * math.log(2) - math.log(each)) / len(losses))
        else:
            upper = betting_upper(losses, each)
        rows.append((cap * upper, cap * float(losses.mean()), float(baseline), cap, len(losses)))
    columns = rows[0] if len(rows) == 1 else [np.array(c) for c in zip(*rows, strict=True)]
    return dict(zip(("upper", "empirical", "baseline", "cap", "n"), columns, strict=True))


def best_constant_loss(y: np.ndarray, cap: float) -> float:
    """min over c of mean min(|y − c|, cap). The minimum lies at one of the values."""
    y = np.sort(y - np.median(y))
    sums, here = np.append(0, np.cumsum(y)), np.arange(len(y))
    low, high = np.searchsorted(y, y - cap), np.searchsorted(y, y + cap, side="right")
    below = y * (here - low) - (sums[here] - sums[low])
    above = sums[high] - sums[here] - y * (high - here)
    return float((below + above + cap * (len(y) - (high - low))).min() / len(y))
