"""Plots of a fitted estimator. Each draws on the matplotlib axis given, and returns it."""

import contextlib
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from dgl_egnn.estimator._certifying import decisions
from dgl_egnn.spectral._matrices import exact_norm, find_weights
from dgl_egnn.workflows.evaluation import Evaluation

__all__ = ["plot_coverage", "plot_history", "plot_predictions", "plot_spectral_norms"]


def plot_predictions(estimator: Any, X: Any, y: Any, ax: Any = None, *, target: int = 0) -> Any:
    """Predicted against measured, for the target of that number; for classes, as counts."""
    return _draw_predictions(Evaluation.of(estimator, X, y), target, ax)


def plot_coverage(estimator: Any, X: Any, y: Any, ax: Any = None) -> Any:
    """How often conformal intervals or sets hold the truth, against how often they promise to."""
    return _draw_coverage(Evaluation.of(estimator, X, y), ax)


def plot_history(estimator: Any, ax: Any = None) -> Any:
    """The training loss and the held-out loss by epoch, for each ensemble member."""
    check_is_fitted(estimator)
    ax = _axis(ax)
    curves = [("train_loss", "training", "C0"), ("validation_loss", "held out", "C1")]
    for member in sorted({row["member"] for row in estimator.history_}):
        rows = [row for row in estimator.history_ if row["member"] == member]
        for key, name, colour in curves:
            if key in rows[0]:
                points = [row["epoch"] for row in rows], [row[key] for row in rows]
                ax.plot(*points, ".-", markersize=3, color=colour, label=None if member else name)
                ax.legend(frameon=False)
    ax.set(xlabel="epoch", ylabel="loss", ylim=(0, None))
    return ax


def plot_spectral_norms(estimator: Any, ax: Any = None) -> Any:
    """Each weight matrix's exact spectral norm, by layer and role. Above 1 it is penalized."""
    check_is_fitted(estimator)
    ax = _axis(ax)
    weights = [w for member in estimator._state.model.members for w in find_weights(member)]
    for place, role in enumerate(["embed", "message", "coord", "node", "out"]):
        if own := [w for w in weights if w.role == role]:
            norms = [exact_norm(w.matrix()) for w in own]
            layers = [w.layer + 0.08 * (place - 2) for w in own]
            ax.scatter(layers, norms, s=22, color=f"C{place}", label=role)
    depth = max(w.layer for w in weights)
    ax.axhline(1, color="grey", linewidth=0.8)
    ax.set_xticks(range(depth + 1), [*map(str, range(depth)), "head"])
    ax.set(xlabel="layer", ylabel="spectral norm", ylim=(0, 1.25 * ax.get_ylim()[1]))
    ax.legend(frameon=False, ncols=3, loc="upper left")
    return ax


def _axis(ax: Any) -> Any:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.gca()


def _draw_predictions(evaluation: Evaluation, target: int, ax: Any) -> Any:
    ax, rows = _axis(ax), evaluation.scored[:, target]
    y = evaluation.y[rows, target]
    guess = decisions(evaluation.estimator._state, evaluation.predicted)[rows, target]
    if evaluation.classifies:
        names = [str(label) for label in evaluation.estimator._classes]
        counts = np.histogram2d(guess, y, np.arange(len(names) + 1))[0].astype(int)
        ax.imshow(counts, cmap="Blues", vmin=0, vmax=1.6 * counts.max(), origin="lower")
        for (row, column), count in np.ndenumerate(counts):
            ax.text(column, row, str(count), ha="center", va="center")
        ax.set_xticks(range(len(names)), names, parse_math=False)
        ax.set_yticks(range(len(names)), names, parse_math=False)
    else:
        ax.scatter(y, guess, s=12, alpha=0.6, linewidths=0)
        ax.axline((float(y.mean()),) * 2, slope=1, color="grey", linewidth=0.8)
    ax.set(xlabel="measured", ylabel="predicted")
    return ax


def _draw_coverage(evaluation: Evaluation, ax: Any) -> Any:
    ax, estimator, errors = _axis(ax), evaluation.estimator, evaluation.errors()
    points = []
    for promised in (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.99):
        with contextlib.suppress(ValueError):  # Too few held-out molecules for that much.
            covered = errors <= estimator._thresholds(promised)
            points.append((promised, covered[evaluation.scored].mean()))
    ax.plot([0.45, 1], [0.45, 1], color="grey", linewidth=0.8)
    if points:
        ax.plot(*zip(*points, strict=True), "o-")
    else:
        ax.text(0.5, 0.9, "too few molecules were held out", ha="center", transform=ax.transAxes)
    ax.set(xlabel="promised coverage", ylabel="measured coverage")
    return ax
