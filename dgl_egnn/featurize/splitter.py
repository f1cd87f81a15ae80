"""Cross-validation that keeps each scaffold on one side."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from dgl_egnn_adapters.errors import MoleculeError
from dgl_egnn_adapters.scaffolds import scaffold
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from dgl_egnn._checks import check_integer
from dgl_egnn.featurize.inputs import describe_rows, read_table, warn
from dgl_egnn.featurize.run import to_structure
from dgl_egnn.graph.molecule import FeaturizedMolecule


class ScaffoldKFold(BaseCrossValidator):
    """K folds of similar size that share no Bemis-Murcko scaffold. Use it as ``cv``.

    Acyclic molecules form one group. A row whose scaffold cannot be found is in every training
    part and no test part, with a warning.

    Args:
        n_splits: the number of folds.
        random_state: shuffles groups of equal size; None keeps their order of appearance.
    """

    def __init__(self, n_splits: int = 5, *, random_state: Any = None) -> None:
        self.n_splits = n_splits
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the row numbers of each training part and test part."""
        check_integer("n_splits", self.n_splits, 2)
        molecules = read_table(X).molecules
        members: dict[str | None, list[int]] = {}
        for row, item in enumerate(molecules):
            members.setdefault(_scaffold(item), []).append(row)
        if unknown := members.pop(None, []):
            warn(f"{describe_rows(unknown)}: no scaffold was found, so never in a test part")
        if len(members) < self.n_splits:
            raise ValueError(f"n_splits={self.n_splits}, but there are {len(members)} scaffolds")
        families = list(members.values())
        if self.random_state is not None:
            check_random_state(self.random_state).shuffle(families)
        fold, sizes = np.full(len(molecules), -1), np.zeros(self.n_splits)
        for rows in sorted(families, key=len, reverse=True):
            fold[rows] = smallest = sizes.argmin()
            sizes[smallest] += len(rows)
        for number in range(self.n_splits):
            yield np.flatnonzero(fold != number), np.flatnonzero(fold == number)


def _scaffold(item: Any) -> str | None:
    if isinstance(item, FeaturizedMolecule):
        if item.error is not None:
            return None
        item = item.source
    try:
        return scaffold(to_structure(item))
    except MoleculeError:
        return None
