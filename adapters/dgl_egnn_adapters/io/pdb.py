"""Ligands in PDB files. Each MODEL, or each part up to END, is one record."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
from rdkit import Chem

from dgl_egnn_adapters.errors import MoleculeError
from dgl_egnn_adapters.io.atoms import ELEMENTS, coordinate
from dgl_egnn_adapters.io.chemistry import assemble
from dgl_egnn_adapters.io.orders import Bonds
from dgl_egnn_adapters.io.record import Record, attempt, check_atom_count, quote
from dgl_egnn_adapters.io.text import Block, Line
from dgl_egnn_adapters.structure import Structure

MAX_RESIDUES = 50
"""Amino acids in one record. A longer chain is a receptor that came along with the ligand."""

_ATOM = ("ATOM  ", "HETATM")
_BOND_SLACK = 0.2  # Å. Atoms this near to the sum of their covalent radii are surely bonded.
_CHARGE = re.compile(r"([0-9])([+-])")


def read(lines: Iterator[Line]) -> Iterator[Record]:
    block, has_atoms, ended = Block(), False, False
    for number, line in lines:
        kind = line[:6].strip()
        # The CONECT lines of a model may follow its ENDMDL.
        starts = kind in ("MODEL", "HEADER", "COMPND") or (ended and line.startswith(_ATOM))
        if kind == "END" or (starts and has_atoms):
            if has_atoms:
                yield _record(block)
            block, has_atoms, ended = Block(), False, False
        if kind and kind != "END":
            block.add(number, line)
            has_atoms |= line.startswith(_ATOM)
            ended |= has_atoms and kind == "ENDMDL"
    if has_atoms:
        yield _record(block)


def _record(block: Block) -> Record:
    names = (line[10:80].strip() for line in block.lines if line.startswith("COMPND"))
    title = next((name for name in names if not name.startswith("MOL_ID")), "")
    residue = next(line[17:20].strip() for line in block.lines if line.startswith(_ATOM))
    return attempt(block.location, {"title": title or residue}, _structure, block.lines)


def _structure(lines: list[str]) -> Structure:
    atoms = _first_locations([line for line in lines if line.startswith(_ATOM)])
    residues = sum(line.startswith("ATOM") and line[12:16] == " CA " for line in atoms)
    if residues > MAX_RESIDUES:
        raise MoleculeError(
            f"the record holds a protein of {residues} residues; save the ligand on its own"
        )
    check_atom_count(len(atoms))
    for line in atoms:
        if len(line) < 54:
            raise MoleculeError(f"the line of atom {quote(line[6:11].strip())} is cut short")
    z = [_element(line) for line in atoms]
    pos = np.array([[coordinate(line[i : i + 8]) for i in (30, 38, 46)] for line in atoms])
    charges = {
        i: int(match[2] + match[1])
        for i, line in enumerate(atoms)
        if (match := _CHARGE.fullmatch(line[78:80]))
    }
    bonds = _bonds(lines, atoms)
    return assemble(
        z,
        pos,
        bonds,
        has_orders=any(order > 1 for order in bonds.values()) and _is_complete(bonds, z, pos),
        charge=sum(charges.values()) if charges else None,
        formal_charges=charges,
    )


def _first_locations(atoms: list[str]) -> list[str]:
    """Of a residue that is modelled in several places, keep the first."""
    chosen: dict[str, str] = {}
    return [
        line
        for line in atoms
        if not line[16:17].strip() or chosen.setdefault(line[21:27], line[16]) == line[16]
    ]


def _element(line: str) -> int:
    symbol = line[76:78].strip().upper()
    if symbol not in ELEMENTS:
        # Names are aligned so that " CA " is a carbon and "CA  " is calcium. Long names of
        # hydrogens, such as "HG21", fill all four columns.
        name = line[12:16].upper()
        if name[0] == "H" and " " not in name:
            return 1
        letters = name.lstrip(" 0123456789")
        two = letters[:2] in ("CL", "BR") or (name[:2] in ELEMENTS and not symbol)
        symbol = letters[:2] if two else letters[:1]
    if symbol not in ELEMENTS:
        raise MoleculeError(f"atom {quote(line[6:16].strip())} names no element")
    return ELEMENTS[symbol]


def _is_complete(bonds: Bonds, z: list[int], pos: np.ndarray) -> bool:
    """Whether no bond is left out. CONECT lines often cover only part of a molecule."""
    radii = np.array([Chem.GetPeriodicTable().GetRcovalent(element) for element in z])
    for j in range(len(z)):
        distances = np.linalg.norm(pos[:j] - pos[j], axis=1)
        close = np.flatnonzero(distances < radii[:j] + radii[j] + _BOND_SLACK)
        if any((i, j) not in bonds for i in close.tolist()):
            return False
    return True


def _bonds(lines: list[str], atoms: list[str]) -> Bonds:
    """Read CONECT lines, in which some programs repeat a neighbour to mark a double bond."""
    index = {line[6:11].strip(): i for i, line in enumerate(atoms)}
    if len(index) < len(atoms):
        return {}
    mentions: Counter[tuple[int, int]] = Counter()
    for line in lines:
        if line.startswith("CONECT"):
            first, *others = (index.get(line[i : i + 5].strip()) for i in range(6, 31, 5))
            if first is not None:
                mentions.update((first, j) for j in others if j is not None and j != first)
    return {
        (min(i, j), max(i, j)): float(min(max(times, mentions[j, i]), 3))
        for (i, j), times in mentions.items()
    }
