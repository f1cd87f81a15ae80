"""The columns that ``predict`` adds to a table."""

from typing import Any

import numpy as np

from dgl_egnn.estimator import EGNNClassifier
from dgl_egnn.estimator._rows import Rows


def prediction_columns(
    estimator: Any, rows: Rows, coverage: float | None, applicability: bool
) -> dict[str, list[str]]:
    """Each column's text, empty in invalid rows."""
    members = estimator._predict(rows)
    mean, names = members.mean(1), estimator.target_names_
    columns: dict[str, Any] = {}
    if isinstance(estimator, EGNNClassifier):
        classes = estimator._classes.tolist()
        chosen = estimator._by_target(mean)
        sets = None if coverage is None else estimator._inside(mean, coverage)
        for i, name in enumerate(names):
            columns[f"{name}_pred"] = [classes[k] for k in chosen[:, i].argmax(1)]
            for k in range(len(classes) == 2, len(classes)):
                columns[f"{name}_prob_{classes[k]}"] = chosen[:, i, k]
            if sets is not None:
                columns[f"{name}_set"] = [
                    "|".join(str(classes[k]) for k in np.flatnonzero(own)) for own in sets[:, i]
                ]
    else:
        reach = None if coverage is None else estimator._thresholds(coverage)
        for i, name in enumerate(names):
            columns[f"{name}_pred"] = mean[:, i]
            if members.shape[1] > 1:
                columns[f"{name}_std"] = members[:, :, i].std(1, ddof=1)
            if reach is not None:
                columns[f"{name}_lower"] = mean[:, i] - reach[i]
                columns[f"{name}_upper"] = mean[:, i] + reach[i]
    if applicability:
        columns["applicability"] = estimator._applicability(rows)
    errors = [molecule.error or "" for molecule in rows.molecules]
    texts = {
        name: ["" if error else _text(v) for v, error in zip(values, errors, strict=True)]
        for name, values in columns.items()
    }
    return texts | {"error": errors}


def _text(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, np.floating) else str(value)
