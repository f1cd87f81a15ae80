"""Choosing the molecules that a certificate rests on."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from dgl_egnn._checks import check_choice, check_number
from dgl_egnn.bounds import Certificate
from dgl_egnn.bounds._certificate import certify_losses
from dgl_egnn.estimator._evidence import Observer
from dgl_egnn.estimator._labels import as_outputs
from dgl_egnn.estimator._rows import Rows
from dgl_egnn.estimator._split import Split
from dgl_egnn.featurize.inputs import describe_rows, warn
from dgl_egnn.fitted.state import State
from dgl_egnn.graph.packed import Packed
from dgl_egnn.persistence import codec

_IID = (
    "new molecules are drawn independently from the same distribution as these; a new scaffold "
    "or a later date can break that"
)
_UNSEEN = (
    "nothing was chosen by looking at these molecules; a search such as GridSearchCV looks at "
    "the held-out part too, so after one, certify on new data"
)
_DECODED = "you use this certificate's `model`, the quantized one, and not the original"
_STEPS = (0.004, 0.012, 0.025, 0.04, 0.06, 0.09, 0.14, 0.2, 0.3)
_SEARCH_SAMPLE = 3000


def certify(estimator: Any, X: Any, y: Any, delta: float, cap: Any, method: str) -> Certificate:
    check_choice("method", method, ("holdout", "compression"))
    check_number("delta", delta, 0, 1)
    if (X is None) != (y is None):
        raise ValueError("certify needs both X and y, or neither")
    state: State = estimator._state
    caps = _caps(state, cap)
    described: dict[str, Any] = {"delta": delta, "method": method, "_classifies": caps is None}
    described["_names"] = tuple(estimator.target_names_)
    if method == "compression":
        return _by_compression(estimator, X, y, caps, described)
    if X is None:
        labels, predicted = state.evidence.held_out_y, state.evidence.held_out_predicted
        if len(labels) == 0:
            raise ValueError(
                "fit held no molecule out: raise validation_fraction, or pass new X and y"
            )
    else:
        rows, labels = estimator._measured(X, y)
        _refuse_trained(state, rows)
        used = _independent(rows, rows.valid, labels, state.evidence.by_geometry)
        labels, predicted = labels[used], estimator._predict(rows)[used].mean(1)
    numbers = certify_losses(decisions(state, predicted), labels, caps, delta)
    return Certificate(**numbers, **described, assumptions=(_IID, _UNSEEN), model=estimator)


def _by_compression(
    estimator: Any, X: Any, y: Any, caps: np.ndarray | None, described: dict[str, Any]
) -> Certificate:
    state: State = estimator._state
    observer = estimator._observer if X is None else _observer_of(estimator, X, y)
    if observer is None:
        raise ValueError("a loaded model does not hold its training data: pass them as X and y")
    rows, delta = observer.rows, described["delta"]
    used = _independent(rows, observer.split.train, observer.labels, state.evidence.by_geometry)

    def judge(code: bytes, chosen: np.ndarray, data: Packed) -> dict[str, Any]:
        model, _, own_caps = codec.decode(code)
        predicted = decisions(state, model.predict(data).mean(0))
        bits = 8 * len(code) * len(chosen) / len(used)
        return certify_losses(predicted, observer.labels[chosen], own_caps, delta, bits)

    # The bound holds for every string at once, so trying many costs nothing.
    sample = np.sort(np.random.default_rng(0).permutation(used)[:_SEARCH_SAMPLE])
    packed = rows.pack(state.model, sample)

    def cost(code: bytes) -> float:
        found = judge(code, sample, packed)
        # Where every limit is vacuous, prefer the more accurate model.
        return float(
            np.mean((found["upper"] + 1e-3 * np.nan_to_num(found["empirical"])) / found["cap"])
        )

    code = min((codec.encode(state, caps, step) for step in _STEPS), key=cost)
    model, settings, _ = codec.decode(code)
    evidence = observer.evidence(model, state.evidence.trained_keys)
    decoded = clone(estimator)
    decoded._adopt(replace(state, model=model, settings=settings, evidence=evidence, history=[]))
    return Certificate(
        **judge(code, used, rows.pack(model, used)),
        **described,
        assumptions=(_IID, _DECODED),
        model=decoded,
        bits=8 * len(code),
        code=code,
    )


def _observer_of(estimator: Any, X: Any, y: Any) -> Observer:
    state = estimator._state
    rows, labels = estimator._measured(X, y)
    used = _independent(rows, rows.valid, labels, state.evidence.by_geometry)
    parts = Split(used, used[:0], used[:0], state.evidence.by_geometry)
    outputs = as_outputs(labels, state.schema)
    return Observer(rows, parts, labels, outputs, rows.pack(state.model, used), None, False)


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
    seen = rows.valid[rows.trained_on(state.evidence)[rows.valid]].tolist()
    if seen:
        raise ValueError(
            f"{describe_rows(seen)} (first: {rows.molecules[seen[0]].label}): the model was "
            "trained on these molecules, so they cannot certify it. Remove them"
        )


def _independent(
    rows: Rows, among: np.ndarray, labels: np.ndarray, by_geometry: bool
) -> np.ndarray:
    """The first labelled row of each compound: repeats would overstate the evidence."""
    labelled = among[~np.isnan(labels[among]).all(1)]
    if len(labelled) == 0:
        raise ValueError("no valid, labelled molecule is left to certify on")
    first = np.sort(labelled[np.unique(rows.keys(by_geometry)[labelled], return_index=True)[1]])
    if repeats := np.setdiff1d(labelled, first).tolist():
        warn(f"{describe_rows(repeats)}: repeats of earlier rows, so not counted")
    return first
