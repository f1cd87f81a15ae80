"""Whole-molecule descriptors and fingerprints, each written as a sum over atoms.

That form lets an explanation hand a descriptor's effect back to the atoms behind it. Saved
models depend on these columns and their order.
"""

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator

from dgl_egnn_adapters.features import Chemistry, one_hot

FINGERPRINT_SIZE = 1024
MOST_COUNTED = 255

_MORGAN = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=FINGERPRINT_SIZE)
_ELEMENTS = np.array([6, 7, 8, 9, 15, 16, 17, 35, 53])
_NON_METALS = np.array([1, 2, 5, 10, 14, 18, 33, 34, 36, 54, *_ELEMENTS])
_LOGP_BINS = [-0.8, -0.5, -0.3, -0.1, 0.05, 0.15, 0.25, 0.35, 0.45, 0.6]
_REFRACTIVITY_BINS = [1.3, 1.9, 2.5, 3.1, 3.7, 4.2, 4.7, 5.3, 6.5]
_CHARGE_BINS = [-0.4, -0.3, -0.2, -0.1, -0.05, 1e-6, 0.05, 0.1, 0.2, 0.3]
_ESTATE_BINS = [-0.401, 0.301, 0.701, 1.201, 1.601, 2.101, 3.001, 5.001, 9.001]
# fmt: off
_GROUPS = [Chem.MolFromSmarts(smarts) for smarts in (
    "[OX2H][CX4]", "[OX2H]c", "[OX2]([CX4])[CX4]", "[OX2](c)[#6]", "[CX3H1]=O",
    "[#6][CX3](=O)[#6]", "[CX3](=O)[O;H1,-]", "[CX3](=O)[OX2][#6]", "[CX3](=O)[NX3H2]",
    "[CX3](=O)[NX3H1]", "[CX3](=O)[NX3H0]", "[#7][#6X3](=O)[#7]", "[NX3][CX3](=O)[OX2]",
    "O=[#6][#7][#6]=O", "[NX3H2][CX4]", "[NX3H1]([CX4])[CX4]", "[NX3]([CX4])([CX4])[CX4]",
    "[NX4H0+]", "[NX3H2]c", "[NX3;H0,H1]c", "[nH]", "[nX2]", "[nX3H0]", "o", "s", "[CX2]#N",
    "[N+](=O)[O-]", "[NX2]=[NX2]", "[CX3]=[NX2]", "[NX3][CX3]=[NX2]", "[#7][OX2]", "[NX3][NX3]",
    "[SX2H]", "[SX2H0]", "[SX4](=O)(=O)[#7]", "[SX4](=O)(=O)[#6,#8]", "[#6,#15]=S", "P=O",
    "[F,Cl,Br,I]c", "[Cl,Br,I][CX4]", "C(F)(F)F", "C=C", "C#C", "C=C[CX3]=O", "[O,N;r3]",
    "O=C1CCN1", "[CX4;!R;H2][CX4;!R;H2][CX4;!R;H2][CX4;!R;H2]", "[CX4H0]([#6])([#6])([#6])[#6]",
    "c1ccccc1", "a-a", "[CX4H3]", "[CX4;R2,R3]", "[aR2]",
)]
# fmt: on


def atom_descriptors(chem: Chemistry) -> np.ndarray:
    """(N, D) shares, whose column sums are the molecule's descriptors."""
    heavy = chem.z > 1
    is_element = chem.z[:, None] == _ELEMENTS
    composition = np.column_stack(
        [
            chem.atom_features * heavy[:, None],
            is_element,
            ~np.isin(chem.z, _NON_METALS),
            chem.hydrogens * heavy,
            chem.mass / 10,
            np.abs(chem.partial_charge) * 3,
            _bond_shares(chem),
        ]
    )
    binned = [
        one_hot(np.searchsorted(edges, values), len(edges) + 1) * chem.area[:, None] / 5
        for values, edges in (
            (chem.crippen[:, 0], _LOGP_BINS),
            (chem.crippen[:, 1], _REFRACTIVITY_BINS),
            (chem.partial_charge, _CHARGE_BINS),
            (chem.estate, _ESTATE_BINS),
        )
    ]
    return np.column_stack(
        [
            composition,
            composition / max(1, heavy.sum()),
            *binned,
            heavy,
            chem.crippen[:, 0] / 4,  # Small enough to pass the model's logarithm unbent.
            chem.charge,
            _ring_shares(chem),
            _group_shares(chem),
            _shape_shares(chem),
            _extremes(np.column_stack([3 * chem.partial_charge, chem.estate / 5])),
        ]
    ).astype(np.float32)


def fingerprint(chem: Chemistry) -> tuple[np.ndarray, np.ndarray]:
    """The centre atom and the bit of each Morgan environment of radius up to 2."""
    output = rdFingerprintGenerator.AdditionalOutput()
    output.AllocateAtomToBits()
    _MORGAN.GetCountFingerprint(chem.mol, additionalOutput=output)
    bits = output.GetAtomToBits()
    atoms = np.repeat(np.arange(chem.size), [len(own) for own in bits])
    return atoms, np.array([bit for own in bits for bit in own], dtype=np.int64)


def atom_table(mol: Chem.Mol) -> np.ndarray:
    """Each atom's shares of the descriptors and of the fingerprint's counts, side by side."""
    chem = Chemistry(mol)
    counts = np.zeros((chem.size, FINGERPRINT_SIZE))
    np.add.at(counts, fingerprint(chem), 1)
    counts *= MOST_COUNTED / counts.sum(0).clip(min=MOST_COUNTED)
    return np.column_stack([atom_descriptors(chem), counts])


def _bond_shares(chem: Chemistry) -> np.ndarray:
    """Bonds between heavy atoms by kind, conjugated, rotatable, and as Randić's index."""
    i, j, kind, conjugated, in_ring = chem.bonds[(chem.z[chem.bonds[:, :2]] > 1).all(1)].T
    rotatable = (kind == 0) & (in_ring == 0) & (chem.degree[i] > 1) & (chem.degree[j] > 1)
    randic = (chem.degree[i] * chem.degree[j]).clip(1) ** -0.5
    values = np.column_stack([one_hot(kind, 4), conjugated, rotatable, randic]) / 2
    shares = np.zeros((chem.size, values.shape[1]))
    np.add.at(shares, np.concatenate([i, j]), np.concatenate([values, values]))
    return shares


def _ring_shares(chem: Chemistry) -> np.ndarray:
    """Rings: all, then aromatic, saturated or neither, each with and without a heteroatom."""
    shares = np.zeros((chem.size, 7))
    for ring in chem.rings:
        kind = 0 if chem.aromatic[ring].all() else 1 if (chem.hybrid[ring] == 2).all() else 2
        shares[ring, 0] += 1 / len(ring)
        shares[ring, 1 + 2 * kind + int((chem.z[ring] != 6).any())] += 1 / len(ring)
    return shares


def _group_shares(chem: Chemistry) -> np.ndarray:
    shares = np.zeros((chem.size, len(_GROUPS)))
    for column, pattern in enumerate(_GROUPS):
        if matches := chem.mol.GetSubstructMatches(pattern, maxMatches=10 * chem.size):
            counts = np.bincount(np.ravel(matches), minlength=chem.size)
            shares[:, column] = counts / len(matches[0])
    return shares


def _shape_shares(chem: Chemistry) -> np.ndarray:
    """Pairs of heavy atoms by path length, the mean path and eccentricity, and fragments."""
    heavy = chem.z > 1
    joined = chem.paths < 1e7
    paths = np.where(joined & np.outer(heavy, heavy), chem.paths, 0)
    count = max(1, heavy.sum())
    pairs = [(paths == length).sum(1) / (2 * count) for length in (2, 3, 4, 6, 8, 12)]
    return np.column_stack(
        [*pairs, paths.sum(1) / count**2, paths.max(1) / count, 1 / joined.sum(1)]
    )


def _extremes(values: np.ndarray) -> np.ndarray:
    """Each column's maximum and minimum, shared among the atoms that reach it."""
    both = np.column_stack([values, -values])
    reached = both > both.max(0) - 1e-6
    return reached * both / reached.sum(0)
