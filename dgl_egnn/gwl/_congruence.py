"""Whether one rotation or reflection about the origin carries a point set onto another."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist


@dataclass(eq=False)
class Cloud:
    """Labelled points about an origin."""

    labels: np.ndarray  # (n,) integers.
    arrows: np.ndarray  # (n, 1 + C, 3): each point's position, then its vectors.
    edges: np.ndarray  # (m, 2) indices of points, each edge once.

    @cached_property
    def key(self) -> tuple[bytes, int]:
        """What must be equal exactly. It holds no floats, so it can be hashed."""
        return np.sort(self.labels).tobytes(), len(self.edges)

    @cached_property
    def norms(self) -> np.ndarray:
        return np.linalg.norm(self.arrows, axis=2)

    @cached_property
    def sorted_norms(self) -> np.ndarray:
        return np.sort(self.norms, axis=0)

    @cached_property
    def spread(self) -> np.ndarray:
        """Sorted distances from the centroid: a cheap way to rule out most other shapes."""
        points = self.arrows[:, 0]
        return np.sort(np.linalg.norm(points - points.mean(axis=0), axis=1))


@dataclass(frozen=True)
class Matcher:
    """Compares up to O(3), or up to SO(3) if ``proper``."""

    proper: bool
    tolerance: float

    def congruent(self, a: Cloud, b: Cloud) -> bool:
        """Whether a group element carries ``a`` onto ``b``, with its labels and edges."""
        if a.key != b.key or np.abs(a.sorted_norms - b.sorted_norms).max() > self.tolerance:
            return False
        if np.abs(a.spread - b.spread).max() > 2 * self.tolerance:
            return False
        forbidden = np.where(a.labels[:, None] == b.labels, 0.0, np.inf)
        count = len(a.labels)
        for turn in self._candidates(a, b):
            image = (cdist(a.arrows[:, 0] @ turn, b.arrows[:, 0]) + forbidden).argmin(axis=1)
            if (
                len(np.unique(image)) == count
                and self.aligned(a.arrows, b.arrows[image])
                and np.array_equal(_codes(image[a.edges], count), _codes(b.edges, count))
            ):
                return True
        return False

    def aligned(self, a: np.ndarray, b: np.ndarray) -> bool:
        """Whether the best fit (Kabsch) carries each arrow of ``a`` onto the same of ``b``."""
        a, b = a.reshape(-1, 3), b.reshape(-1, 3)
        left, _, right = np.linalg.svd(a.T @ b)
        if self.proper and np.linalg.det(left @ right) < 0:
            left[:, 2] *= -1
        return bool(np.linalg.norm(a @ left @ right - b, axis=1).max() <= self.tolerance)

    def _candidates(self, a: Cloud, b: Cloud) -> Iterator[np.ndarray]:
        """The maps that carry two anchors of ``a`` onto like arrows of ``b``."""

        def partners(index: int) -> np.ndarray:
            point, slot = divmod(index, a.arrows.shape[1])
            close = np.abs(b.norms[:, slot] - a.norms[point, slot]) <= self.tolerance
            return b.arrows[close & (b.labels == a.labels[point]), slot]

        arrows = a.arrows.reshape(-1, 3)
        far = int(a.norms.argmax())
        p = arrows[far]
        if a.norms.max() <= self.tolerance:
            yield np.eye(3)
            return
        off_line = np.linalg.norm(_cross(arrows.T, p), axis=0) / a.norms.max()
        wide = int(off_line.argmax())
        collinear = off_line[wide] <= self.tolerance
        frame = _frame(p, None if collinear else arrows[wide]).T
        span = np.linalg.norm(p - arrows[wide])
        others = partners(wide)
        for image in partners(far):
            if collinear:
                yield frame @ _frame(image, None)
                continue
            fits = np.abs(np.linalg.norm(others - image, axis=1) - span) <= 2 * self.tolerance
            for second in others[fits]:
                target = _frame(image, second)
                yield frame @ target
                if not self.proper:
                    yield frame @ (target * [[1], [1], [-1]])


def _frame(p: np.ndarray, q: np.ndarray | None) -> np.ndarray:
    """Right-handed orthonormal rows: along p, then towards q, or any way if q gives none."""
    first = p / np.linalg.norm(p)
    third = np.zeros(3) if q is None else _cross(first, q)
    if not third.any():
        third = _cross(first, np.eye(3)[np.abs(first).argmin()])
    third /= np.linalg.norm(third)
    return np.stack([first, _cross(third, first), third])


def _cross(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    # Many times faster than np.cross on arrays this small.
    return np.array([p[i] * q[j] - p[j] * q[i] for i, j in ((1, 2), (2, 0), (0, 1))])


def _codes(edges: np.ndarray, count: int) -> np.ndarray:
    return np.sort(edges.min(axis=1) * count + edges.max(axis=1))
