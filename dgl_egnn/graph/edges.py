"""A graph's edges, with the gather and scatter that message passing needs.

An edge u → v carries a message from its source u to its destination v, and its vector is
``pos[v] - pos[u]``.
"""

import weakref
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from dgl_egnn._dgl import DGLGraph, dgl
from dgl_egnn.kernels._plan import EdgePlan

ROOT_GUARD = 1e-16
"""Added under the root, so that the gradient of a length is finite at coincident nodes."""


def lengths(vectors: Tensor) -> Tensor:
    """Euclidean norms along the last axis, with finite gradients at zero."""
    return (vectors.square().sum(-1) + ROOT_GUARD).sqrt()


class Edges:
    """The structure of a graph or block, without its data.

    Args:
        src, dst: (E,) node numbers.
        num_src, num_dst: node counts. In a block the destinations are the first sources.
        offset: (E, 3) lattice vectors added to the edge vectors of a periodic system.
        use_dgl: gather and scatter with DGL's message passing where it can run. On the
            estimator's small batches, which are used once, PyTorch's indexing is quicker.
    """

    def __init__(
        self,
        src: Tensor,
        dst: Tensor,
        num_src: int,
        num_dst: int | None = None,
        offset: Tensor | None = None,
        use_dgl: bool = False,
    ) -> None:
        self.src, self.dst, self.offset = src.long(), dst.long(), offset
        self.num_src, self.use_dgl = num_src, use_dgl
        self.num_dst = num_src if num_dst is None else num_dst

    def __len__(self) -> int:
        return len(self.src)

    @cached_property
    def plan(self) -> EdgePlan:
        return EdgePlan(self.src, self.dst, self.num_src, self.num_dst)

    @cached_property
    def degree(self) -> Tensor:
        """(num_dst,) incoming edges of each node."""
        return torch.bincount(self.dst, minlength=self.num_dst)

    @cached_property
    def _bipartite(self) -> Any:
        counts = {"u": self.num_src, "v": self.num_dst}
        return dgl.heterograph({("u", "e", "v"): (self.src, self.dst)}, counts)

    def _dgl_handles(self, values: Tensor) -> bool:
        # PyPI's DGL has no CUDA, and its operators cannot be traced or transformed.
        traced = torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()
        floating = values.dtype in (torch.float32, torch.float64)
        return self.use_dgl and values.is_cpu and floating and len(self) > 0 and not traced

    def add_ends(self, at_src: Tensor, at_dst: Tensor) -> Tensor:
        """``at_src[u] + at_dst[v]`` for each edge."""
        if self._dgl_handles(at_src):
            return dgl.ops.u_add_v(self._bipartite, at_src.contiguous(), at_dst.contiguous())
        return at_src.index_select(0, self.src) + at_dst.index_select(0, self.dst)

    def sum(self, values: Tensor) -> Tensor:
        """Add (E, ...) values up at their destinations."""
        if self._dgl_handles(values):
            return dgl.ops.copy_e_sum(self._bipartite, values.contiguous())
        return values.new_zeros(self.num_dst, *values.shape[1:]).index_add(0, self.dst, values)

    def vectors(self, pos: Tensor, pos_dst: Tensor | None = None) -> Tensor:
        """(E, dim) vectors from source to destination."""
        ends = pos if pos_dst is None else pos_dst
        vectors = ends.index_select(0, self.dst) - pos.index_select(0, self.src)
        return vectors if self.offset is None else vectors + self.offset


_SEEN: "weakref.WeakKeyDictionary[Any, tuple[Any, Edges]]" = weakref.WeakKeyDictionary()


def as_edges(graph: Any, device: torch.device) -> Edges:
    """The edges of a DGLGraph on ``device``, prepared once and kept beside the graph."""
    if isinstance(graph, Edges):
        return graph
    if not isinstance(graph, DGLGraph):
        raise TypeError(f"graph must be a DGLGraph, not {type(graph).__name__}")
    index, edges = _SEEN.get(graph, (None, None))
    # DGL replaces a graph's index whenever nodes or edges are added or removed.
    if edges is None or index is not graph._graph or edges.src.device != device:
        if len(graph.canonical_etypes) != 1:
            raise ValueError("graph must be homogeneous: convert it with dgl.to_homogeneous")
        # What is kept must also serve later calls that record gradients.
        with torch.inference_mode(False):
            src, dst = (ends.to(device) for ends in graph.edges(order="eid"))
            edges = Edges(src, dst, graph.num_src_nodes(), graph.num_dst_nodes(), use_dgl=True)
        _SEEN[graph] = graph._graph, edges
    return edges
