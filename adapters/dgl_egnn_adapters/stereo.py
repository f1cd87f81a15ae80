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
_POLYHEDRA = {5: Chem.ChiralType.CHI_TRIGONALBIPYRAMIDAL, 6: Chem.ChiralType.CHI_OCTAHEDRAL}
_TRIPLES = np.array([(0, 1, 2), (0, 3, 1), (0, 2, 3), (1, 3, 2)])
_CROWDED = Chem.MolFromSmarts("[D5,D6;!R]")
_DOUBLE_BOND = Chem.MolFromSmarts("[!D1]=[!D1]")
_BRANCH = Chem.MolFromSmarts("[!D1;!D2;!a]")


def count_violations(mol: Chem.Mol, pos: np.ndarray) -> int:
    """How many specified centres and double bonds of ``mol`` are the wrong way in ``pos``."""
    placed = with_positions(mol, pos)
    wrong = 0
    for (index,) in mol.GetSubstructMatches(_BRANCH):
        atom = mol.GetAtomWithIdx(index)
        if atom.GetChiralTag() in _TETRAHEDRAL:
            wrong += not _is_right(atom, pos)
    for pair in mol.GetSubstructMatches(_DOUBLE_BOND):
        bond = mol.GetBondBetweenAtoms(*pair)
        if bond.GetStereo() in _IS_CIS:
            first, last = bond.GetStereoAtoms()
            path = (first, bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), last)
            torsion = rdMolTransforms.GetDihedralDeg(placed.GetConformer(), *path)
            wrong += (abs(torsion) < 90) != _IS_CIS[bond.GetStereo()]
    return int(wrong)


def _is_right(atom: Chem.Atom, pos: np.ndarray) -> bool:
    index = atom.GetIdx()
    arms = pos[[bond.GetOtherAtomIdx(index) for bond in atom.GetBonds()]] - pos[index]
    # A tag gives the sense of the first three bonds. The other triples catch a centre that
    # obeys it only by turning inside out, as none really does outside three-membered rings.
    triples = _TRIPLES if len(arms) == 4 and not atom.IsInRingSize(3) else _TRIPLES[:1]
    clockwise = np.linalg.det(arms[triples]) < 0
    return bool((clockwise == (atom.GetChiralTag() == _TETRAHEDRAL[0])).all())


def with_polyhedra(mol: Chem.Mol) -> Chem.Mol:
    """A copy whose unlabelled atoms with five or six neighbours get their usual polyhedron.

    RDKit otherwise asks for tetrahedral angles between all of them.
    """
    mol = Chem.Mol(mol)
    for (index,) in mol.GetSubstructMatches(_CROWDED):
        atom = mol.GetAtomWithIdx(index)
        if atom.GetChiralTag() == Chem.ChiralType.CHI_UNSPECIFIED:
            atom.SetChiralTag(_POLYHEDRA[atom.GetDegree()])
            atom.SetUnsignedProp("_chiralPermutation", 1)
    return mol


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
