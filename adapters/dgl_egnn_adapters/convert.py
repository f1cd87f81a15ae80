"""Turn what users hold (SMILES, RDKit molecules, ASE atoms) into a `Structure`."""

import re
from typing import Any

import numpy as np
from rdkit import Chem, rdBase

from dgl_egnn_adapters.drawings import is_drawing
from dgl_egnn_adapters.errors import MoleculeError
from dgl_egnn_adapters.limits import MAX_ATOMS
from dgl_egnn_adapters.structure import Structure

MAX_SMILES_LENGTH = 10 * MAX_ATOMS
"""Characters in one SMILES."""

_EXTENSION = re.compile(r"\S+[ \t]+\|([^|]*)\|")
# Polymers, repeat units, variable attachment points and R groups stand for many molecules.
_GENERIC = re.compile(r"(?:^|[,$)])(Sg|LN|m|RG|LOG):")


def as_structure(obj: object) -> Structure:
    """Convert a SMILES, an RDKit ``Mol`` or ASE ``Atoms``. A `Structure` is returned as it is."""
    if isinstance(obj, Structure):
        return obj
    if isinstance(obj, str):
        return from_smiles(obj)
    if isinstance(obj, Chem.Mol):
        return from_mol(obj)
    if hasattr(obj, "get_atomic_numbers") and hasattr(obj, "get_positions"):
        return _from_ase(obj)
    if obj is None:
        raise MoleculeError("the molecule is missing (None), as RDKit returns when parsing fails")
    if (isinstance(obj, float | np.floating) and np.isnan(obj)) or type(obj).__name__ == "NAType":
        raise MoleculeError("the molecule is missing (NaN), as from an empty cell")
    raise MoleculeError(
        f"expected a SMILES, an RDKit Mol, a Structure or ASE Atoms, not {type(obj).__name__}"
    )


def from_smiles(text: str) -> Structure:
    """Parse a SMILES or CXSMILES, keeping its atoms in the order written.

    Raises:
        MoleculeError: with the cause, also for text that RDKit would read in part.
    """
    text = str(text).strip()
    _check_text(text)
    params = Chem.SmilesParserParams()
    params.sanitize = params.removeHs = params.parseName = False
    with rdBase.BlockLogs():
        mol = Chem.MolFromSmiles(text, params)
        if mol is None:
            raise MoleculeError(f"unparsable SMILES: {_syntax_error(text, params)}")
    structure = from_mol(mol)
    if not structure.z.all():
        raise MoleculeError("the SMILES has a dummy atom (*), which is not an element")
    return structure


def from_mol(mol: Chem.Mol) -> Structure:
    """Copy an RDKit molecule, with its first conformer unless that is a flat drawing."""
    if mol.GetNumAtoms() > MAX_ATOMS:
        raise MoleculeError(
            f"{mol.GetNumAtoms():,} atoms exceed the limit of {MAX_ATOMS:,} a molecule"
        )
    mol = Chem.Mol(mol)
    pos = None
    with rdBase.BlockLogs():
        sanitize(mol)
        if mol.GetNumConformers() and mol.GetNumAtoms():
            conformer = mol.GetConformer()
            pos = conformer.GetPositions()
            if is_drawing(mol, pos, conformer.Is3D()):
                pos = None
                conformer.Set3D(False)
                Chem.AssignChiralTypesFromBondDirs(mol, replaceExistingTags=False)
        if not mol.HasProp("_StereochemDone"):
            Chem.AssignStereochemistry(mol, cleanIt=True)
    mol.RemoveAllConformers()
    return Structure(z=atomic_numbers(mol), pos=pos, mol=mol, name=_title(mol))


def atomic_numbers(mol: Chem.Mol) -> np.ndarray:
    """(N,) atomic numbers, 0 for a dummy atom."""
    atoms = map(mol.GetAtomWithIdx, range(mol.GetNumAtoms()))
    return np.array([atom.GetAtomicNum() for atom in atoms], dtype=np.int64)


def sanitize(mol: Chem.Mol) -> None:
    """Sanitize in place, or raise `MoleculeError` with RDKit's cause."""
    try:
        Chem.SanitizeMol(mol)
    except Chem.KekulizeException as error:
        atoms = ", ".join(map(str, error.cause.GetAtomIndices()))
        raise MoleculeError(
            f"cannot kekulize the aromatic atoms {atoms}; is an [nH] or a charge missing?"
        ) from None
    except (ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise MoleculeError(cause[:1].lower() + cause[1:]) from None


def _check_text(text: str) -> None:
    if not text:
        raise MoleculeError("the SMILES is empty")
    if len(text) > MAX_SMILES_LENGTH:
        raise MoleculeError(
            f"{len(text):,} characters exceed the limit of {MAX_SMILES_LENGTH:,} a SMILES"
        )
    if odd := re.search(r"[^\s!-~]|[^\x00-\x7f]", text):
        kind = "control" if odd[0].isascii() else "non-ASCII"
        raise MoleculeError(
            f"the SMILES has the {kind} character {odd[0]!r} at position {odd.start() + 1}"
        )
    if extension := _EXTENSION.fullmatch(text):
        if field := _GENERIC.search(extension[1]):
            raise MoleculeError(
                f"the CXSMILES field {field[1]!r} describes a polymer or a family of molecules"
            )
    elif space := re.search(r"\s", text):
        raise MoleculeError(
            f"the SMILES has whitespace at position {space.start() + 1}; "
            "what follows it would be ignored"
        )


def _syntax_error(text: str, params: Chem.SmilesParserParams) -> str:
    """Parse again, this time listening to RDKit's log, the only place that has the cause."""
    if not hasattr(rdBase, "CaptureErrorLog"):  # Older RDKit.
        return "syntax error, such as an unclosed ring or branch"
    with rdBase.CaptureErrorLog() as log:
        Chem.MolFromSmiles(text, params)
    found = re.search(
        r"SMILES Parse Error: (.+?)(?: while parsing| for input|$)", log.messages, re.M
    )
    if found is None:
        return "malformed CXSMILES extension" if "|" in text else "syntax error"
    place = re.search(r"around position (\d+)", log.messages)
    return found[1] + (f" near position {place[1]}" if place else "")


def _title(mol: Chem.Mol) -> str:
    try:
        return mol.GetProp("_Name").strip() if mol.HasProp("_Name") else ""
    except UnicodeDecodeError:  # A title in an old encoding is no reason to lose the molecule.
        return ""


def _from_ase(atoms: Any) -> Structure:
    cell = np.array(atoms.get_cell(), dtype=np.float64)
    arrays = {
        key: np.array(value)
        for key, value in atoms.arrays.items()
        if key not in ("numbers", "positions")
    }
    charge = atoms.info.get("charge")
    if charge is None and "initial_charges" in arrays:
        charge = arrays["initial_charges"].sum()
    known = isinstance(charge, int | float | np.integer | np.floating) and np.isfinite(charge)
    return Structure(
        z=atoms.get_atomic_numbers(),
        pos=atoms.get_positions(),
        charge=round(float(charge)) if known else None,
        cell=cell if cell.any() else None,
        pbc=tuple(atoms.get_pbc()),
        arrays=arrays,
    )
