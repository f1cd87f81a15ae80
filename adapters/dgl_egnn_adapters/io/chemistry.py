"""Make a molecule of atoms and bonds from formats that are loose about orders and charges."""

import numpy as np
from rdkit import Chem, rdBase

from dgl_egnn_adapters.convert import from_mol
from dgl_egnn_adapters.errors import MoleculeError
from dgl_egnn_adapters.io.orders import Bonds, Pair, Skeleton, from_geometry, from_stated
from dgl_egnn_adapters.structure import Structure

_BOND_TYPES = {1.0: Chem.BondType.SINGLE, 2.0: Chem.BondType.DOUBLE, 3.0: Chem.BondType.TRIPLE}
_NONMETALS = {0, 1, 5, 6, 7, 8, 9, 14, 15, 16, 17, 33, 34, 35, 53}
# By atomic number and valence.
_IONS = {(5, 4): -1, (7, 4): 1, (8, 3): 1, (15, 4): 1, (16, 3): 1}
_ANIONS_IF_NO_HYDROGEN = {(7, 2), (8, 1), (16, 1), (9, 0), (17, 0), (35, 0), (53, 0)}
_BOND_SLACK = 0.4  # Å beyond the sum of the covalent radii.
_MAX_NEIGHBOURS = 12
_MAX_COORDINATE = 1e6  # Å. It keeps squared distances far from overflow.


def assemble(
    z: list[int],
    pos: np.ndarray,
    bonds: Bonds,
    *,
    has_orders: bool,
    charge: int | None,
    formal_charges: dict[int, int] | None = None,
    bonds_are_partial: bool = False,
) -> Structure:
    """Use the stated bond orders if they hold up, else the geometry, else leave ``mol`` None.

    Args:
        z: atomic numbers.
        pos: (N, 3), Å.
        bonds: the bonds that the file lists.
        has_orders: whether their orders mean anything.
        charge: the total charge, for a structure that is left without ``mol``.
        formal_charges: those that the file states, by atom.
        bonds_are_partial: whether more bonds must be sought among close atoms.
    """
    bare = Structure(np.array(z), pos, charge=charge)
    if np.abs(pos).max() > _MAX_COORDINATE:
        raise MoleculeError(f"a coordinate exceeds the limit of {_MAX_COORDINATE:,.0f} Å")
    if bonds_are_partial or not bonds:
        bonds = dict.fromkeys(_close_pairs(z, pos), 1.0) | bonds
    skeleton = Skeleton(z, pos, list(bonds))
    if max(map(len, skeleton.neighbours)) > _MAX_NEIGHBOURS:
        raise MoleculeError(f"an atom has more than {_MAX_NEIGHBOURS} bonds")
    is_flat = len(z) > 3 and not np.ptp(pos, axis=0).all()
    charges = formal_charges or {}
    # A metal's charge and bonds cannot be told from its neighbours.
    if all(z[i] in _NONMETALS or (i in charges and not skeleton.degree(i)) for i in range(len(z))):
        mol = _build(skeleton, from_stated(skeleton, bonds), charges) if has_orders else None
        if mol is None or (not is_flat and _hides_double_bonds(skeleton, mol)):
            mol = _build(skeleton, from_geometry(skeleton), charges)
        if mol is not None:
            if not is_flat:
                Chem.AssignStereochemistryFrom3D(mol)
            return from_mol(mol)
    if is_flat and not skeleton.has_all_hydrogens:
        raise MoleculeError("the record is a flat drawing without usable bond orders")
    return bare


def _close_pairs(z: list[int], pos: np.ndarray) -> list[Pair]:
    radii = np.array([Chem.GetPeriodicTable().GetRcovalent(element) for element in z])
    is_nonmetal = np.isin(z, list(_NONMETALS))
    pairs = []
    for i in np.flatnonzero(is_nonmetal).tolist():
        distances = np.linalg.norm(pos[:i] - pos[i], axis=1)
        close = np.flatnonzero(is_nonmetal[:i] & (distances < radii[:i] + radii[i] + _BOND_SLACK))
        if len(close) > _MAX_NEIGHBOURS:
            raise MoleculeError(f"atom {i + 1} overlaps with others")
        pairs += [(j, i) for j in close.tolist()]
    return pairs


def _hides_double_bonds(skeleton: Skeleton, mol: Chem.Mol) -> bool:
    """Whether a carbon that has only single bonds is flat, as when every bond is written as 1."""
    return any(
        atom.GetAtomicNum() == 6
        and atom.GetTotalDegree() == 4
        and skeleton.is_unsaturated(atom.GetIdx())
        for atom in mol.GetAtoms()
    )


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
            Chem.SanitizeMol(mol)
        except (ValueError, RuntimeError):
            return None
    if skeleton.has_all_hydrogens and any(atom.GetNumImplicitHs() for atom in mol.GetAtoms()):
        return None
    return mol.GetMol()
