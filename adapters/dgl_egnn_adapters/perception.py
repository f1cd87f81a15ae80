"""Find bonds, bond orders and charges from coordinates."""

from collections.abc import Iterator

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdDetermineBonds

from dgl_egnn_adapters.bond_orders import (
    COVALENT_RADII,
    complete_orders,
    fits_geometry,
    guess_orders,
)
from dgl_egnn_adapters.errors import MoleculeError
from dgl_egnn_adapters.geometry import MIN_DISTANCE, distances, with_positions
from dgl_egnn_adapters.structure import Structure

MAX_PERCEIVED_ATOMS = 1_000
"""Atoms in a structure whose bonds must be perceived."""

_MAX_ITERATIONS = 500  # RDKit's search over valences grows exponentially when it must fail.
_MAX_DEGREE = {1: 1, 5: 4, 6: 4, 7: 4, 8: 3, 9: 1, 14: 6, 15: 6, 16: 6, 17: 4, 32: 4, 35: 1, 53: 5}
# Charged carbon, bar isocyanides and CO, nearly always means that hydrogens are missing.
_CHARGED_CARBON = Chem.MolFromSmarts("[#6;!+0;!$([C-]#[#7,#8])]")
_CHARGED = Chem.MolFromSmarts("[!+0;!$([+]~[-]);!$([-]~[+])]")
_FORMAL_CHARGE = Chem.MolFromSmarts("[!+0]")
_LIKE_CHARGES = Chem.MolFromSmarts("[$([+]~[+]),$([-]~[-])]")
_CARBON_HYDROGEN = Chem.MolFromSmarts("[#6]-[#1]")

PERCEIVED = "bonds were perceived from the coordinates"
CHARGES = "formal charges were inferred from the coordinates"
GUESSED = (
    "bond orders and hydrogen counts were guessed from heavy-atom geometry, "
    "so the tautomer or protonation state may be wrong"
)


def perceive(structure: Structure) -> tuple[Chem.Mol, tuple[str, ...]]:
    """Perceive the bonds of an isolated, closed-shell molecule without metals.

    Where its hydrogens are there, orders follow from valence. Where those on carbon are absent,
    as in a crystal structure, orders are guessed from lengths and angles.

    Returns:
        A sanitized molecule of the same atoms in the same order, and warnings about it.

    Raises:
        MoleculeError: with the cause.
    """
    try:
        with rdBase.BlockLogs():
            return _perceive(structure)
    except MoleculeError as error:
        raise MoleculeError(
            f"bonds cannot be perceived: {error}; supply them, as in a SMILES or SDF"
        ) from None


def _perceive(structure: Structure) -> tuple[Chem.Mol, tuple[str, ...]]:
    pos = _checked_positions(structure)
    skeleton = with_positions(_connect(structure.z, pos), pos)
    bare = 6 in structure.z and not skeleton.HasSubstructMatch(_CARBON_HYDROGEN)
    # Without hydrogens, any molecule could pass for an ion of unstated charge.
    charge = 0 if bare and structure.charge is None else structure.charge
    for mol in _candidates(skeleton, pos, charge):
        if mol is None or not fits_geometry(mol, pos, strict=bare):
            continue
        # A carbon ion is believed only where the stated charge calls for it.
        if len(mol.GetSubstructMatches(_CHARGED_CARBON)) <= abs(structure.charge or 0):
            return mol, (PERCEIVED, CHARGES) if mol.HasSubstructMatch(_CHARGED) else (PERCEIVED,)
    if bare:
        return guess_orders(skeleton, pos), (GUESSED,)
    raise MoleculeError(
        f"no closed-shell molecule with charge {structure.charge or 0} fits the geometry "
        "(it may be a radical or an ion, or lack some hydrogens)"
    )


def _checked_positions(structure: Structure) -> np.ndarray:
    if structure.pos is None or not np.isfinite(structure.pos).all():
        raise MoleculeError("the structure has no finite coordinates")
    if structure.periodic:
        raise MoleculeError("the structure is periodic")
    if structure.num_atoms > MAX_PERCEIVED_ATOMS:
        raise MoleculeError(
            f"{structure.num_atoms:,} atoms exceed the limit of {MAX_PERCEIVED_ATOMS:,}"
        )
    if others := set(structure.z.tolist()) - set(_MAX_DEGREE):
        z = min(others)
        name = Chem.GetPeriodicTable().GetElementSymbol(z) if 0 <= z <= 118 else z
        raise MoleculeError(f"there are no valence rules for the element {name}")
    return structure.pos


def _connect(z: np.ndarray, pos: np.ndarray) -> Chem.Mol:
    """Single bonds between close atoms.

    RDKit's own rule also joins the opposite corners of folded four-membered rings, which
    loses one QM9 molecule in twenty.
    """
    length = distances(pos, pos)
    np.fill_diagonal(length, np.inf)
    if length.min() < MIN_DISTANCE:
        a, b = divmod(int(length.argmin()), len(z))
        raise MoleculeError(f"atoms {a} and {b} are only {length.min():.2f} Å apart")
    stretch = length / (COVALENT_RADII[z][:, None] + COVALENT_RADII[z])
    near = stretch < 1.3
    first, second = np.nonzero(np.triu(near))
    order = np.argsort(stretch[first, second], kind="stable")
    room = [_MAX_DEGREE[element] for element in z.tolist()]
    mol = Chem.RWMol()
    for element in z.tolist():
        mol.AddAtom(Chem.Atom(element))
    bonds = []
    for a, b in zip(first[order].tolist(), second[order].tolist(), strict=True):
        if stretch[a, b] > 1.15 and (near[a] & near[b]).any():
            continue
        if room[a] and room[b]:
            room[a] -= 1
            room[b] -= 1
            bonds.append((a, b))
    for a, b in sorted(bonds):  # Not by length, so that rounding cannot reorder them.
        mol.AddBond(a, b, Chem.BondType.SINGLE)
    return mol


def _candidates(
    skeleton: Chem.Mol, pos: np.ndarray, charge: int | None
) -> Iterator[Chem.Mol | None]:
    """Closed-shell molecules of exactly these atoms, the likeliest first."""
    if not charge:
        mol = _by_valence(skeleton, 0, allow_charges=False)
        if mol is not None and not mol.HasSubstructMatch(_FORMAL_CHARGE):
            yield mol
    # RDKit's search with charges goes wrong on groups as common as nitro beside sulfur.
    ours = complete_orders(skeleton, pos)
    if ours is not None and Chem.GetFormalCharge(ours) == (charge or 0):
        yield ours
    yield _by_valence(skeleton, charge or 0, allow_charges=True)
    if charge is None:
        yield ours


def _by_valence(skeleton: Chem.Mol, charge: int, *, allow_charges: bool) -> Chem.Mol | None:
    mol = Chem.Mol(skeleton)
    try:
        rdDetermineBonds.DetermineBondOrders(
            mol, charge, allow_charges, embedChiral=False, maxIterations=_MAX_ITERATIONS
        )
        atoms = [mol.GetAtomWithIdx(index) for index in range(mol.GetNumAtoms())]
        for atom in atoms:
            atom.SetNoImplicit(True)
        Chem.SanitizeMol(mol)
    except (ValueError, RuntimeError, IndexError):
        return None
    if mol.HasSubstructMatch(_LIKE_CHARGES):
        return None
    if Chem.GetFormalCharge(mol) != charge or any(a.GetNumRadicalElectrons() for a in atoms):
        return None
    mol.RemoveAllConformers()
    return mol
