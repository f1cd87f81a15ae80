"""Features that tell apart what invariant layers cannot. None changes under a rotation."""

import numpy as np
from rdkit import Chem

from dgl_egnn_adapters.geometry import distances


def centroid_distances(pos: np.ndarray) -> np.ndarray:
    return np.linalg.norm(pos - pos.mean(0), axis=1)


def enclosing_radius(pos: np.ndarray) -> float:
    """The radius of the smallest sphere that holds every point.

    Its centre is a weighted mean of the points, and pairwise Frank-Wolfe steps on those weights
    close the gap between an upper and a lower limit on the squared radius.
    """
    weights = np.zeros(len(pos))
    weights[0] = 1.0
    for _ in range(10_000):
        squares = np.square(pos - weights @ pos).sum(1)
        far, near = squares.argmax(), np.where(weights > 0, squares, np.inf).argmin()
        gap = squares[far] - squares[near]
        if gap <= 1e-9 * squares[far]:
            break
        step = min(weights[near], gap / (2 * np.square(pos[far] - pos[near]).sum()))
        weights[far] += step
        weights[near] -= step
    return float(np.sqrt(squares[far]))


def dihedral_features(
    pos: np.ndarray, bonds: np.ndarray, src: np.ndarray, dst: np.ndarray
) -> np.ndarray:
    """(E, 3) means of cos φ, cos 2φ and cos 3φ over the dihedrals about each bonded edge."""
    neighbours: list[list[int]] = [[] for _ in pos]
    for i, j in bonds.tolist():
        neighbours[i].append(j)
        neighbours[j].append(i)
    by_bond = {}
    for i, j in bonds.tolist():
        axis = pos[j] - pos[i]
        axis = axis / max(float(np.linalg.norm(axis)), 1e-8)
        sides = []
        for centre, other in ((i, j), (j, i)):
            arms = pos[[k for k in neighbours[centre] if k != other]] - pos[centre]
            arms = arms - np.outer(arms @ axis, axis)
            size = np.linalg.norm(arms, axis=1)
            # An arm within 0.05 Å of the axis has no direction to speak of.
            sides.append(arms[size > 0.05] / size[size > 0.05, None])
        angles = np.arccos(np.clip(sides[0] @ sides[1].T, -1, 1)).ravel()
        if len(angles):
            by_bond[i, j] = by_bond[j, i] = np.cos(np.outer(angles, [1, 2, 3])).mean(0)
    pairs = zip(src.tolist(), dst.tolist(), strict=True)
    return np.array([by_bond.get(pair, np.zeros(3)) for pair in pairs]).reshape(-1, 3)


def chirality_features(z: np.ndarray, pos: np.ndarray, mol: Chem.Mol | None) -> np.ndarray:
    """(N, 2) values that change sign in a mirror: R or S, and the twist of the surroundings.

    The twist is the triple product of three differently weighted sums of directions to other
    atoms. It needs no bonds, and also sees axial and helical chirality.
    """
    labels = np.zeros(len(z))
    if mol is not None:
        for index, label in Chem.FindMolChiralCenters(Chem.Mol(mol), useLegacyImplementation=False):
            labels[index] = {"R": 1, "S": -1}.get(label, 0)
    length = distances(pos, pos)
    near, wide = np.exp(-np.square(length / 2)), np.exp(-np.square(length / 4))
    a, b, c = (
        weights @ pos - weights.sum(1, keepdims=True) * pos
        for weights in (near, near * np.sqrt(z), wide)
    )
    return np.column_stack([labels, np.tanh((np.cross(a, b) * c).sum(1))])
