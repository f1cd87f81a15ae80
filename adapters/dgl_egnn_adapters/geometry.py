"""Small operations on coordinates."""

import numpy as np
from rdkit import Chem

MIN_DISTANCE = 0.5
"""Å. No atom that we place comes closer than this to another."""

FRAGMENT_GAP = 2.8
"""Å between the nearest atoms of two fragments: a contact, as in a salt, and never a bond."""


def with_positions(mol: Chem.Mol, pos: np.ndarray) -> Chem.Mol:
    """A copy of ``mol`` whose only conformer is ``pos``, (N, 3)."""
    conformer = Chem.Conformer(len(pos))
    conformer.SetPositions(np.ascontiguousarray(pos, dtype=np.float64))
    mol = Chem.Mol(mol)
    mol.RemoveAllConformers()
    mol.AddConformer(conformer, assignId=True)
    return mol


def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(A, B) distances between the points ``a``, (A, 3), and ``b``, (B, 3)."""
    return np.sqrt(sum((a[:, None, k] - b[None, :, k]) ** 2 for k in range(3)))


def nearest_distances(pos: np.ndarray, first: int = 0) -> np.ndarray:
    """The distance to the nearest other atom, for each atom from index ``first`` on."""
    nearest = np.empty(len(pos))
    for start in range(first, len(pos), 256):  # In blocks, to bound the memory.
        block = distances(pos[start : start + 256], pos)
        np.fill_diagonal(block[:, start:], np.inf)
        nearest[start : start + 256] = block.min(axis=1)
    return nearest[first:]


def sphere_points(n: int) -> np.ndarray:
    """(n, 3) unit vectors, spread evenly along a Fibonacci spiral."""
    height = 1 - (2 * np.arange(n) + 1) / n
    turn = np.pi * (3 - np.sqrt(5)) * np.arange(n)
    radius = np.sqrt(1 - height**2)
    return np.stack([radius * np.cos(turn), radius * np.sin(turn), height], axis=1)


def pack(fragments: list[np.ndarray]) -> np.ndarray:
    """Join (n, 3) fragments, each moved up to the earlier ones until `FRAGMENT_GAP` is left."""
    placed = fragments[0] - fragments[0].mean(axis=0)
    for count, fragment in enumerate(fragments[1:]):
        fragment = fragment - fragment.mean(axis=0)
        # Choosing among directions keeps a salt compact, but is too slow for a crowd.
        directions = sphere_points(24) if count < 24 else sphere_points(211)[[count * 89 % 211]]
        offsets = (placed[:, None] - fragment[None]).reshape(-1, 3)
        shifts = [_contact(offsets, direction) for direction in directions]
        best = int(np.argmin(shifts))
        placed = np.concatenate([placed, fragment + shifts[best] * directions[best]])
    return placed


def _contact(offsets: np.ndarray, direction: np.ndarray) -> float:
    """The shift along ``direction`` past which no pair of atoms is within the gap."""
    along = (offsets * direction).sum(axis=1)
    room = FRAGMENT_GAP**2 - (offsets**2).sum(axis=1) + along**2
    return float((along[room > 0] + np.sqrt(room[room > 0])).max(initial=0.0))
