"""Featurizing one molecule. Workers import this, so it loads neither torch nor scikit-learn."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from dgl_egnn_adapters import descriptors, shape
from dgl_egnn_adapters.cache import ConformerCache
from dgl_egnn_adapters.canonical import identity
from dgl_egnn_adapters.convert import as_structure
from dgl_egnn_adapters.errors import MoleculeError
from dgl_egnn_adapters.features import Chemistry
from dgl_egnn_adapters.limits import MAX_EDGES
from dgl_egnn_adapters.prepare import Prepared, prepare
from dgl_egnn_adapters.structure import Structure
from rdkit import rdBase

from dgl_egnn.featurize.settings import Settings
from dgl_egnn.graph import neighbours
from dgl_egnn.graph.molecule import Conformer, FeaturizedMolecule


def featurize_all(
    items: Sequence[tuple[Any, str]], settings: Settings, cache: str | None
) -> list[FeaturizedMolecule]:
    """Featurize (molecule, label) pairs. One that fails keeps its place, with the cause."""
    results = []
    for item, label in items:
        try:
            if isinstance(item, MoleculeError):
                raise item
            structure = as_structure(item)
            results.append(featurize(structure, ready(structure, settings, cache), settings, label))
        except MoleculeError as error:
            results.append(FeaturizedMolecule(settings, label, error=str(error)))
        except (ValueError, RuntimeError) as error:  # RDKit's own, on exotic chemistry.
            cause = " ".join(str(error).split())[:200]
            results.append(FeaturizedMolecule(settings, label, error=cause))
    return results


def ready(structure: Structure, settings: Settings, cache: str | None) -> Prepared:
    if structure.periodic and (
        settings.graph != "radius" or settings.geometry or settings.chirality
    ):
        raise MoleculeError(
            'a periodic cell needs graph="radius", and no geometry or chirality features'
        )
    return prepare(
        structure,
        hydrogens=settings.hydrogens,
        bonds=settings.needs_bonds,
        conformers=settings.conformers,
        n_conformers=settings.n_conformers,
        seed=settings.seed,
        cache=None if cache is None else ConformerCache(cache),
    )


def featurize(
    structure: Structure, prepared: Prepared, settings: Settings, label: str
) -> FeaturizedMolecule:
    result = FeaturizedMolecule(settings, label, z=prepared.z, step=prepared.step)
    result.notes, result.keys = prepared.notes, _keys(structure, prepared)
    with rdBase.BlockLogs():
        chem = Chemistry(prepared.mol) if settings.needs_bonds else None
        result.conformers = tuple(
            _conformer(structure, prepared, chem, pos, settings) for pos in prepared.pos
        )
        if settings.descriptors and chem is not None:
            result.descriptors = descriptors.atom_descriptors(chem).sum(0)
            bits = descriptors.fingerprint(chem)[1]
            counts = np.bincount(bits, minlength=descriptors.FINGERPRINT_SIZE)
            result.fingerprint = counts.clip(max=descriptors.MOST_COUNTED).astype(np.uint8)
    forces = structure.arrays.get("forces")
    every_atom = np.array_equal(prepared.source_index, np.arange(structure.num_atoms))
    if forces is not None and structure.has_3d and every_atom:
        if np.shape(forces) != (structure.num_atoms, 3):
            raise MoleculeError(f"its forces have shape {np.shape(forces)}, not (atoms, 3)")
        result.forces = np.asarray(forces, dtype=np.float32)
    return result


def _conformer(
    structure: Structure,
    prepared: Prepared,
    chem: Chemistry | None,
    pos: np.ndarray,
    settings: Settings,
) -> Conformer:
    pos = pos - pos.mean(0)  # In float64, so that a distant origin costs no precision.
    if np.abs(pos).max() > 1e6:
        raise MoleculeError("its atoms lie more than 1e6 Å apart")
    offset = None
    if structure.periodic and structure.cell is not None:
        src, dst, offset = neighbours.periodic(
            pos, structure.cell, structure.pbc, settings.cutoff, MAX_EDGES
        )
    elif settings.graph == "bonds" and chem is not None:
        src, dst = neighbours.bonded(chem.bonds[:, :2])
    elif settings.graph == "complete":
        src, dst = neighbours.complete(len(pos), MAX_EDGES)
    elif settings.graph == "knn":
        src, dst = neighbours.nearest(pos, settings.k, MAX_EDGES)
    else:
        src, dst = neighbours.radius(pos, settings.cutoff, MAX_EDGES)

    nodes: list[np.ndarray] = [np.zeros((len(pos), 0), np.float32)]
    edges: list[np.ndarray] = [np.zeros((len(src), 0), np.uint8)]
    if settings.features == "chemistry" and chem is not None:
        nodes.append(chem.atom_features)
        edges.append(chem.pair_features(src, dst))
    # Lengths are in units of 5 Å, to be of order 1 like the other features.
    if "centroid" in settings.geometry:
        nodes.append(shape.centroid_distances(pos) / 5)
    if "size" in settings.geometry:
        nodes.append(np.full(len(pos), shape.enclosing_radius(pos) / 5))
    if "dihedrals" in settings.geometry and chem is not None:
        edges.append(shape.dihedral_features(pos, chem.bonds[:, :2], src, dst).astype(np.float32))
    if settings.chirality:
        nodes.append(shape.chirality_features(prepared.z, pos, prepared.mol))
    return Conformer(
        pos=pos.astype(np.float32),
        feat=np.column_stack(nodes).astype(np.float32),
        ends=np.column_stack([src, dst]).astype(np.int16),
        edge_feat=np.column_stack(edges),
        offset=None if offset is None else offset.astype(np.float32),
    )


def _keys(structure: Structure, prepared: Prepared) -> tuple[int, int]:
    """Hashes of the compound and of the geometry; each stands in where the other is unknown."""
    compound = structure
    if structure.mol is None and prepared.mol is not None:
        compound = Structure(prepared.z, mol=prepared.mol)
    first = identity(compound)
    second = first
    if structure.has_3d and compound.mol is not None:
        second = identity(replace(structure, mol=None))
    return _hash(first), _hash(second)


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little", signed=True)
