"""Reading X: one column of molecules, and any further columns of numbers."""

import numbers
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dgl_egnn.graph.molecule import FeaturizedMolecule


@dataclass
class Table:
    molecules: list[Any]
    extras: np.ndarray  # (n, K) float64, NaN where missing.
    extra_names: list[str] | None  # Known for a DataFrame.
    column_names: list[str] | None
    labels: list[str] | None = None  # How messages name each row, where a file knows better.


def is_dgl_graph(item: object) -> bool:
    return "dgl" in sys.modules and isinstance(item, sys.modules["dgl"].DGLGraph)


def read_table(X: Any) -> Table:
    """Split a sequence, array, Series or DataFrame into its molecules and its numbers."""
    if isinstance(X, Table):
        return X
    if is_dgl_graph(X):
        X = sys.modules["dgl"].unbatch(X)
    single = isinstance(X, str | bytes | os.PathLike) or hasattr(X, "get_atomic_numbers")
    if single or isinstance(X, Mapping | set | frozenset) or not hasattr(X, "__iter__"):
        raise TypeError(
            f"X must be a sequence of molecules, not a {type(X).__name__}; "
            "put a single molecule in a list, and read a file with read_molecules"
        )
    names = None
    if hasattr(X, "columns") and hasattr(X, "to_numpy"):
        names = [str(name) for name in X.columns]
        X = X.to_numpy()
    rows = [list(r) if isinstance(r, list | tuple | np.ndarray) else [r] for r in X]
    width = len(rows[0]) if rows else len(names or [0])
    for index, row in enumerate(rows):
        if len(row) != width or not row:
            raise ValueError(f"row {index} of X has {len(row)} columns, but row 0 has {width}")
    shown = [repr(name) for name in names] if names else [str(i) for i in range(width)]
    candidates = [j for j in range(width) if not all(_is_number(row[j]) for row in rows)]
    if width > 1 and rows and len(candidates) != 1:
        found = ", ".join(_first_text(rows, j, shown[j]) for j in candidates) or "none"
        raise ValueError(
            "X needs one column of molecules, and only numbers in the others. "
            f"Columns that are not numbers: {found}"
        )
    column = candidates[0] if candidates else 0
    others = [j for j in range(width) if j != column]
    extras = np.array([[_number(row[j]) for j in others] for row in rows], dtype=np.float64)
    return Table(
        molecules=[row[column] for row in rows],
        extras=extras.reshape(len(rows), len(others)),
        extra_names=None if names is None else [names[j] for j in others],
        column_names=names,
    )


def is_missing(value: object) -> bool:
    nan = isinstance(value, float | np.floating) and np.isnan(value)
    return value is None or bool(nan) or type(value).__name__ == "NAType"


def _is_number(value: object) -> bool:
    if isinstance(value, str):  # NumPy turns the numbers beside a SMILES into text.
        try:
            float(value)
        except ValueError:
            return False
        return True
    return isinstance(value, numbers.Real | np.bool_) or is_missing(value)


def _number(value: Any) -> float:
    return np.nan if is_missing(value) else float(value)


def _first_text(rows: list[list[Any]], column: int, name: str) -> str:
    index = next(i for i, row in enumerate(rows) if not _is_number(row[column]))
    return f"{name} (row {index}: {label_of(rows[index][column])})"


def label_of(item: Any) -> str:
    """A short name for a molecule in a message."""
    if isinstance(item, FeaturizedMolecule):
        return item.label
    text = str(item) if isinstance(item, str) else getattr(item, "name", "")
    if not text and not isinstance(item, str):
        return "None" if item is None else type(item).__name__
    return repr(text if len(text) <= 60 else text[:57] + "...")


def describe_rows(rows: Sequence[int]) -> str:
    more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
    return f"row{'s' if len(rows) > 1 else ''} {', '.join(map(str, rows[:5]))}{more}"


class DataWarning(UserWarning):
    """Some rows were skipped, or were used with a caveat."""


def warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=4)


def report(molecules: Sequence[FeaturizedMolecule], on_invalid: str) -> np.ndarray:
    """Raise or warn for the rows that failed, pass on the notes, and return the valid rows."""
    failed = [i for i, molecule in enumerate(molecules) if molecule.error is not None]
    causes = [f"row {i} ({molecules[i].label}): {molecules[i].error}" for i in failed[:5]]
    if failed and on_invalid == "raise":
        others = f" Also unusable: {describe_rows(failed[1:])}." if failed[1:] else ""
        raise ValueError(f'{causes[0]}.{others} Use on_invalid="nan" to skip such rows')
    if failed:
        more = f"; and {len(failed) - 5:,} more" if len(failed) > 5 else ""
        warn(f"{len(failed):,} of {len(molecules):,} rows are unusable: {'; '.join(causes)}{more}")
    noted: dict[str, list[int]] = {}
    for index, molecule in enumerate(molecules):
        for note in molecule.notes:
            noted.setdefault(note, []).append(index)
    for note, rows in noted.items():
        warn(f"{describe_rows(rows)}: {note}")
    return np.flatnonzero([molecule.error is None for molecule in molecules])
