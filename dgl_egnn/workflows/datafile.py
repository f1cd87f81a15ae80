"""A file's records as an estimator's X and y."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from dgl_egnn_adapters.errors import MoleculeError, ReadError
from dgl_egnn_adapters.io import MoleculeTable
from dgl_egnn_adapters.io.values import is_number

from dgl_egnn.estimator import EGNNClassifier
from dgl_egnn.featurize.inputs import Table, label_of


def inputs(table: MoleculeTable, extras: Sequence[str] | None) -> Table:
    """The molecules and extra columns. An unreadable record becomes an invalid row."""
    names = list(extras or [])
    values = np.array([table.numbers(name) for name in names]).reshape(len(names), len(table)).T
    molecules = [MoleculeError(r.error) if r.error else r.molecule for r in table.records]
    labels = [
        r.location if r.error else f"{r.location}, {label_of(r.molecule)}" for r in table.records
    ]
    return Table(molecules, values, names, None, labels)


def holds_classes(table: MoleculeTable, targets: Sequence[str]) -> bool:
    """Whether the labels are words, or only 0 and 1. A stray word among numbers is an error."""
    cells = [cell for name in targets for cell in table.labels(name) if cell is not None]
    if (
        sum(any(map(str.isdigit, cell)) and not cell[0].isalpha() for cell in cells)
        < len(cells) / 2
    ):
        return True
    values = np.concatenate([table.numbers(name) for name in targets])
    return set(values[~np.isnan(values)].tolist()) == {0.0, 1.0}


def labels(table: MoleculeTable, targets: Sequence[str], estimator: Any) -> Any:
    """Named columns of numbers, or of class labels."""
    classify = isinstance(estimator, EGNNClassifier)
    as_text = classify and getattr(estimator, "_classes", np.zeros(0)).dtype.kind == "U"
    columns: dict[str, Any] = {}
    for name in map(table.column, targets):
        cells = table.labels(name)
        if as_text or (classify and not all(is_number(cell) for cell in cells if cell)):
            columns[name] = cells
        else:
            whole = [int(v) if classify and v % 1 == 0 else v for v in table.numbers(name).tolist()]
            columns[name] = whole
    if len(columns) != len(targets):
        raise ReadError("a target is named twice")
    frame = pd.DataFrame(columns, dtype=object)
    return frame.iloc[:, 0] if len(columns) == 1 else frame
