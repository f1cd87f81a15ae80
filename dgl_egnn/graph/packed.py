"""A data set held as a few large arrays, from which batches are sliced."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dgl_egnn.graph.edges import Edges
from dgl_egnn.graph.molecule import FeaturizedMolecule

EDGES_PER_CHUNK = 20_000  # When predicting: enough to hide overhead, and small in memory.


@dataclass
class Batch:
    """Several molecules as one graph."""

    edges: Edges
    feat: Tensor  # (N, F), ending in the one-hot element.
    pos: Tensor
    edge_feat: Tensor
    owner: Tensor  # (N,) the molecule of each node.
    sizes: Tensor  # (B, 1) atoms in each molecule.
    descriptors: Tensor
    fingerprint: Tensor
    extras: Tensor
    forces: Tensor | None

    def sum(self, values: Tensor) -> Tensor:
        """Add (N, ...) values up by molecule."""
        total = values.new_zeros(len(self.sizes), *values.shape[1:])
        return total.index_add(0, self.owner, values)


class Packed:
    """Molecules, each with one or more conformers.

    Args:
        molecules: all valid, and featurized alike.
        extras: (n, K) further numbers about each.
        elements: the atomic numbers of the one-hot; other elements get zeros.
        charge_powers: repeat the one-hot times (Z / largest Z)^p for p up to this.
    """

    def __init__(
        self,
        molecules: Sequence[FeaturizedMolecule],
        extras: np.ndarray,
        elements: Sequence[int],
        charge_powers: int = 0,
    ) -> None:
        graphs = [conformer for m in molecules for conformer in m.conformers]
        self.num_conformers = np.array([len(m.conformers) for m in molecules])
        self._first = _starts(self.num_conformers)
        self._nodes = np.array([len(g.pos) for g in graphs])
        self._edges = np.array([len(g.ends) for g in graphs])
        self._node_start, self._edge_start = _starts(self._nodes), _starts(self._edges)
        self.sizes = self._nodes[self._first]
        self.z = np.concatenate([m.z for m in molecules for _ in m.conformers]).astype(np.uint8)
        self.pos = np.concatenate([g.pos for g in graphs])
        self.feat = np.concatenate([g.feat for g in graphs])
        self.ends = np.concatenate([g.ends for g in graphs])
        self.edge_feat = np.concatenate([g.edge_feat for g in graphs])
        self.offset = self.forces = None
        if any(g.offset is not None for g in graphs):
            self.offset = _joined([g.offset for g in graphs], self._edges, 0.0)
        if any(m.forces is not None for m in molecules):
            forces = [m.forces for m in molecules for _ in m.conformers]
            self.forces = _joined(forces, self._nodes, np.nan)
        self.descriptors = np.stack([m.descriptors for m in molecules])
        self.fingerprint = np.stack([m.fingerprint for m in molecules])
        self.extras = extras.astype(np.float32)
        self.counts = np.stack([np.bincount(m.z, minlength=119)[list(elements)] for m in molecules])
        ratios = np.array(elements)[:, None] / max(elements)
        one_hot = (np.arange(119)[:, None] == elements)[:, :, None]
        table = one_hot * ratios ** np.arange(charge_powers + 1)
        self._element_rows = table.reshape(119, -1).astype(np.float32)

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def feat_size(self) -> int:
        return self.feat.shape[1] + self._element_rows.shape[1]

    def batch(
        self, rows: np.ndarray, conformer: np.ndarray | int = 0, device: str = "cpu"
    ) -> Batch:
        """Those molecules, each in the conformer of that number, counted round."""
        graphs = self._first[rows] + conformer % self.num_conformers[rows]
        sizes, edge_counts = self._nodes[graphs], self._edges[graphs]
        nodes = _ranges(self._node_start[graphs], sizes)
        edges = _ranges(self._edge_start[graphs], edge_counts)

        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array.astype(np.float32, copy=False)).to(device)

        ends = self.ends.take(edges, axis=0)
        shift = np.repeat(_starts(sizes), edge_counts)
        src, dst = (torch.from_numpy(ends[:, end] + shift).to(device) for end in (0, 1))
        offset = None if self.offset is None else tensor(self.offset.take(edges, axis=0))
        feat = np.concatenate([self.feat.take(nodes, 0), self._element_rows[self.z[nodes]]], axis=1)
        return Batch(
            edges=Edges(src, dst, len(nodes), offset=offset),
            feat=tensor(feat),
            pos=tensor(self.pos.take(nodes, axis=0)),
            edge_feat=tensor(self.edge_feat.take(edges, axis=0)),
            owner=torch.from_numpy(np.repeat(np.arange(len(rows)), sizes)).to(device),
            sizes=tensor(sizes[:, None]),
            descriptors=tensor(self.descriptors[rows]),
            fingerprint=tensor(self.fingerprint[rows]),
            extras=tensor(self.extras[rows]),
            forces=None if self.forces is None else tensor(self.forces[nodes]),
        )

    def chunks(self, edges_per_chunk: int = EDGES_PER_CHUNK) -> Iterator[np.ndarray]:
        """All row numbers in order, in runs of similar cost."""
        cost = np.cumsum(self._edges[self._first] + self.sizes) // edges_per_chunk
        yield from np.split(np.arange(len(self)), np.flatnonzero(np.diff(cost)) + 1)


def _starts(counts: np.ndarray) -> np.ndarray:
    return np.cumsum(counts) - counts


def _ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.arange(counts.sum()) + np.repeat(starts - _starts(counts), counts)


def _joined(parts: list[np.ndarray | None], counts: np.ndarray, fill: float) -> np.ndarray:
    pairs = zip(parts, counts, strict=True)
    return np.concatenate([np.full((n, 3), fill) if p is None else p for p, n in pairs], dtype="f4")
