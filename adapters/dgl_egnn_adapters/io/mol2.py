"""Tripos MOL2 files, with SYBYL, GAFF or AMBER atom types, or bare elements."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from dgl_egnn_adapters.errors import MoleculeError
from dgl_egnn_adapters.io.atoms import ELEMENTS, coordinate, real, whole_number
from dgl_egnn_adapters.io.chemistry import assemble
from dgl_egnn_adapters.io.orders import DELOCALIZED, Bonds
from dgl_egnn_adapters.io.record import Record, attempt, check_atom_count, quote
from dgl_egnn_adapters.io.text import Block, Line
from dgl_egnn_adapters.structure import Structure

_SECTION = "@<TRIPOS>"
_ORDERS = {"1": 1.0, "2": 2.0, "3": 3.0, "am": 1.0, "ar": DELOCALIZED}
_UNKNOWN_ORDERS = ("un", "du")


def read(lines: Iterator[Line]) -> Iterator[Record]:
    block = Block()
    for number, line in lines:
        line = line.strip()
        if line.upper() == _SECTION + "MOLECULE":
            if block.lines:
                yield _record(block)
            block = Block()
        elif not block.lines or (line.startswith("#") and len(block.lines) > 1):
            continue
        block.add(number, line)
    if block.lines:
        yield _record(block)


def _record(block: Block) -> Record:
    title = "".join(block.lines[1:2])
    return attempt(block.location, {"title": title}, _structure, block.lines[2:])


def _sections(lines: list[str]) -> dict[str, list[list[str]]]:
    rows: list[list[str]] = []
    sections = {"MOLECULE": rows}
    for line in lines:
        if line.upper().startswith(_SECTION):
            rows = sections.setdefault(line[len(_SECTION) :].upper(), [])
        elif line:
            rows.append(line.split())
    return sections


def _structure(lines: list[str]) -> Structure:
    sections = _sections(lines)
    if not sections["MOLECULE"]:
        raise MoleculeError("the record does not give its numbers of atoms and bonds")
    counts = [whole_number(word) for word in sections["MOLECULE"][0][:2]]
    check_atom_count(counts[0])
    for name, count, width in zip(("ATOM", "BOND"), counts, (6, 4), strict=False):
        rows = sections.get(name, [])
        if len(rows) != count:
            raise MoleculeError(f"{_SECTION}{name} has {len(rows)} lines, not the {count} declared")
        if any(len(row) < width for row in rows):
            raise MoleculeError(f"a line of {_SECTION}{name} has fewer than {width} values")
    lone_pairs = {row[0] for row in sections.get("ATOM", []) if row[5].upper() == "LP"}
    atoms = [row for row in sections.get("ATOM", []) if row[0] not in lone_pairs]
    rows = [row for row in sections.get("BOND", []) if lone_pairs.isdisjoint(row[1:3])]
    bonds, has_orders = _bonds(rows, atoms)
    bonded = {atom for pair in bonds for atom in pair}
    z = [_element(row[5], i in bonded) for i, row in enumerate(atoms)]
    pos = np.array([[coordinate(word) for word in row[2:5]] for row in atoms])

    partial_charges, charge = None, None
    if all(len(row) > 8 for row in atoms):
        with suppress(MoleculeError):
            partial_charges = np.array([real(row[8]) for row in atoms])
            total = float(sum(partial_charges.tolist()))
            # Charges are rounded when written; all zeros mean that none were computed.
            if partial_charges.any() and abs(total) < 100 and abs(total - round(total)) < 0.1:
                charge = round(total)
    structure = assemble(z, pos, bonds, has_orders=has_orders, charge=charge)
    if partial_charges is not None and partial_charges.any():
        structure.arrays["charges"] = partial_charges
    return structure


def _bonds(rows: list[list[str]], atoms: list[list[str]]) -> tuple[Bonds, bool]:
    """The bonds, and whether all of them have an order."""
    index = {row[0]: i for i, row in enumerate(atoms)}
    if len(index) < len(atoms):
        raise MoleculeError("two atoms have the same number")
    bonds: Bonds = {}
    has_orders = bool(rows)
    for row in rows:
        if len(row) < 4 or row[1] == row[2] or row[1] not in index or row[2] not in index:
            raise MoleculeError(f"bond {quote(row[0])} does not join two of the atoms")
        kind = row[3].lower()
        if kind == "nc":  # Not connected.
            continue
        if kind not in _ORDERS and kind not in _UNKNOWN_ORDERS:
            raise MoleculeError(f"bond {quote(row[0])} has the unknown type {quote(row[3])}")
        has_orders &= kind in _ORDERS
        i, j = sorted((index[row[1]], index[row[2]]))
        # Programs disagree on how to write the bonds of carboxylate and amidinium ions.
        types = {atoms[i][5], atoms[j][5]}
        shared = "O.co2" in types or ("C.cat" in types and any(t[0] == "N" for t in types))
        bonds[i, j] = DELOCALIZED if shared else _ORDERS.get(kind, 1.0)
    return bonds, has_orders


def _element(atom_type: str, bonded: bool) -> int:
    """SYBYL's Ca is calcium, but GAFF's ca and AMBER's CA are aromatic carbon."""
    symbol, dot, _ = atom_type.partition(".")
    upper = symbol.upper().rstrip("+-")
    if upper in ("DU", "ANY", "R", "*"):
        return 0
    is_force_field_type = not dot and not symbol.istitle() and bonded
    if upper in ELEMENTS and not is_force_field_type:
        return ELEMENTS[upper]
    if upper in ("CL", "BR", "SI", "SE") or (upper in ELEMENTS and upper[0] not in "HCNOSP"):
        return ELEMENTS[upper]
    if upper[:1] in tuple("HCNOSP"):
        return ELEMENTS[upper[0]]
    raise MoleculeError(f"the atom type {quote(atom_type)} names no element")
