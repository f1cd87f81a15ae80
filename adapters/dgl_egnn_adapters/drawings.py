"""Tell a flat drawing from the real geometry of a planar molecule.

File headers are no guide: drawings are often marked 3D, and RDKit marks as 2D any unlabelled
record that lies in z = 0, as computed benzene does. So the geometry itself is judged.
"""

import numpy as np
from rdkit import Chem

_FLAT = 1e-3  # Å. Files hold three or four decimals.
_DRAWN_LENGTH = 1.5  # What RDKit gives every bond of a drawing.
_SHORTENING = {1.5: 0.92, 2.0: 0.87, 3.0: 0.79}  # By bond order, against a single bond.
_TABLE = Chem.GetPeriodicTable()


def is_drawing(mol: Chem.Mol, pos: np.ndarray, marked_3d: bool) -> bool:
    """Whether ``pos``, (N, 3), is a layout of the sanitized ``mol`` and not a geometry in Å."""
    if not np.isfinite(pos).all() or np.ptp(pos[:, 2]) > _FLAT:
        return False
    if mol.GetNumBonds() == 0:
        return not marked_3d or len(np.unique(pos, axis=0)) < len(pos)
    # A computed geometry comes with its hydrogens.
    if not marked_3d and any(atom.GetTotalNumHs() for atom in mol.GetAtoms()):
        return True
    return _has_drawn_lengths(mol, pos) or any(_is_flattened(a, pos) for a in mol.GetAtoms())


def _has_drawn_lengths(mol: Chem.Mol, pos: np.ndarray) -> bool:
    rows = []
    for bond in mol.GetBonds():
        a, b = bond.GetBeginAtom().GetAtomicNum(), bond.GetEndAtom().GetAtomicNum()
        if a and b:
            single = _TABLE.GetRcovalent(a) + _TABLE.GetRcovalent(b)
            length = np.linalg.norm(pos[bond.GetBeginAtomIdx()] - pos[bond.GetEndAtomIdx()])
            usual = single * _SHORTENING.get(bond.GetBondTypeAsDouble(), 1.0)
            rows.append((length, single, usual, 6 in (a, b), 1 not in (a, b)))
    if not rows:
        return True
    lengths, singles, usuals, to_carbon, heavy = map(np.array, zip(*rows, strict=True))
    ratio = lengths / usuals
    # Covalent radii predict bonds to carbon well, and others loosely: F2 is 24% longer.
    if (ratio < 0.83).any() or (ratio > np.where(to_carbon, 1.15, 1.27)).any():
        return True
    # Drawing programs give one length to bonds that should differ, or should all be shorter.
    if not heavy.any() or np.ptp(lengths[heavy]) > 0.005:
        return False
    if abs(lengths[heavy].mean() - _DRAWN_LENGTH) < 0.001:
        return True
    # The mean, because resonance does make the two bonds of a carboxylate equal.
    unusual = np.ptp(singles[heavy]) > 0.03 or not 0.92 < ratio[heavy].mean() < 1.06
    return bool(unusual and to_carbon[heavy].any())


def _is_flattened(atom: Chem.Atom, pos: np.ndarray) -> bool:
    """Whether a tetrahedral or bent atom has angles that it takes only on paper."""
    if atom.GetHybridization() != Chem.HybridizationType.SP3 or atom.GetNumRadicalElectrons():
        return False
    z, degree = atom.GetAtomicNum(), atom.GetDegree()
    if z not in (5, 6, 7, 8, 14, 15, 16, 17) or degree < 2:
        return False
    if degree > 2:
        return z != 7 or atom.GetTotalDegree() > 3  # An amine passes through planarity.
    neighbours = atom.GetNeighbors()
    if any(atom.IsInRingSize(size) for size in range(5, 9)) and all(
        other.GetHybridization() == Chem.HybridizationType.SP3 for other in neighbours
    ):
        return True
    arms = pos[[other.GetIdx() for other in neighbours]] - pos[atom.GetIdx()]
    arms /= np.maximum(np.linalg.norm(arms, axis=1, keepdims=True), _FLAT)
    return bool(np.degrees(np.arccos(np.clip(arms[0] @ arms[1], -1, 1))) > 119)
