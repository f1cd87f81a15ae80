"""A geometric graph, and the neighbourhoods of its nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path

from dgl_egnn.gwl._congruence import Cloud

_NO_EDGES = np.zeros((0, 2), dtype=np.int64)


@dataclass(eq=False)
class GeometricGraph:
    types: np.ndarray  # (N,) int64.
    arrows: np.ndarray  # (N, 1 + C, 3) float64: each node's position, then its vectors.
    edges: np.ndarray  # (E, 2), each once, without loops.

    def __len__(self) -> int:
        return len(self.types)

    @cached_property
    def neighbours(self) -> list[list[int]]:
        lists: list[list[int]] = [[] for _ in self.types]
        for u, v in self.edges.tolist():
            lists[u].append(v)
            lists[v].append(u)
        return lists

    @cached_property
    def hops(self) -> np.ndarray:
        """(N, N) path lengths; infinite between components."""
        ends = tuple(self.edges.T.astype(np.int32))
        matrix = coo_array((np.ones(len(self.edges)), ends), shape=(len(self), len(self)))
        return shortest_path(matrix.tocsr(), directed=False, unweighted=True)

    @cached_property
    def last_growth(self) -> int:
        """The last radius at which some ball gains a node or an edge."""
        joins = np.array([np.minimum(self.hops[u], self.hops[v]) + 1 for u, v in self.edges])
        return int(joins[np.isfinite(joins)].max(initial=0))

    def about(self, origin: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """The arrows of ``nodes``, with their positions taken from ``origin``."""
        arrows = self.arrows[nodes]
        arrows[:, 0] -= origin
        return arrows

    def ball(self, root: int, radius: int) -> Cloud:
        """The nodes within ``radius`` hops, and the edges with an end nearer than that."""
        hops = self.hops[root]
        inside = hops <= radius
        nodes = np.flatnonzero(inside)
        edges = self.edges[hops[self.edges].min(axis=1) < radius]
        labels = self.types[nodes] * (radius + 1) + hops[nodes].astype(np.int64)
        return Cloud(labels, self.about(self.arrows[root, 0], nodes), (inside.cumsum() - 1)[edges])

    def star(self, root: int, leaves: Sequence[int], colours: np.ndarray) -> Cloud:
        """The root and some of its neighbours, labelled by colour."""
        nodes = np.array([root, *leaves])
        labels = 2 * colours[nodes] + (nodes == root)
        return Cloud(labels, self.about(self.arrows[root, 0], nodes), _NO_EDGES)

    def whole(self) -> Cloud:
        centroid = self.arrows[:, 0].mean(axis=0)
        return Cloud(self.types, self.about(centroid, np.arange(len(self))), self.edges)
