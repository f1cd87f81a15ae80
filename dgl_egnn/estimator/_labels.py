"""Reading y and sample weights."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dgl_egnn.featurize.inputs import is_missing
from dgl_egnn.fitted.state import Schema


def _cells(y: Any, rows: int) -> tuple[np.ndarray, Schema]:
    if y is None:
        raise ValueError("y is missing: this estimator needs labels")
    names = None
    if hasattr(y, "columns"):
        names = [str(name) for name in y.columns]
    elif isinstance(y, Mapping):
        names, y = [str(name) for name in y], list(zip(*y.values(), strict=True))
    elif getattr(y, "name", None) is not None:
        names = [str(y.name)]
    numeric = isinstance(y, np.ndarray) and y.dtype.kind in "biuf"
    cells = y if numeric else np.array(y.tolist() if hasattr(y, "numpy") else y, dtype=object)
    if cells.ndim not in (1, 2) or cells.shape[1:] == (0,):
        raise ValueError(f"y must have shape (n,) or (n, targets), not {cells.shape}")
    if len(cells) != rows:
        raise ValueError(f"X has {rows} rows, but y has {len(cells)}: their lengths must be equal")
    return cells.reshape(rows, -1), Schema(names, flat=cells.ndim == 1)


def target_names(schema: Schema, count: int) -> list[str]:
    return schema.target_names or (["y"] if count == 1 else [f"y{i}" for i in range(count)])


def read_targets(y: Any, rows: int) -> tuple[np.ndarray, Schema]:
    """(n, T) float64, with NaN where nothing was measured."""
    cells, schema = _cells(y, rows)
    names = target_names(schema, cells.shape[1])
    values = np.full(cells.shape, np.nan)
    for (row, column), cell in np.ndenumerate(cells):
        try:
            values[row, column] = np.nan if is_missing(cell) else float(cell)
        except (TypeError, ValueError):
            raise ValueError(f"row {row} of {names[column]}: {cell!r} is not a number") from None
    for row, column in np.argwhere(np.abs(values) > 1e150)[:1]:  # Its square must be finite too.
        raise ValueError(
            f"row {row} of {names[column]}: the target {values[row, column]} is infinite or too "
            "large; targets must be finite, or NaN where not measured"
        )
    return values, schema


def read_classes(y: Any, rows: int, classes: list[Any] | None = None) -> tuple[np.ndarray, Schema]:
    """(n, T) positions in the sorted classes, NaN where unlabelled, and −1 for another class."""
    cells, schema = _cells(y, rows)
    names = target_names(schema, cells.shape[1])
    labels = {}
    for place, cell in np.ndenumerate(cells):
        if not is_missing(cell) and cell != "":
            labels[place] = label = cell.item() if isinstance(cell, np.generic) else cell
            if not isinstance(label, str | int) and not (
                isinstance(label, float) and label % 1 == 0
            ):
                raise ValueError(
                    f"row {place[0]} of {names[place[1]]}: {label!r} is not a class label; "
                    "continuous targets need EGNNRegressor"
                )
    if classes is None:
        if len({isinstance(label, str) for label in labels.values()}) > 1:
            raise ValueError("y mixes text and numbers as class labels")
        classes = sorted(set(labels.values()))
        if len(classes) < 2:
            raise ValueError(f"y needs at least two classes, but has only {classes}")
        if cells.shape[1] > 1 and len(classes) > 2:
            raise ValueError(f"several targets must share two classes, but y has {classes[:10]}")
    positions = {label: index for index, label in enumerate(classes)}
    values = np.full(cells.shape, np.nan)
    for place, label in labels.items():
        values[place] = positions.get(label, -1)
    schema.classes = classes
    return values, schema


def as_outputs(labels: np.ndarray, schema: Schema) -> np.ndarray:
    """Renumber classes as the network's outputs, with −1 where it has none."""
    if (seen := schema.trained_classes) is None:
        return labels
    return np.where(np.isin(labels, seen), np.searchsorted(seen, labels), -1.0)


def read_sample_weight(sample_weight: Any, rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(rows)
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {rows} rows")
    for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        raise ValueError(f"row {row}: sample_weight is {weights[row]}, not a finite number ≥ 0")
    return weights


def class_weights(class_weight: Any, y: np.ndarray, classes: list[Any]) -> np.ndarray:
    """A weight for each cell of the training labels. "balanced" goes target by target."""
    weights = np.ones(y.shape)
    if isinstance(class_weight, Mapping):
        for label, weight in class_weight.items():
            if label not in classes or not 0 <= weight < np.inf:
                raise ValueError(
                    f"class_weight has {label!r}: {weight!r}, but needs weights ≥ 0 for {classes}"
                )
            weights[y == classes.index(label)] = weight
    elif class_weight == "balanced":
        for own, column in zip(weights.T, y.T, strict=True):
            known = ~np.isnan(column)
            _, kind, counts = np.unique(column[known], return_inverse=True, return_counts=True)
            own[known] = known.sum() / (len(counts) * counts[kind])
    elif class_weight is not None:
        raise ValueError(f'class_weight must be None, "balanced" or a dict, not {class_weight!r}')
    return weights


def targets_like_training(labels: np.ndarray, schema: Schema, estimator: Any) -> np.ndarray:
    """Check new labels against the fit's targets, and put named ones in its order."""
    wanted, names = estimator.target_names_, schema.target_names
    if labels.shape[1] != len(wanted):
        raise ValueError(f"y has {labels.shape[1]} targets, but the model predicts {wanted}")
    if names is not None and sorted(names) == sorted(wanted) and len(set(names)) == len(names):
        return labels[:, [names.index(name) for name in wanted]]
    return labels


def mean_score(
    metric: Callable[..., float], labels: np.ndarray, predicted: np.ndarray, sample_weight: Any
) -> float:
    weights = read_sample_weight(sample_weight, len(labels))
    usable = ~np.isnan(labels) & ~np.isnan(predicted)
    scores = [
        metric(labels[rows, column], predicted[rows, column], sample_weight=weights[rows])
        for column, rows in enumerate(usable.T)
        if rows.any()
    ]
    if not scores:
        raise ValueError("no row has both a label and a prediction")
    return float(np.mean(scores))
