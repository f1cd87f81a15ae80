"""Checking that forces can be trained on, or predicted."""

from dataclasses import replace
from typing import Any

import numpy as np

from dgl_egnn.estimator._rows import Rows
from dgl_egnn.featurize.run import to_structure
from dgl_egnn.featurize.settings import Settings


def check_differentiable(rows: Rows, settings: Settings, model: str) -> None:
    """Forces are a gradient in the given coordinates, so each must be a node, and no feature."""
    if model == "mpnn":
        raise ValueError('model="mpnn" sees no geometry, so it has no forces')
    if settings.geometry or settings.chirality or not settings.hydrogens:
        raise ValueError("forces need hydrogens=True, and no geometry or chirality features")
    for row in rows.valid:
        molecule = rows.molecules[row]
        if molecule.step != "given" or len(molecule.z) != to_structure(molecule.source).num_atoms:
            raise ValueError(
                f"row {row} ({molecule.label}): forces need 3D coordinates for every atom"
            )


def attach(rows: Rows, forces: Any) -> None:
    """Give each valid row its forces: those passed, or with True those that it came with."""
    if forces is not True and len(forces) != len(rows.molecules):
        raise ValueError(f"X has {len(rows.molecules)} rows, but forces has {len(forces)}")
    for row in rows.valid:
        molecule = rows.molecules[row]
        own = molecule.forces if forces is True else np.asarray(forces[row], dtype=np.float32)
        if own is None or own.shape != (len(molecule.z), 3) or not np.isfinite(own).all():
            raise ValueError(
                f"row {row} ({molecule.label}): needs finite forces of shape ({len(molecule.z)}, 3)"
            )
        rows.molecules[row] = replace(molecule, forces=own)
