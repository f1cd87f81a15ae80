"""A message passing network that sees no geometry."""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from dgl_egnn.graph.edges import Edges, as_edges
from dgl_egnn.nn._base import Layer, check_rows, check_sizes, checked_edge_feat, mlp
from dgl_egnn.nn._geometric import EmbeddingBackbone


class MPNNConv(Layer):
    """Message passing with pair messages (Gilmer et al. 2017)::

        h_v ← h_v + φ_h(h_v, Σ_u φ_μ(h_u, h_v, a_uv))

    The update is a residual network, where the paper has a GRU. This is the EGNN layer without
    its coordinates, so comparing the two measures what geometry adds.

    Args:
        size: width of h and of the messages.
        edge_feat_size: width of a_uv.
    """

    roles = {"phi_mu": "message", "phi_h": "node"}

    def __init__(self, size: int, edge_feat_size: int = 0) -> None:
        super().__init__()
        check_sizes(1, size=size)
        check_sizes(0, edge_feat_size=edge_feat_size)
        self.size, self.edge_feat_size = size, edge_feat_size
        self.phi_mu = mlp(2 * size + edge_feat_size, size, size, last_activation=True)
        self.phi_h = mlp(2 * size, size, size)

    def forward(self, graph: Any, node_feat: Tensor, edge_feat: Tensor | None = None) -> Tensor:
        """Return the new features of the destination nodes.

        Args:
            graph: a homogeneous DGLGraph or a block, which is left untouched.
            node_feat: (N, size).
            edge_feat: (E, edge_feat_size).
        """
        edges = as_edges(graph, node_feat.device)
        check_rows("node_feat", node_feat, edges.num_src, self.size)
        edge_feat = checked_edge_feat(edge_feat, edges, self.edge_feat_size)
        h_dst = node_feat[: edges.num_dst]
        first, *rest = self.phi_mu
        first = cast(nn.Linear, first)
        # Splitting φ_μ's first matrix multiplies h once a node instead of once an edge.
        w_src, w_dst, w_edge = first.weight.split([self.size, self.size, self.edge_feat_size], 1)
        message = edges.add_ends(linear(node_feat, w_src), linear(h_dst, w_dst, first.bias))
        if edge_feat is not None:
            message = message + linear(edge_feat, w_edge)
        for step in rest:
            message = step(message)
        return h_dst + self.phi_h(torch.cat([h_dst, edges.sum(message)], dim=1))


class MPNN(EmbeddingBackbone):
    """An embedding and a stack of :class:`MPNNConv`, meant for graphs of bonds.

    It ignores the coordinates. ``cutoff`` and ``num_radial`` have no effect; they are accepted
    so that one call builds any backbone.
    """

    def __init__(
        self,
        in_size: int,
        hidden_size: int,
        num_layers: int,
        edge_feat_size: int = 0,
        *,
        cutoff: float | None = None,
        num_radial: int = 0,
    ) -> None:
        super().__init__(in_size, hidden_size, num_layers, edge_feat_size)
        self.layers = nn.ModuleList(
            MPNNConv(hidden_size, edge_feat_size) for _ in range(num_layers)
        )

    def encode(self, edges: Edges, feat: Tensor, pos: Tensor, edge_feat: Tensor | None) -> Tensor:
        h = self._embedded(feat)
        for layer in self.layers:
            h = layer(edges, h, edge_feat)
        return h
