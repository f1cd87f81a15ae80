"""Make a molecule of atoms and bonds from formats that are loose about orders and charges."""

from itertools import combinations

import numpy as np
from rdkit import Chem, rdBase

from dgl_egnn_adapters.convert import from_mol, sanitize
from dgl_egnn_adapters.errors import MoleculeError
from dgl_egnn_adapters.io.orders import Bonds, Skeleton, whole_orders
from dgl_egnn_adapters.structure import Structure

_BOND_TYPES = {1.0: Chem.BondType.SINGLE, 2.0: Chem.BondType.DOUBLE, 3.0: Chem.BondType.TRIPLE}
_NONMETALS = {0, 1, 5, 6, 7, 8, 9, 14, 15, 16, 17, 33, 34, 35, 53}
# By atomic number and valence.
_IONS = {(5, 4): -1, (7, 4): 1, (8, 3): 1, (15, 4): 1, (16, 3): 1}
_ANIONS_IF_NO_HYDROGEN = {(7, 2), (8, 1), (16, 1), (9, 0), (17, 0), (35, 0), (53, 0)}
_MAX_NEIGHBOURS = 12
_FLAT = 354.0  # Degrees. Three angles add up to 328 at a tetrahedral atom, and 360 at a flat one.
_SHORTEST_SINGLE = {6: 1.42, 7: 1.36, 8: 1.30}  # Å, from a saturated carbon, by atomic number.


def assemble(
    z: list[int],
    pos: np.ndarray,
    bonds: Bonds,
    *,
    has_orders: bool,
    charge: int | None,
    formal_charges: dict[int, int] | None = None,
) -> Structure:
    """Use the stated bond orders if they hold up. Else leave ``mol`` None, to be perceived.

    Args:
        z: atomic numbers.
        pos: (N, 3), Å.
        bonds: the bonds that the file lists.
        has_orders: whether their orders mean anything.
        charge: the total charge, for a structure that is left without ``mol``.
        formal_charges: those that the file states, by atom.
    """
    bare = Structure(np.array(z), pos, charge=charge)
    skeleton = Skeleton(z, pos, list(bonds))
    if max(map(len, skeleton.neighbours)) > _MAX_NEIGHBOURS:
        raise MoleculeError(f"an atom has more than {_MAX_NEIGHBOURS} bonds")
    is_flat = len(z) > 3 and not np.ptp(pos, axis=0).all()
    charges = formal_charges or {}
    # A metal's charge and bonds cannot be told from its neighbours.
    has_metal = any(
        z[i] not in _NONMETALS and (i not in charges or skeleton.degree(i)) for i in range(len(z))
    )
    if has_orders and not has_metal:
        mol = _build(skeleton, whole_orders(skeleton, bonds), charges)
        if mol is not None and is_flat:
            return from_mol(mol)
        if mol is not None and not any(_hides_double_bond(skeleton, a) for a in mol.GetAtoms()):
            Chem.AssignStereochemistryFrom3D(mol)
            return from_mol(mol)
    if is_flat and not skeleton.has_all_hydrogens:
        raise MoleculeError("the record is a flat drawing without usable bond orders")
    return bare


def _hides_double_bond(skeleton: Skeleton, atom: Chem.Atom) -> bool:
    """Whether a carbon with only single bonds has the shape of an unsaturated one.

    Some programs write every bond as single. Where hydrogens are left out too, only the
    geometry tells benzene from cyclohexane.
    """
    if atom.GetAtomicNum() != 6 or atom.GetTotalDegree() < 4 or atom.GetDegree() == 4:
        return False
    i = atom.GetIdx()
    others = skeleton.neighbours[i]
    if any(skeleton.length(i, j) < _SHORTEST_SINGLE.get(skeleton.z[j], 0.0) for j in others):
        return True
    arms = [(skeleton.pos[j] - skeleton.pos[i]) / (skeleton.length(i, j) or 1.0) for j in others]
    cosines = np.clip([a @ b for a, b in combinations(arms, 2)], -1, 1)
    return bool(np.degrees(np.arccos(cosines)).sum() > _FLAT)


def _build(skeleton: Skeleton, orders: Bonds | None, stated: dict[int, int]) -> Chem.Mol | None:
    """The molecule, with the charges that its valences imply, or None if it is not sound."""
    if orders is None:
        return None
    z = skeleton.z
    valences = [0] * len(z)
    for pair, order in orders.items():
        for i in pair:
            valences[i] += int(order)
    mol = Chem.RWMol()
    for i, kind in enumerate(zip(z, valences, strict=True)):
        charge = _IONS.get(kind, 0)
        # As in nitro groups, N-oxides, azides and isocyanides.
        on_cation = skeleton.degree(i) == 1 and any(
            (z[j], valences[j]) == (7, 4) and (z[i] == 8 or skeleton.degree(j) == 2)
            for j in skeleton.neighbours[i]
        )
        lacks_hydrogen = skeleton.has_all_hydrogens and kind in _ANIONS_IF_NO_HYDROGEN
        if lacks_hydrogen or (on_cation and kind in ((6, 3), (7, 2), (8, 1))):
            charge = -1
        atom = Chem.Atom(z[i])
        # With every hydrogen given, the valences are the better guide: a file may put the
        # charge of a carboxylate on the other oxygen.
        trusted = not skeleton.has_all_hydrogens or not skeleton.degree(i)
        atom.SetFormalCharge(stated.get(i, charge) if trusted else charge)
        mol.AddAtom(atom)
    for (i, j), order in orders.items():
        mol.AddBond(i, j, _BOND_TYPES[order])
    conformer = Chem.Conformer(len(z))
    conformer.SetPositions(skeleton.pos)
    mol.AddConformer(conformer)
    with rdBase.BlockLogs():
        try:
            sanitize(mol)
        except MoleculeError:
            return None
    if skeleton.has_all_hydrogens and any(atom.GetNumImplicitHs() for atom in mol.GetAtoms()):
        return None
    return mol.GetMol()
