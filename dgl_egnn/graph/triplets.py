"""Paths k → j → i of two edges, and sums over them."""

import torch
from torch import Tensor

from dgl_egnn.graph.edges import Edges

_SAME_IMAGE = 1e-3
"""Å. Two lattice offsets either cancel up to rounding, or differ by a whole lattice vector."""


class Triplets:
    """Every pair of an edge k → j and an edge j → i.

    The pairs at one node j fill a dense outgoing × incoming block. Nodes of equal degrees are
    grouped, so a sum over the pairs is a few batched matrix products without padding, and
    nothing of size triplets × width is ever stored.

    Attributes:
        first, second: (T,) the numbers of the edges k → j and j → i.
        onward: (T,) False where the second edge only returns along the first. A step to
            another periodic image of k is no return.
    """

    def __init__(self, edges: Edges) -> None:
        if edges.num_src != edges.num_dst:
            raise ValueError("triplets need a whole graph, not a block")
        base = len(edges) + 1
        degrees = edges.degree * base + torch.bincount(edges.src, minlength=edges.num_src)
        ordered, nodes = degrees.sort(stable=True)
        rank = nodes.argsort()
        self._incoming = rank[edges.dst].argsort(stable=True)
        outgoing = rank[edges.src].argsort(stable=True)
        self._restore = outgoing.argsort()
        keys, counts = ordered.unique_consecutive(return_counts=True)
        self._groups = [
            (count, *divmod(key, base))
            for key, count in zip(keys.tolist(), counts.tolist(), strict=True)
        ] or [(0, 0, 0)]
        self._arrivals = [count * ins for count, ins, _ in self._groups]
        arriving = self._incoming.split(self._arrivals)
        leaving = outgoing.split([count * outs for count, _, outs in self._groups])
        first, second = [], []
        for (count, ins, outs), kj, ji in zip(self._groups, arriving, leaving, strict=True):
            first.append(kj.view(count, 1, ins).expand(count, outs, ins).flatten())
            second.append(ji.view(count, outs, 1).expand(count, outs, ins).flatten())
        self.first, self.second = torch.cat(first), torch.cat(second)
        self.onward = edges.src[self.first] != edges.dst[self.second]
        if edges.offset is not None:
            shift = edges.offset[self.first] + edges.offset[self.second]
            self.onward |= shift.abs().amax(1) > _SAME_IMAGE

    def sum(self, weights: Tensor, values: Tensor) -> Tensor:
        """For each edge j → i, Σ_k Σ_l ``weights[kji, l] * values[kj, l]``.

        Args:
            weights: (T, L), which should be zero where ``onward`` is False.
            values: (E, L, C).

        Returns:
            (E, C).
        """
        _, terms, width = values.shape
        blocks = weights.split([count * ins * outs for count, ins, outs in self._groups])
        arriving = values.index_select(0, self._incoming).split(self._arrivals)
        sums = [
            torch.bmm(
                block.reshape(count, outs, ins * terms), value.reshape(count, ins * terms, width)
            ).flatten(0, 1)
            for (count, ins, outs), block, value in zip(self._groups, blocks, arriving, strict=True)
        ]
        return torch.cat(sums).index_select(0, self._restore)
