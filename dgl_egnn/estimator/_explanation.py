"""Per-atom contributions, and their picture."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from dgl_egnn_adapters.depiction import draw_svg
from dgl_egnn_adapters.descriptors import atom_table
from dgl_egnn_adapters.geometry import distances
from dgl_egnn_adapters.structure import Structure

from dgl_egnn.estimator._rows import Rows
from dgl_egnn.featurize.molecule import ready
from dgl_egnn.featurize.run import to_structure
from dgl_egnn.fitted.attribution import attribute
from dgl_egnn.fitted.state import State


@dataclass(frozen=True, eq=False)
class Explanation:
    """``baseline + contributions.sum() == prediction``. It also acts as the array of contributions.

    Attributes:
        contributions: one for each atom as it was written, in the target's units or, for a
            classifier, in probability. A hydrogen that was not written counts towards its atom.
        baseline: the prediction for the training set's average molecule, less any per-element
            reference values, which go to the atoms.
    """

    contributions: np.ndarray
    baseline: float
    prediction: float
    structure: Structure = field(repr=False)

    def draw(self, path: str | os.PathLike[str] | None = None) -> str:
        """The molecule as SVG, red where atoms raise the prediction and blue where they lower it.

        It is also written to ``path``, if given.
        """
        legend = f"prediction {self.prediction:.3g}, baseline {self.baseline:.3g}"
        svg = draw_svg(self.structure, self.contributions, legend)
        if path is not None:
            if Path(path).suffix.lower() != ".svg":
                raise ValueError(f"the picture is SVG, so {path} should end in .svg")
            Path(path).write_text(svg, encoding="utf-8")
        return svg

    def _repr_svg_(self) -> str:
        return self.draw()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.contributions, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.contributions)

    def __iter__(self) -> Iterator[float]:
        return iter(self.contributions)

    def __getitem__(self, index: Any) -> Any:
        return self.contributions[index]


def explain_row(state: State, rows: Rows, row: int, output: int, cache: str | None) -> Explanation:
    structure = to_structure(rows.molecules[row].source)
    prepared = ready(structure, state.settings, cache)
    described = np.zeros((len(prepared.z), 0))
    if state.settings.descriptors:
        described = atom_table(prepared.mol)
    data = rows.pack(state.model, np.array([row]))
    by_node, baseline = attribute(state.model, state.evidence.centres, data, described, output)
    written = np.flatnonzero(prepared.source_index >= 0)
    owner = prepared.source_index.copy()
    if (added := owner < 0).any():
        pos = prepared.pos[0]
        carriers = written[prepared.z[written] > 1] if (prepared.z[written] > 1).any() else written
        owner[added] = owner[carriers[distances(pos[added], pos[carriers]).argmin(1)]]
    contributions = np.bincount(owner, by_node, minlength=structure.num_atoms)
    return Explanation(contributions, baseline, baseline + float(contributions.sum()), structure)
