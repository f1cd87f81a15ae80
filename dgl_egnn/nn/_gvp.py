"""GVP-GNN."""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, layer_norm, linear, silu

from dgl_egnn.graph.edges import Edges
from dgl_egnn.nn._base import check_sizes
from dgl_egnn.nn._geometric import (
    EmbeddingBackbone,
    GeometricLayer,
    Geometry,
    channel_norms,
    check_channels,
    dense,
)

Pair = tuple[Tensor, Tensor]

_VECTOR_GUARD = 0.1
"""Under the root of the vectors' normalization, so that it cannot undo their fading."""


class _Perceptron(nn.Module):
    """s' = σ(m) and v' = sigmoid(W_g m) ⊙ W_μ W_h v, where m = W_m (s, ‖W_h v‖)."""

    def __init__(self, inputs: tuple[int, int], outputs: tuple[int, int], activate: bool) -> None:
        super().__init__()
        width = max(inputs[1], outputs[1])
        self.activate = activate
        self.w_h = dense(inputs[1], width, bias=False)
        self.w_m = dense(inputs[0] + width, outputs[0])
        self.w_mu = dense(width, outputs[1], bias=False, gain=2.0)  # The gate starts near ½.
        self.w_g = dense(outputs[0], outputs[1])

    def forward(self, s: Tensor, v: Tensor) -> Pair:
        hidden = self.w_h(v)
        return self.finish(self.w_m(torch.cat([s, channel_norms(hidden)], dim=1)), hidden)

    def finish(self, m: Tensor, hidden: Tensor) -> Pair:
        v = self.w_mu(hidden) * torch.sigmoid(self.w_g(m)).unsqueeze(1)
        return silu(m) if self.activate else m, v


class GVPConv(GeometricLayer):
    """A layer of geometric vector perceptrons with vector gates (Jing et al. 2021)::

        x_i ← norm(x_i + mean_j GVP³(x_j, x_i, Gaussians(d_ij), a_ij, u_ij))
        x_i ← norm(x_i + GVP²(x_i))

    x = (s, v) holds scalars and vectors, and u_ij is the direction from j to i. Under
    rotations, reflections and translations, s is invariant and v turns with the input.

    So that forces are smooth, SiLU replaces ReLU, and the mean weights each edge by a cosine
    envelope and divides by 1 + the sum of those weights. The norm has no trained scale.

    Args:
        size: number of scalars.
        edge_feat_size: width of a_ij.
        cutoff: where the envelope and the Gaussians end, in Å.
        num_radial: number of Gaussians.
        vector_size: number of vectors; an eighth of ``size``, and at least 4, if None.
        dropout: the chance, in training, of dropping a scalar or a whole vector of an update.
    """

    roles = {"message": "message", "feedforward": "node"}

    def __init__(
        self,
        size: int,
        edge_feat_size: int = 0,
        *,
        cutoff: float = 5.0,
        num_radial: int = 16,
        vector_size: int | None = None,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(size, edge_feat_size, cutoff, num_radial)
        vector_size = max(size // 8, 4) if vector_size is None else vector_size
        check_sizes(1, vector_size=vector_size)
        if not isinstance(dropout, int | float) or not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, not {dropout!r}")
        self.vector_size, self.dropout = vector_size, dropout
        node, wide = (size, vector_size), (4 * size, 2 * vector_size)
        joined = (2 * size + num_radial + edge_feat_size, 2 * vector_size + 1)
        first = _Perceptron(joined, node, True)
        with torch.no_grad():  # Lets the geometry be heard beside the many node features.
            first.w_m.weight[:, 2 * size : 2 * size + num_radial] *= 0.5 * joined[0] ** 0.5
            first.w_h.weight[:, -1] *= joined[1] ** 0.5
        self.message = nn.ModuleList(
            [first, _Perceptron(node, node, True), _Perceptron(node, node, False)]
        )
        self.feedforward = nn.ModuleList(
            [_Perceptron(node, wide, True), _Perceptron(wide, node, False)]
        )

    def forward(
        self,
        graph: Any,
        node_feat: Tensor,
        pos: Tensor,
        edge_feat: Tensor | None = None,
        vectors: Tensor | None = None,
    ) -> Pair:
        """Return the new scalars and vectors of the destination nodes.

        Args:
            graph: a homogeneous DGLGraph or a block, which is left untouched.
            node_feat: (N, size).
            pos: (N, 3), in Å.
            edge_feat: (E, edge_feat_size).
            vectors: (N, 3, vector_size); zero if None.
        """
        edges, geometry = self._prepare(graph, node_feat, pos, edge_feat)
        if vectors is not None:
            check_channels("vectors", vectors, edges.num_src, 3, self.vector_size)
        return self._update(edges, geometry, node_feat, vectors)

    def _update(self, edges: Edges, geometry: Geometry, s: Tensor, v: Tensor | None) -> Pair:
        first, *rest = cast(list[_Perceptron], list(self.message))
        count = edges.num_dst
        # Splitting the first matrices multiplies x once a node instead of once an edge.
        v_src, v_dst, v_edge = first.w_h.weight.split(self.vector_size, dim=1)
        hidden = linear(geometry.unit.unsqueeze(2), v_edge)
        if v is None:
            v = s.new_zeros(count, 3, self.vector_size)
        else:
            hidden = hidden + edges.add_ends(linear(v, v_src), linear(v[:count], v_dst))
        others = first.w_m.in_features - 2 * self.size
        s_src, s_dst, s_edge = first.w_m.weight.split([self.size, self.size, others], dim=1)
        m = edges.add_ends(linear(s, s_src), linear(s[:count], s_dst, first.w_m.bias))
        m = torch.addmm(m, torch.cat([geometry.basis, channel_norms(hidden)], dim=1), s_edge.T)
        message = first.finish(m, hidden)
        for perceptron in rest:
            message = perceptron(*message)
        share = geometry.envelope / (1 + edges.sum(geometry.envelope)).index_select(0, edges.dst)
        mean = edges.sum(message[0] * share), edges.sum(message[1] * share.unsqueeze(2))

        step = x = self._add_and_normalize((s[:count], v[:count]), mean)
        for stage in self.feedforward:
            step = stage(*step)
        return self._add_and_normalize(x, step)

    def _add_and_normalize(self, x: Pair, step: Pair) -> Pair:
        ds, dv = step
        if self.training and self.dropout:
            ds = dropout(ds, self.dropout)
            dv = dv * dropout(torch.ones_like(dv[:, :1]), self.dropout)
        s, v = x[0] + ds, x[1] + dv
        power = v.square().sum(1, keepdim=True).mean(2, keepdim=True)
        return layer_norm(s, (self.size,)), v * (power + _VECTOR_GUARD).rsqrt()


class GVP(EmbeddingBackbone):
    """An embedding, a stack of :class:`GVPConv`, and a perceptron that returns only scalars.

    It takes the layer's options.
    """

    def __init__(
        self,
        in_size: int,
        hidden_size: int,
        num_layers: int,
        edge_feat_size: int = 0,
        *,
        cutoff: float = 5.0,
        num_radial: int = 16,
        vector_size: int | None = None,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(in_size, hidden_size, num_layers, edge_feat_size)
        layers = [
            GVPConv(
                hidden_size,
                edge_feat_size,
                cutoff=cutoff,
                num_radial=num_radial,
                vector_size=vector_size,
                dropout=dropout,
            )
            for _ in range(num_layers)
        ]
        self.layers = nn.ModuleList(layers)
        vector_size = layers[0].vector_size
        self.readout_vectors = dense(vector_size, vector_size, bias=False)
        self.readout = dense(hidden_size + vector_size, hidden_size)

    def encode(self, edges: Edges, feat: Tensor, pos: Tensor, edge_feat: Tensor | None) -> Tensor:
        layers = cast(list[GVPConv], list(self.layers))
        geometry = layers[0]._geometry(edges, pos, edge_feat)
        s, v = self._embedded(feat), None
        for layer in layers:
            s, v = layer._update(edges, geometry, s, v)
        return silu(self.readout(torch.cat([s, channel_norms(self.readout_vectors(v))], dim=1)))
