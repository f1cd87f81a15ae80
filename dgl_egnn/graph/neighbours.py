"""Neighbour lists, on NumPy alone. Each gives sources and destinations, sorted by destination."""

import numpy as np

Pairs = tuple[np.ndarray, np.ndarray]

_DENSE = 200  # Up to this many atoms, comparing all pairs is quicker than a tree.


class TooManyEdges(ValueError):
    def __init__(self, count: float, limit: int) -> None:
        super().__init__(
            f"about {int(count):,} edges exceed the limit of {limit:,} a molecule; "
            "use a radius graph with a short cutoff"
        )


def complete(size: int, limit: int) -> Pairs:
    if size * (size - 1) > limit:
        raise TooManyEdges(size * (size - 1), limit)
    dst, src = np.nonzero(~np.eye(size, dtype=bool))
    return src, dst


def bonded(bonds: np.ndarray) -> Pairs:
    return _sorted(*np.concatenate([bonds, bonds[:, ::-1]]).T)


def radius(pos: np.ndarray, cutoff: float, limit: int) -> Pairs:
    if len(pos) <= _DENSE:
        close = _squares(pos) < cutoff**2
        dst, src = np.nonzero(close)
        return src, dst
    from scipy.spatial import cKDTree

    tree = cKDTree(pos)
    if (count := tree.count_neighbors(tree, cutoff) - len(pos)) > limit:
        raise TooManyEdges(count, limit)
    return bonded(tree.query_pairs(cutoff, output_type="ndarray"))


def nearest(pos: np.ndarray, k: int, limit: int) -> Pairs:
    """Each node's k nearest, and any tied with the last, so that atom order never matters."""
    from scipy.spatial import cKDTree

    tree = cKDTree(pos)
    reach = tree.query(pos, [min(k + 1, len(pos))])[0][:, 0] + 1e-5
    counts = tree.query_ball_point(pos, reach, return_length=True)
    if counts.sum() - len(pos) > limit:
        raise TooManyEdges(counts.sum() - len(pos), limit)
    src = np.concatenate(tree.query_ball_point(pos, reach, return_sorted=True))
    dst = np.repeat(np.arange(len(pos)), counts)
    return src[src != dst], dst[src != dst]


def periodic(
    pos: np.ndarray, cell: np.ndarray, pbc: tuple[bool, bool, bool], cutoff: float, limit: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs within the cutoff, and the lattice vector to add to ``pos[dst] - pos[src]``."""
    from vesin import NeighborList

    spanning = cell[list(pbc)]
    volume = np.sqrt(max(np.linalg.det(spanning @ spanning.T), 0.0))
    if volume < 1e-6:
        raise ValueError("the periodic cell has no volume")
    # Refused before the search, which a cell in the wrong unit would make endless.
    images = {1: 2, 2: np.pi, 3: 4 * np.pi / 3}[len(spanning)] * cutoff ** len(spanning) / volume
    if (estimate := images * len(pos) ** (2 if all(pbc) else 1)) > 2 * limit:
        raise TooManyEdges(estimate, limit)
    box = cell.copy()
    box[np.logical_not(pbc)] = np.linalg.svd(spanning)[2][len(spanning) :]
    search = NeighborList(cutoff=cutoff, full_list=True)
    src, dst, shifts = search.compute(pos, box, list(pbc), "ijS")
    if len(src) > limit:
        raise TooManyEdges(len(src), limit)
    order = np.lexsort((*shifts.T, src, dst))
    return src[order].astype(np.int64), dst[order].astype(np.int64), shifts[order] @ box


def _squares(pos: np.ndarray) -> np.ndarray:
    squares = np.square(pos[:, None] - pos).sum(-1)
    np.fill_diagonal(squares, np.inf)
    return squares


def _sorted(src: np.ndarray, dst: np.ndarray) -> Pairs:
    order = np.lexsort((src, dst))
    return src[order], dst[order]
