"""Choosing the molecules that a certificate rests on."""

from typing import Any

import numpy as np

from dgl_egnn._checks import check_choice, check_number
from dgl_egnn.bounds import Certificate
from dgl_egnn.bounds._certificate import certify_losses
from dgl_egnn.estimator._rows import Rows
from dgl_egnn.featurize.inputs import describe_rows, warn
from dgl_egnn.fitted.state import State

_IID = (
    "new molecules are drawn independently from the same distribution as these; a new scaffold "
    "or a later date can break that"
)
_UNSEEN = (
    "nothing was chosen by looking at these molecules; a search such as GridSearchCV looks at "
    "the held-out part too, so after one, certify on new data"
)


def certify(estimator: Any, X: Any, y: Any, delta: float, cap: Any, method: str) -> Certificate:
    check_choice("method", method, ("holdout", "compression"))
    check_number("delta", delta, 0, 1)
    if (X is None) != (y is None):
        raise ValueError("certify needs both X and y, or neither")
    state: State = estimator._state
    caps = _caps(state, cap)
    if X is None:
        labels, predicted = state.evidence.held_out_y, state.evidence.held_out_predicted
        if len(labels) == 0:
            raise ValueError(
                "fit held no molecule out: raise validation_fraction, or pass new X and y"
            )
    else:
        rows = estimator._rows(X)
        labels = estimator._read_labels(y, len(rows.molecules), fitted=True)[0]
        _refuse_trained(state, rows)
        used = _independent(rows, labels, state.evidence.by_geometry)
        labels, predicted = labels[used], estimator._predict(rows)[used].mean(1)
    return Certificate(
        **certify_losses(decisions(state, predicted), labels, caps, delta),
        delta=delta,
        assumptions=(_IID, _UNSEEN),
        method=method,
        model=estimator,
        _names=tuple(estimator.target_names_),
        _classifies=caps is None,
    )


def decisions(state: State, predicted: np.ndarray) -> np.ndarray:
    """(n, T) predicted values, or positions in the schema's classes."""
    if state.model.task == "multiclass":
        return np.array(state.schema.trained_classes)[predicted.argmax(1), None]
    return predicted if state.model.task == "regression" else (predicted > 0.5).astype(int)


def _caps(state: State, cap: Any) -> np.ndarray | None:
    spread = state.evidence.label_range[2]
    if state.model.task != "regression":
        if cap is not None:
            raise ValueError("cap is for regression; a classifier's loss is 0 or 1")
        return None
    if cap is None:
        return np.where(spread > 0, 2 * spread, 1.0)
    if np.shape(cap) not in ((), spread.shape):
        raise ValueError(f"cap must be one number, or one for each of {len(spread)} targets")
    for value in np.ravel(cap).tolist():
        check_number("cap", value)
    return np.broadcast_to(np.asarray(cap, dtype=np.float64), spread.shape)


def _refuse_trained(state: State, rows: Rows) -> None:
    keys = rows.keys(state.evidence.by_geometry)[rows.valid]
    seen = rows.valid[np.isin(keys, state.evidence.trained_keys)].tolist()
    if seen:
        raise ValueError(
            f"{describe_rows(seen)} (first: {rows.molecules[seen[0]].label!r}): the model was "
            "trained on these molecules, so they cannot certify it. Remove them"
        )


def _independent(rows: Rows, labels: np.ndarray, by_geometry: bool) -> np.ndarray:
    """The first labelled row of each compound: repeats would overstate the evidence."""
    labelled = rows.valid[~np.isnan(labels[rows.valid]).all(1)]
    if len(labelled) == 0:
        raise ValueError("no valid, labelled molecule is left to certify on")
    first = np.sort(labelled[np.unique(rows.keys(by_geometry)[labelled], return_index=True)[1]])
    if repeats := np.setdiff1d(labelled, first).tolist():
        warn(f"{describe_rows(repeats)}: repeats of earlier rows, so not counted")
    return first
