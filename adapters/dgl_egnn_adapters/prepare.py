"""Give a structure what a model needs: coordinates, bonds, and hydrogens or none."""

from dataclasses import dataclass, replace
from functools import reduce
from numbers import Integral

import numpy as np
from rdkit import Chem, rdBase

from dgl_egnn_adapters.cache import ConformerCache
from dgl_egnn_adapters.canonical import Fragment, canonical_fragments
from dgl_egnn_adapters.conformers import MODES, Settings, cache_key, check_size, generate
from dgl_egnn_adapters.convert import atomic_numbers
from dgl_egnn_adapters.errors import MoleculeError
from dgl_egnn_adapters.geometry import with_positions
from dgl_egnn_adapters.hydrogens import place_hydrogens, remove_hydrogens
from dgl_egnn_adapters.limits import MAX_ATOMS
from dgl_egnn_adapters.perception import perceive
from dgl_egnn_adapters.structure import Structure

_LAST_ELEMENT = 118


@dataclass(frozen=True, eq=False)
class Prepared:
    """The atoms that become a graph's nodes.

    Attributes:
        z: (N,) atomic numbers.
        pos: (C, N, 3) float64 coordinates in Å. C is 1 where they were given.
        mol: a sanitized molecule of these atoms in this order, with stereochemistry and no
            conformer, or None if bonds were neither known nor needed.
        source_index: (N,) each atom's index in the input, or -1 for an added hydrogen.
        step: ``"given"``, or the embedding and force field used, such as ``"ETKDG, MMFF"``.
        notes: warnings for the user. Their texts are fixed, so that equal ones can be counted.
    """

    z: np.ndarray
    pos: np.ndarray
    mol: Chem.Mol | None
    source_index: np.ndarray
    step: str
    notes: tuple[str, ...] = ()


def prepare(
    structure: Structure,
    *,
    hydrogens: bool,
    bonds: bool,
    conformers: str = "etkdg",
    n_conformers: int = 1,
    seed: int = 0,
    cache: ConformerCache | None = None,
) -> Prepared:
    """Complete a structure, without changing it.

    Given coordinates are kept, in the input's atom order, with any added hydrogens after.
    Otherwise the atoms are put in canonical order and embedded, so that every spelling of a
    molecule gives the same bits.

    Args:
        structure: the molecule.
        hydrogens: whether hydrogens are atoms of the result. If not, only those without a
            heavy atom of their own stay, as in H2 or H+.
        bonds: whether to perceive bonds where the structure has none.
        conformers: ``"etkdg"``, or ``"fast"``, which is plain distance geometry with no
            force field.
        n_conformers: how many conformers to generate.
        seed: any integer.
        cache: where to keep generated coordinates between runs.

    Raises:
        MoleculeError: with the cause, if the molecule cannot be used.
        ValueError: if a setting is wrong.
    """
    if conformers not in MODES:
        raise ValueError(f"conformers must be one of {MODES}, not {conformers!r}")
    if not isinstance(n_conformers, Integral) or n_conformers < 1:
        raise ValueError(f"n_conformers must be a positive integer, not {n_conformers!r}")
    if not isinstance(seed, Integral):
        raise ValueError(f"seed must be an integer, not {seed!r}")
    _check_atoms(structure)
    with rdBase.BlockLogs():
        if structure.pos is not None:
            prepared = _from_given(structure, structure.pos, hydrogens, bonds)
        else:
            # A force field needs the hydrogens, even where the model does not.
            embed_hydrogens = bool(hydrogens) or conformers != "fast"
            settings = Settings(str(conformers), int(n_conformers), int(seed), embed_hydrogens)
            prepared = _from_bonds(structure, settings, cache)
        if not hydrogens and 1 in prepared.z:
            prepared = _without_hydrogens(prepared)
        if len(prepared.z) > MAX_ATOMS:
            raise MoleculeError(
                f"{len(prepared.z):,} atoms with hydrogens exceed the limit of {MAX_ATOMS:,}"
            )
        if prepared.mol is not None:
            Chem.AssignStereochemistry(prepared.mol, cleanIt=True, force=True)
    return prepared


def _check_atoms(structure: Structure) -> None:
    z = structure.z
    if (z == 0).any():
        index = np.argmax(z == 0)
        raise MoleculeError(f"atom {index} is a dummy atom or R group, which is not an element")
    if (unknown := (z < 0) | (z > _LAST_ELEMENT)).any():
        index = np.argmax(unknown)
        raise MoleculeError(f"atom {index} has the atomic number {z[index]}, of no element")
    if structure.pos is not None and not np.isfinite(structure.pos).all():
        index = np.argmin(np.isfinite(structure.pos).all(axis=1))
        raise MoleculeError(f"atom {index} has non-finite coordinates")
    if structure.periodic and structure.cell is not None and not np.isfinite(structure.cell).all():
        raise MoleculeError("the cell is non-finite")


def _from_given(structure: Structure, pos: np.ndarray, hydrogens: bool, bonds: bool) -> Prepared:
    z, mol = structure.z.copy(), structure.mol
    notes: tuple[str, ...] = ()
    if mol is None and bonds:
        mol, notes = perceive(structure)
    elif mol is None and hydrogens and not structure.periodic and 6 in z and 1 not in z:
        # Carbon and no hydrogen: CO2 is complete, but a ligand from a crystal structure is not.
        try:
            mol, notes = perceive(structure)
        except MoleculeError:
            notes = ("the molecule has no hydrogens, and none could be added without its bonds",)
        if mol is not None and mol.GetNumAtoms(onlyExplicit=False) == len(z):
            mol, notes = None, ()
    if mol is not None:
        if structure.periodic and hydrogens and mol.GetNumAtoms(onlyExplicit=False) > len(z):
            raise MoleculeError("missing hydrogens cannot be placed in a periodic structure")
        mol = with_positions(mol, pos)
        if not structure.periodic:  # Wrapped coordinates say nothing of handedness.
            Chem.AssignStereochemistryFrom3D(mol)
        mol.RemoveAllConformers()
        if hydrogens:
            mol, pos = place_hydrogens(mol, pos)
            z = np.concatenate([z, np.ones(len(pos) - len(z), dtype=np.int64)])
    source_index = np.arange(len(z))
    source_index[structure.num_atoms :] = -1
    return Prepared(z, pos[None].copy(), mol, source_index, "given", notes)


def _from_bonds(structure: Structure, settings: Settings, cache: ConformerCache | None) -> Prepared:
    if structure.periodic:
        raise MoleculeError("coordinates cannot be generated for a periodic structure")
    if structure.mol is None:
        raise MoleculeError("the structure has neither coordinates nor bonds")
    check_size(structure.mol)
    fragments = canonical_fragments(structure.mol)
    key = cache_key(fragments, settings)
    found = cache.get(key) if cache is not None else None
    if found is None:
        found = generate(fragments, settings)
        if cache is not None:
            cache.put(key, found)
    parts = [settings.atoms(fragment.mol) for fragment in fragments]
    mol = reduce(Chem.CombineMols, parts)
    if len(parts) > 1:
        Chem.SanitizeMol(mol)  # Combining forgets the rings.
    source_index = np.concatenate(
        [_trace(structure, *pair) for pair in zip(fragments, parts, strict=True)]
    )
    return Prepared(atomic_numbers(mol), found.pos, mol, source_index, found.step, found.notes)


def _trace(structure: Structure, fragment: Fragment, full: Chem.Mol) -> np.ndarray:
    """The input index of each atom of ``full``, which is ``fragment`` with its hydrogens."""
    known = fragment.source_index.tolist()
    if structure.mol is None or 1 not in structure.z:
        return np.array(known + [-1] * (full.GetNumAtoms() - len(known)))
    for index in range(len(known), full.GetNumAtoms()):
        parent = known[full.GetAtomWithIdx(index).GetNeighbors()[0].GetIdx()]
        written = (atom.GetIdx() for atom in structure.mol.GetAtomWithIdx(parent).GetNeighbors())
        known.append(next((i for i in written if structure.z[i] == 1 and i not in known), -1))
    return np.array(known)


def _without_hydrogens(prepared: Prepared) -> Prepared:
    if prepared.mol is not None:
        mol, kept = remove_hydrogens(prepared.mol, keep_special=False)
    else:
        heavy = prepared.z != 1
        mol, kept = None, np.flatnonzero(heavy if heavy.any() else ~heavy)
    return replace(
        prepared,
        z=prepared.z[kept],
        pos=np.ascontiguousarray(prepared.pos[:, kept]),
        mol=mol,
        source_index=prepared.source_index[kept],
    )
