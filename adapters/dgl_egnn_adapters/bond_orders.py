"""Choose and check bond orders with the help of geometry."""

import math
from itertools import combinations

import numpy as np
from rdkit import Chem

from dgl_egnn_adapters.convert import sanitize
from dgl_egnn_adapters.errors import MoleculeError

COVALENT_RADII = np.array([Chem.GetPeriodicTable().GetRcovalent(z) for z in range(119)])
"""Å, by atomic number."""

_MULTIPLE = Chem.MolFromSmarts("[#6]!-[#6,#7,#8]")
_SP_CARBON = Chem.MolFromSmarts("*~[#6X2]~*")
_TWO_BONDED_NITROGEN = Chem.MolFromSmarts("*~[#7D2]~*")
_TYPES = (Chem.BondType.SINGLE, Chem.BondType.DOUBLE, Chem.BondType.TRIPLE)
_LINEAR = 155.0  # Degrees. Cyclooctyne, the most bent of common alkynes, has 158.
_MAX_STATES = 20_000
# (element, neighbours, hydrogens included) → the fewest and the most π bonds.
_COMPLETE = {
    (6, 2): (2, 2),
    (6, 3): (1, 1),
    (7, 1): (1, 2),
    (7, 2): (0, 1),
    (7, 3): (0, 1),
    (8, 1): (0, 1),
    (15, 4): (0, 1),
    (16, 1): (0, 1),
    (16, 3): (0, 1),
    (16, 4): (2, 2),
}
# (element, valence) → formal charge.
_CHARGES = {
    (5, 4): -1,
    (7, 2): -1,
    (8, 1): -1,
    (16, 1): -1,
    (7, 4): 1,
    (8, 3): 1,
    (15, 4): 1,
    (16, 3): 1,
    **{(halogen, 0): -1 for halogen in (9, 17, 35, 53)},
}


def fits_geometry(mol: Chem.Mol, pos: np.ndarray, *, strict: bool) -> bool:
    """Whether carbon's multiple bonds are short enough, and its sp atoms straight enough.

    Valence alone gives multiple bonds to any atom that lacks hydrogens. Without ``strict`` the
    limits allow for strain and for the hot geometries of molecular dynamics.
    """
    for a, b in mol.GetSubstructMatches(_MULTIPLE):
        bond = mol.GetBondBetweenAtoms(a, b)
        least = 0.06 if strict else 0.03
        if not bond.GetIsAromatic() and _shortening(bond, pos) < least:
            return False
    angles = (_angle(pos, *triple) for triple in mol.GetSubstructMatches(_SP_CARBON))
    return all(angle > (_LINEAR if strict else 125) for angle in angles)


def guess_orders(skeleton: Chem.Mol, pos: np.ndarray) -> Chem.Mol:
    """Give multiple bonds to a singly bonded skeleton, and implicit hydrogens to fill valences.

    Each atom's shape says how many π bonds it must and may have. Among the assignments that
    satisfy all atoms, the one on the shortest bonds wins. Acids and bases come out neutral.
    """
    mol = _assign(skeleton, [_pi_limits(atom, pos) for atom in skeleton.GetAtoms()], pos, 0.0)
    for atom in mol.GetAtoms():
        if atom.GetAtomicNum() == 7 and _valence(atom) == 4:
            _charge_nitrogen(atom)
        elif atom.GetAtomicNum() == 5 and _valence(atom) == 4:
            atom.SetFormalCharge(-1)
    sanitize(mol)
    return mol.GetMol()


def complete_orders(skeleton: Chem.Mol, pos: np.ndarray) -> Chem.Mol | None:
    """Orders for a skeleton that has all its hydrogens, with charges on heteroatoms as needed.

    Returns None where that takes a carbon ion, a radical or a rare valence.
    """
    shapes = [(atom.GetAtomicNum(), atom.GetDegree()) for atom in skeleton.GetAtoms()]
    limits = [_COMPLETE.get(shape, (0, 0)) for shape in shapes]
    for a, centre, b in skeleton.GetSubstructMatches(_TWO_BONDED_NITROGEN):
        if _angle(pos, a, centre, b) > _LINEAR:  # As in an azide.
            limits[centre] = (1, 2)
    try:
        mol = _assign(skeleton, limits, pos, 0.3)
        for atom in mol.GetAtoms():
            charge = _CHARGES.get((atom.GetAtomicNum(), round(_valence(atom))), 0)
            atom.SetFormalCharge(charge)
            atom.SetNoImplicit(True)
        sanitize(mol)
    except MoleculeError:
        return None
    return None if any(atom.GetNumRadicalElectrons() for atom in mol.GetAtoms()) else mol.GetMol()


def _assign(
    skeleton: Chem.Mol, limits: list[tuple[int, int]], pos: np.ndarray, bonus: float
) -> Chem.RWMol:
    """The best orders within each atom's ``limits``; each π bond also earns ``bonus``."""
    mol = Chem.RWMol(skeleton)
    mol.RemoveAllConformers()
    bonds = [
        bond
        for bond in _along_chains(mol)
        if limits[bond.GetBeginAtomIdx()][1] and limits[bond.GetEndAtomIdx()][1]
    ]
    gains = [_gain(bond, pos) + bonus for bond in bonds]
    for bond, extra in zip(bonds, _best_assignment(bonds, limits, gains), strict=True):
        bond.SetBondType(_TYPES[extra])
    return mol


def _shortening(bond: Chem.Bond, pos: np.ndarray) -> float:
    """Å by which a bond is shorter than a single one."""
    a, b = bond.GetBeginAtom(), bond.GetEndAtom()
    single = COVALENT_RADII[a.GetAtomicNum()] + COVALENT_RADII[b.GetAtomicNum()]
    return float(single - math.dist(pos[a.GetIdx()], pos[b.GetIdx()]))


def _angle(pos: np.ndarray, a: int, centre: int, b: int) -> float:
    u, v = pos[a] - pos[centre], pos[b] - pos[centre]
    return math.degrees(math.acos(max(-1.0, min(1.0, u @ v / math.sqrt((u @ u) * (v @ v))))))


def _valence(atom: Chem.Atom) -> float:
    return sum(bond.GetBondTypeAsDouble() for bond in atom.GetBonds())


def _pi_limits(atom: Chem.Atom, pos: np.ndarray) -> tuple[int, int]:
    """The fewest and the most π bonds that an atom of this shape has."""
    z, degree = atom.GetAtomicNum(), atom.GetDegree()
    others = [other.GetIdx() for other in atom.GetNeighbors()]
    angles = sum(_angle(pos, a, atom.GetIdx(), b) for a, b in combinations(others, 2))
    if z in (6, 7) and degree == 2 and angles > _LINEAR:
        return 2, 2
    if z == 6 and degree == 3:
        return (1, 1) if angles > 354 else (0, 1) if angles > 348 else (0, 0)
    if z == 6 and degree in (1, 2):
        # Single bonds at a saturated carbon are short by 0.06 Å at most, aromatic ones by 0.1.
        shortest = max(_shortening(bond, pos) for bond in atom.GetBonds())
        return (int(shortest > 0.09), 3 - degree) if shortest > 0.065 else (0, 0)
    most = {
        (7, 1): 2,
        (7, 2): 1,
        (7, 3): int(angles > 350),
        (8, 1): 1,
        (15, 4): 1,
        (16, 1): 1,
        (16, 3): 1,
        (16, 4): 2,
    }.get((z, degree), 0)
    return (most if z > 8 and degree == 4 else 0), most


def _along_chains(mol: Chem.Mol) -> list[Chem.Bond]:
    """Bonds in breadth-first order, so that few atoms are half visited at any time."""
    rank: dict[int, int] = {}
    for root in range(mol.GetNumAtoms()):
        queue = [root]
        for index in queue:
            if index not in rank:
                rank[index] = len(rank)
                queue += [other.GetIdx() for other in mol.GetAtomWithIdx(index).GetNeighbors()]
    return sorted(
        mol.GetBonds(), key=lambda b: sorted((rank[b.GetBeginAtomIdx()], rank[b.GetEndAtomIdx()]))
    )


def _gain(bond: Chem.Bond, pos: np.ndarray) -> float:
    """What a π bond here is worth: its shortening, less a price for making a cation."""
    gain = _shortening(bond, pos) - 0.06
    for atom in (bond.GetBeginAtom(), bond.GetEndAtom()):
        if atom.GetAtomicNum() == 7 and atom.GetDegree() == 3:
            oxides = [
                b
                for b in atom.GetBonds()
                if (end := b.GetOtherAtom(atom)).GetAtomicNum() == 8 and end.GetDegree() == 1
            ]
            gain -= 0 if any(_shortening(b, pos) > 0.03 for b in oxides) else 1
    return gain


def _best_assignment(
    bonds: list[Chem.Bond], limits: list[tuple[int, int]], gains: list[float]
) -> tuple[int, ...]:
    """π bonds for each bond, by dynamic programming over the counts of unfinished atoms."""
    ends = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in bonds]
    last = {atom: step for step, pair in enumerate(ends) for atom in pair}
    states: dict[frozenset[tuple[int, int]], tuple[float, tuple[int, ...]]] = {}
    if all(least == 0 or atom in last for atom, (least, _) in enumerate(limits)):
        states[frozenset()] = (0.0, ())
    for step, (gain, pair) in enumerate(zip(gains, ends, strict=True)):
        before, states = states, {}
        for state, (score, chosen) in before.items():
            # The second π bond must pay for a further shortening.
            for extra, worth in enumerate((0.0, gain, 2 * gain - 0.15)):
                counts = dict(state)
                counts.update({atom: counts.get(atom, 0) + extra for atom in pair})
                if any(
                    counts[a] > limits[a][1] or (last[a] == step and counts[a] < limits[a][0])
                    for a in pair
                ):
                    continue
                key = frozenset((a, n) for a, n in counts.items() if n and last[a] > step)
                if key not in states or score + worth > states[key][0]:
                    states[key] = (score + worth, (*chosen, extra))
        if len(states) > _MAX_STATES:
            raise MoleculeError("hydrogens are missing, and the π system is too large to solve")
    if not states:
        raise MoleculeError("hydrogens are missing, and no bond orders fit the geometry")
    return states[frozenset()][1]


def _charge_nitrogen(atom: Chem.Atom) -> None:
    """Make a cation, balanced in a nitro group, N-oxide or azide by the end atom."""
    atom.SetFormalCharge(1)
    for end in atom.GetNeighbors():
        if end.GetDegree() == 1 and (end.GetAtomicNum(), _valence(end)) in ((8, 1), (7, 2), (6, 3)):
            end.SetFormalCharge(-1)
            return
