"""Chemical features of atoms and of pairs of atoms.

Saved models depend on these columns and their order: add new ones under a new setting.
"""

from functools import cached_property

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdMolDescriptors, rdPartialCharges

_TABLE = Chem.GetPeriodicTable()
_HYBRIDS = {Chem.HybridizationType.SP: 0, Chem.HybridizationType.SP2: 1}
_HYBRIDS[Chem.HybridizationType.SP3] = 2
_BOND_KINDS = {Chem.BondType.DOUBLE: 1, Chem.BondType.TRIPLE: 2, Chem.BondType.AROMATIC: 3}
_ROLES = [
    Chem.MolFromSmarts(smarts)
    for smarts in (
        "[#7,#8,#16;!H0]",  # Hydrogen-bond donor.
        "[$([#8;!+]),$([nX2]),$([N;X1,X2;!+]),$([NX3;!$(N-a);!$(N-*=[O,N,S]);!+])]",  # Acceptor.
        "[$([O;H1,-][C,S,P]=O),$([n;H1,-]1nnnc1),$([n;H1,-]1nncn1),$([NH](C=O)S(=O)=O)]",  # Acid.
        "[$([NX3;!$(N-a);!$(N-*=,#*);!$(N-[#7,#8])]),$([NX2]=C[NX3]),$([NX4+;!H0])]",  # Base.
    )
]
_PERIOD_ENDS = [2, 10, 18, 36, 54, 86]

ATOM_FEATURES = 38
PAIR_FEATURES = 11


class Chemistry:
    """What RDKit knows of one sanitized molecule, as arrays over its atoms.

    Hydrogens that are not atoms of ``mol`` count towards the atom that carries them.
    """

    def __init__(self, mol: Chem.Mol) -> None:
        self.mol, self.size = mol, mol.GetNumAtoms()
        rows = [
            (
                atom.GetAtomicNum(),
                atom.GetDegree(),
                atom.GetTotalNumHs(),
                atom.GetTotalNumHs(True),
                atom.GetFormalCharge(),
                _HYBRIDS.get(atom.GetHybridization(), 3),
                atom.GetIsAromatic(),
                atom.GetNumRadicalElectrons(),
            )
            for atom in map(mol.GetAtomWithIdx, range(self.size))
        ]
        columns = np.array(rows, dtype=np.int64).T
        self.z, degree, self.hidden_hydrogens, self.hydrogens = columns[:4]
        self.charge, self.hybrid, self.aromatic, self.radicals = columns[4:]
        self.degree = degree + self.hidden_hydrogens - self.hydrogens  # Heavy neighbours.
        self.period = np.searchsorted(_PERIOD_ENDS, self.z) + 1
        self.outer = np.array([_TABLE.GetNOuterElecs(z) for z in self.z.tolist()])
        self.mass = np.array([_TABLE.GetAtomicWeight(z) for z in self.z.tolist()])
        self.mass = self.mass + 1.008 * self.hidden_hydrogens
        self.rings = [list(ring) for ring in mol.GetRingInfo().AtomRings()]

    @cached_property
    def paths(self) -> np.ndarray:
        """(N, N) bonds on the shortest path; huge between fragments."""
        if self.size <= 300:
            return np.array(Chem.GetDistanceMatrix(self.mol))
        from scipy.sparse import csgraph, csr_matrix  # RDKit's method is cubic.

        graph = csr_matrix((np.ones(len(self.bonds)), self.bonds[:, :2].T), (self.size,) * 2)
        return np.minimum(csgraph.shortest_path(graph, "D", directed=False), 1e8)

    @cached_property
    def bonds(self) -> np.ndarray:
        """(B, 5): both atoms, kind (single, double, triple, aromatic), conjugated, in a ring."""
        rows = [
            (
                bond.GetBeginAtomIdx(),
                bond.GetEndAtomIdx(),
                _BOND_KINDS.get(bond.GetBondType(), 0),
                bond.GetIsConjugated(),
                bond.IsInRing(),
            )
            for bond in map(self.mol.GetBondWithIdx, range(self.mol.GetNumBonds()))
        ]
        return np.array(rows, dtype=np.int64).reshape(-1, 5)

    @cached_property
    def partial_charge(self) -> np.ndarray:
        """Gasteiger charges; the formal charge where an element has no parameters."""
        rdPartialCharges.ComputeGasteigerCharges(self.mol)
        atoms = map(self.mol.GetAtomWithIdx, range(self.size))
        charge = np.array([atom.GetDoubleProp("_GasteigerCharge") for atom in atoms])
        return np.clip(np.where(np.isfinite(charge), charge, self.charge), -1, 1)

    @cached_property
    def crippen(self) -> np.ndarray:
        """(N, 2) Wildman-Crippen shares of logP and of molar refractivity."""
        shares = np.array(rdMolDescriptors._CalcCrippenContribs(Chem.AddHs(self.mol), True))
        owners = np.repeat(np.arange(self.size), self.hidden_hydrogens)
        np.add.at(shares, owners, shares[self.size :].copy())
        return shares[: self.size]

    @cached_property
    def polar_area(self) -> np.ndarray:
        return np.array(rdMolDescriptors._CalcTPSAContribs(self.mol, True))

    @cached_property
    def area(self) -> np.ndarray:
        """Labute's approximate surface area, in Å²."""
        return np.array(list(rdMolDescriptors._CalcLabuteASAContribs(self.mol, True, True)[0]))

    @cached_property
    def estate(self) -> np.ndarray:
        """Kier and Hall's electrotopological state."""
        heavy = (self.z > 1) & (self.degree > 0)
        state = (4 / self.period**2 * (self.outer - self.hydrogens) + 1) / self.degree.clip(1)
        weights = np.outer(heavy, heavy) / (self.paths + 1) ** 2
        return heavy * (state + state * weights.sum(1) - weights @ state)

    @cached_property
    def roles(self) -> np.ndarray:
        """(N, 4): donor, acceptor, acid, base."""
        roles = np.zeros((self.size, len(_ROLES)))
        for column, pattern in enumerate(_ROLES):
            matches = self.mol.GetSubstructMatches(pattern, maxMatches=self.size)
            roles[[match[0] for match in matches], column] = 1
        return roles

    @cached_property
    def atom_features(self) -> np.ndarray:
        """(N, ATOM_FEATURES), each of order 1. The element's own one-hot is not among them."""
        in_rings = np.zeros((self.size, 6))
        for ring in self.rings:
            in_rings[ring, min(len(ring), 8) - 3] += 1
        return np.column_stack(
            [
                one_hot(self.degree, 6),
                one_hot(self.hydrogens, 4),
                one_hot(self.hybrid, 4) * (self.z > 1)[:, None],
                in_rings > 0,
                in_rings.sum(1) > 0,
                in_rings.sum(1) > 1,
                self.aromatic,
                self.charge > 0,
                self.charge < 0,
                self.radicals > 0,
                self.roles,
                (self.period - 2) / 2,
                (self.outer - 4) / 3,
                3 * self.partial_charge,
                2 * self.crippen[:, 0],
                self.crippen[:, 1] / 5,
                self.polar_area / 20,
                self.area / 10,
                np.clip(self.estate, -15, 15) / 5,
            ]
        ).astype(np.float32)

    def pair_features(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        """(E, PAIR_FEATURES) flags: four bond kinds, conjugated bond, in one ring, path of 2, 3,
        4 or more bonds, and no path."""
        i, j, kind, conjugated, _ = self.bonds.T
        bits = np.zeros((self.size, self.size), dtype=np.uint8)
        bits[i, j] = bits[j, i] = (1 << kind) | (conjugated << 4)
        for ring in self.rings:
            bits[np.ix_(ring, ring)] |= 32
        flags = np.unpackbits(bits[src, dst][:, None], axis=1, count=6, bitorder="little")
        path = self.paths[src, dst]
        far = [path == 2, path == 3, path == 4, (path > 4) & (path < 1e7), path >= 1e7]
        return np.column_stack([flags, *far])


def one_hot(values: np.ndarray, size: int) -> np.ndarray:
    """Rows of the identity; values past the end take its last row."""
    return np.eye(size)[np.clip(values, 0, size - 1)]
