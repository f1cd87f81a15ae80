"""Take hydrogens off a molecule, and put missing ones on."""

import math

import numpy as np
from rdkit import Chem

from dgl_egnn_adapters.convert import atomic_numbers
from dgl_egnn_adapters.geometry import (
    MIN_DISTANCE,
    distances,
    nearest_distances,
    sphere_points,
    with_positions,
)

_TABLE = Chem.GetPeriodicTable()
_SP2, _SP3 = Chem.HybridizationType.SP2, Chem.HybridizationType.SP3
_END_GROUP = Chem.MolFromSmarts("[D1;!h0]~[!D1]")
# (hybridization, hydrogens) → their angle to the bond, and torsions from the reference atom.
_END_SHAPES = {
    (_SP3, 3): (109.5, (180, 60, -60)),
    (_SP3, 2): (109.5, (60, -60)),
    (_SP3, 1): (108.0, (180,)),
    (_SP2, 2): (120.0, (180, 0)),
    (_SP2, 1): (110.0, (180,)),
}


def remove_hydrogens(mol: Chem.Mol, *, keep_special: bool) -> tuple[Chem.Mol, np.ndarray]:
    """Turn hydrogen atoms into counts on their heavy atoms.

    Those with no single heavy atom to count on (H2, H+, bridges) always stay. With
    ``keep_special``, so do isotopes and those that alone define stereochemistry.

    Returns:
        A new molecule, and the index in ``mol`` of each of its atoms.
    """
    mol = Chem.Mol(mol)
    if mol.GetNumHeavyAtoms() == mol.GetNumAtoms():
        return mol, np.arange(mol.GetNumAtoms())
    for index in range(mol.GetNumAtoms()):
        mol.GetAtomWithIdx(index).SetIntProp("_index", index)
    params = Chem.RemoveHsParameters()
    params.showWarnings = False
    params.removeWithQuery = params.removeDummyNeighbors = True
    params.removeIsotopes = params.removeDefiningBondStereo = not keep_special
    params.removeHydrides = params.removeNontetrahedralNeighbors = not keep_special
    mol = Chem.RemoveHs(mol, params)
    kept = [mol.GetAtomWithIdx(index).GetIntProp("_index") for index in range(mol.GetNumAtoms())]
    return mol, np.array(kept, dtype=np.int64)


def place_hydrogens(mol: Chem.Mol, pos: np.ndarray) -> tuple[Chem.Mol, np.ndarray]:
    """Append the missing hydrogens, at ideal geometry, to a molecule at ``pos``, (N, 3).

    No given atom moves, and the new ones rotate with the molecule.

    Returns:
        The full molecule, with no conformer, and its coordinates.
    """
    if mol.GetNumAtoms(onlyExplicit=False) == len(pos):
        return mol, pos
    # RDKit takes undetermined directions from the axes, so give it axes fixed to the molecule.
    centre = pos.mean(axis=0)
    axes = _own_axes(pos - centre)
    full = Chem.AddHs(with_positions(mol, (pos - centre) @ axes.T), addCoords=True)
    local = full.GetConformer().GetPositions()
    full.RemoveAllConformers()
    for end, anchor in mol.GetSubstructMatches(_END_GROUP, uniquify=False, maxMatches=len(pos)):
        _stagger(full, local, end, anchor, len(pos))
    _separate(full, local, len(pos))
    return full, np.concatenate([pos, local[len(pos) :] @ axes + centre])


def _own_axes(centred: np.ndarray) -> np.ndarray:
    """A rotation whose rows point to the farthest atom, then to the farthest from that line."""
    axes = []
    rest, spare = centred, np.eye(3)
    for _ in range(2):
        # Rounded, so that noise does not choose between symmetric atoms.
        source = rest if np.abs(rest).max() > 1e-4 else spare
        axis = source[np.argmax(np.round((source**2).sum(axis=1), 7))]
        axis = axis / math.hypot(*axis)
        rest, spare = (x - np.outer(x @ axis, axis) for x in (rest, spare))
        axes.append(axis)
    return np.array([*axes, _cross(*axes)])


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`np.cross` for one pair, at a tenth of its cost."""
    (ax, ay, az), (bx, by, bz) = a.tolist(), b.tolist()
    return np.array([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])


def _stagger(full: Chem.Mol, pos: np.ndarray, end: int, anchor: int, given: int) -> None:
    """Set the torsion of a CH3, NH2 or OH group, which RDKit leaves to chance."""
    atom = full.GetAtomWithIdx(end)
    hydrogens = [h.GetIdx() for h in atom.GetNeighbors() if h.GetIdx() >= given]
    shape = _END_SHAPES.get((atom.GetHybridization(), len(hydrogens)))
    # Opposite carbon for choice, which gives an acid its usual syn hydrogen.
    *_, reference = max(
        (a.GetAtomicNum() == 6, a.GetAtomicNum(), round(math.hypot(*pos[i]), 6), i)
        for a in full.GetAtomWithIdx(anchor).GetNeighbors()
        if (i := a.GetIdx()) != end and i < given
    )
    axis = pos[end] - pos[anchor]
    axis /= max(math.hypot(*axis), 1e-9)
    normal = _cross(axis, pos[reference] - pos[anchor])
    if shape is None or math.hypot(*normal) < 0.1:  # In line, as in CH3-C≡N: no torsion to set.
        return
    normal /= math.hypot(*normal)
    side = _cross(normal, axis)
    angle, length = math.radians(shape[0]), _bond_length(atom)
    for index, torsion in zip(hydrogens, map(math.radians, shape[1]), strict=True):
        across = math.cos(torsion) * side + math.sin(torsion) * normal
        pos[index] = pos[end] + length * (math.sin(angle) * across - math.cos(angle) * axis)


def _separate(full: Chem.Mol, pos: np.ndarray, given: int) -> None:
    """Move to the emptiest side any hydrogen that clashes or that RDKit could not place."""
    pos[given:] = np.nan_to_num(pos[given:], posinf=0.0, neginf=0.0)
    # RDKit has no rule past four neighbours, and leaves such hydrogens at the origin.
    bad = (nearest_distances(pos, given) < 1.5 * MIN_DISTANCE) | ~pos[given:].any(axis=1)
    for index in (given + np.flatnonzero(bad)).tolist():
        parent = full.GetAtomWithIdx(index).GetNeighbors()[0]
        places = pos[parent.GetIdx()] + _bond_length(parent) * sphere_points(96)
        others = np.delete(pos, [index, parent.GetIdx()], axis=0)
        pos[index] = places[np.argmax(distances(places, others).min(axis=1, initial=9.0))]


def _bond_length(parent: Chem.Atom) -> float:
    return float(_TABLE.GetRb0(parent.GetAtomicNum()) + _TABLE.GetRb0(1))


def spell_out_dihydrogen(mol: Chem.Mol) -> Chem.Mol:
    """Append the second atom of any ``[HH]``, so that it equals ``[H][H]``."""
    hydrogens = np.flatnonzero(atomic_numbers(mol) == 1).tolist()
    return Chem.AddHs(mol, onlyOnAtoms=hydrogens) if hydrogens else mol
