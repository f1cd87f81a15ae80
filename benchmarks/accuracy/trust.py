"""How a fitted model's own statements hold up on a test set."""

from typing import Any

import numpy as np

from dgl_egnn import EGNNClassifier


def diagnostics(model: Any, X: Any, y: np.ndarray) -> dict[str, float]:
    """For one target: coverage, the certificate, and errors by applicability."""
    scores = model.applicability(X)
    X, y, scores = (values[~np.isnan(scores)] for values in (X, y, scores))
    certificate = model.certify()
    if isinstance(model, EGNNClassifier):
        errors = (model.predict(X) != y).astype(float)
        covered = [label in own for label, own in zip(y, model.predict_set(X), strict=True)]
    else:
        errors = np.abs(model.predict(X) - y)
        lower, upper = model.predict_interval(X)
        covered = (lower <= y) & (y <= upper)
    flagged = scores < 0.05
    return {
        "coverage": float(np.mean(covered)),
        "certificate": certificate.upper,
        "baseline": certificate.baseline,
        "test_loss": float(errors.clip(max=certificate.cap).mean()),
        "flagged": float(flagged.mean()),
        "flagged_error": float(errors[flagged].mean()) if flagged.any() else float("nan"),
        "other_error": float(errors[~flagged].mean()),
    }


def table(rows: dict[str, list[dict[str, float]]]) -> str:
    """Means over seeds, as Markdown."""
    keys = list(next(iter(rows.values()))[0])
    lines = ["| Set | " + " | ".join(keys) + " |", "|---" * (len(keys) + 1) + "|"]
    for name, runs in rows.items():
        means = [f"{np.nanmean([run[key] for run in runs]):.3f}" for key in keys]
        lines.append(f"| {name} | " + " | ".join(means) + " |")
    return "\n".join(lines)
