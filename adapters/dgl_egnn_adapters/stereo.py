"""Compare stereochemistry with coordinates, and give up as little of it as possible."""

from collections.abc import Iterator

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdMolDescriptors, rdMolTransforms

from dgl_egnn_adapters.geometry import with_positions

_TETRAHEDRAL = (Chem.ChiralType.CHI_TETRAHEDRAL_CW, Chem.ChiralType.CHI_TETRAHEDRAL_CCW)
_IS_CIS = {
    Chem.BondStereo.STEREOZ: True,
    Chem.BondStereo.STEREOCIS: True,
    Chem.BondStereo.STEREOE: False,
    Chem.BondStereo.STEREOTRANS: False,
}
_DOUBLE_BOND = Chem.MolFromSmarts("[!D1]=[!D1]")
_BRANCH = Chem.MolFromSmarts("[!D1;!D2;!a]")


def count_violations(mol: Chem.Mol, pos: np.ndarray) -> int:
    """How many specified centres and double bonds of ``mol`` are the wrong way in ``pos``."""
    placed = with_positions(mol, pos)
    wrong = 0
    for (index,) in mol.GetSubstructMatches(_BRANCH):
        atom = mol.GetAtomWithIdx(index)
        if atom.GetChiralTag() in _TETRAHEDRAL:
            # A tag gives the sense of the first three bonds, in the atom's own bond order.
            arms = pos[[bond.GetOtherAtomIdx(index) for bond in atom.GetBonds()][:3]] - pos[index]
            wrong += (np.linalg.det(arms) < 0) != (atom.GetChiralTag() == _TETRAHEDRAL[0])
    for pair in mol.GetSubstructMatches(_DOUBLE_BOND):
        bond = mol.GetBondBetweenAtoms(*pair)
        if bond.GetStereo() in _IS_CIS:
            first, last = bond.GetStereoAtoms()
            path = (first, bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), last)
            torsion = rdMolTransforms.GetDihedralDeg(placed.GetConformer(), *path)
            wrong += (abs(torsion) < 90) != _IS_CIS[bond.GetStereo()]
    return int(wrong)


def loosened(mol: Chem.Mol) -> Iterator[Chem.Mol]:
    """Copies with ever less stereochemistry: none at bridgeheads, none in rings, none at all.

    Bridgeheads go first because nearly all impossible stereochemistry is theirs.
    """
    bridgeheads: list[int] = []
    rdMolDescriptors.CalcNumBridgeheadAtoms(mol, bridgeheads)
    in_rings = [atom.GetIdx() for atom in mol.GetAtoms() if atom.IsInRing()]
    for atoms in (set(bridgeheads), set(in_rings), set(range(mol.GetNumAtoms()))):
        mol = Chem.Mol(mol)
        changed = False
        for atom in map(mol.GetAtomWithIdx, atoms):
            changed |= atom.GetChiralTag() != Chem.ChiralType.CHI_UNSPECIFIED
            atom.SetChiralTag(Chem.ChiralType.CHI_UNSPECIFIED)
        for bond in mol.GetBonds():
            if {bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()} <= atoms:
                changed |= bond.GetStereo() != Chem.BondStereo.STEREONONE
                bond.SetStereo(Chem.BondStereo.STEREONONE)
        if changed:
            yield mol
