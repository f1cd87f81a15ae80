"""Find bonds, bond orders and charges from coordinates."""

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdDetermineBonds

from dgl_egnn_adapters.errors import MoleculeError
from dgl_egnn_adapters.geometry import with_positions
from dgl_egnn_adapters.structure import Structure

_MAX_ITERATIONS = 2_000


def perceive(structure: Structure) -> tuple[Chem.Mol, tuple[str, ...]]:
    """A sanitized molecule with the structure's atoms in order, and warnings about it."""
    if structure.pos is None:
        raise MoleculeError("the structure has neither bonds nor coordinates")
    if structure.periodic:
        raise MoleculeError("bonds cannot be perceived in a periodic structure")
    mol = Chem.RWMol()
    for z in structure.z.tolist():
        mol.AddAtom(Chem.Atom(z))
    mol = with_positions(mol, structure.pos)
    try:
        with rdBase.BlockLogs():
            rdDetermineBonds.DetermineBonds(
                mol, charge=structure.charge or 0, maxIterations=_MAX_ITERATIONS
            )
    except (ValueError, RuntimeError, IndexError) as error:
        raise MoleculeError(f"bonds cannot be perceived: {error}") from None
    if not np.any(structure.z == 1) and np.any(structure.z == 6):
        raise MoleculeError("bonds cannot be perceived without hydrogens")
    mol.RemoveAllConformers()
    return mol, ("bonds were perceived from the coordinates",)
