"""One molecule, whatever format it came in."""

from dataclasses import dataclass, field

import numpy as np
from rdkit import Chem

from dgl_egnn_adapters.errors import MoleculeError
from dgl_egnn_adapters.limits import MAX_ATOMS


@dataclass(eq=False, repr=False)
class Structure:
    """The atoms of a molecule as they were written, with what else is known of them.

    Attributes:
        z: (N,) atomic numbers.
        pos: (N, 3) coordinates in Å, or None where there are no real 3D coordinates.
        mol: bonds, charges and stereochemistry, as a sanitized RDKit molecule with the same
            atoms in the same order, or None where they are unknown, as in an XYZ file.
        charge: the total charge, where it is known and ``mol`` is not.
        cell: (3, 3) lattice vectors as rows, in Å, or None for an isolated molecule.
        pbc: whether each lattice direction is periodic.
        arrays: other per-atom values, such as ``"forces"``.
        name: a title, for messages.
    """

    z: np.ndarray
    pos: np.ndarray | None = None
    mol: Chem.Mol | None = None
    charge: int | None = None
    cell: np.ndarray | None = None
    pbc: tuple[bool, bool, bool] = (False, False, False)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    name: str = ""

    def __post_init__(self) -> None:
        z = np.asarray(self.z)
        if z.size == 0:
            raise MoleculeError("the molecule has no atoms")
        if z.ndim != 1 or z.dtype.kind not in "iuf" or not np.array_equal(z, np.round(z)):
            raise MoleculeError("z must be a flat sequence of atomic numbers")
        self.z = z.astype(np.int64)
        if len(z) > MAX_ATOMS:
            raise MoleculeError(f"{len(z):,} atoms exceed the limit of {MAX_ATOMS:,} a molecule")
        if self.pos is not None:
            self.pos = np.asarray(self.pos, dtype=np.float64)
            if self.pos.shape != (len(z), 3):
                raise MoleculeError(f"pos has shape {self.pos.shape}, not ({len(z)}, 3)")
        if self.mol is not None and self.mol.GetNumAtoms() != len(z):
            raise MoleculeError(f"mol has {self.mol.GetNumAtoms()} atoms, but z has {len(z)}")
        if self.cell is not None:
            self.cell = np.asarray(self.cell, dtype=np.float64)
            if self.cell.shape != (3, 3):
                raise MoleculeError(f"cell has shape {self.cell.shape}, not (3, 3)")
        a, b, c = np.broadcast_to(self.pbc, 3)
        self.pbc = (bool(a), bool(b), bool(c))
        if self.periodic and self.cell is None:
            raise MoleculeError("the structure is periodic but has no cell")

    @property
    def num_atoms(self) -> int:
        return len(self.z)

    @property
    def has_3d(self) -> bool:
        return self.pos is not None

    @property
    def periodic(self) -> bool:
        return any(self.pbc)

    def __repr__(self) -> str:
        name = f"{self.name!r}, " if self.name else ""
        return f"Structure({name}{self.num_atoms} atoms{', 3D' if self.has_3d else ''})"


def element_symbol(z: int) -> str:
    return str(Chem.GetPeriodicTable().GetElementSymbol(int(z)))
