"""PaiNN."""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from dgl_egnn.graph.edges import Edges
from dgl_egnn.nn._bessel import bessel_basis
from dgl_egnn.nn._geometric import (
    EmbeddingBackbone,
    GeometricLayer,
    Geometry,
    channel_norms,
    check_channels,
    dense,
    require_positive,
)
from dgl_egnn.nn._radial import cosine_envelope


class PaiNNConv(GeometricLayer):
    """The message and update blocks of PaiNN (Schütt et al. 2021)::

        f₁, f₂, f₃ = φ_s(s_j) ⊙ W(Bessel(d_ij), a_ij) · envelope(d_ij)
        s_i += Σ_j f₁                     v_i += Σ_j f₂ ⊙ v_j + f₃ u_ij
        a₁, a₂, a₃ = φ_h(s_i, ‖V v_i‖)
        s_i += a₁ + a₂ ⟨U v_i, V v_i⟩     v_i += a₃ U v_i

    u_ij is the direction from j to i. Under rotations, reflections and translations, s is
    invariant and v turns with the input.

    Args:
        size: number of scalars, and of vectors.
        edge_feat_size: width of a_ij.
        cutoff: where the cosine envelope ends, in Å.
        num_radial: number of Bessel functions.
        message_scale: a constant factor on both sums. The paper has 1.
    """

    roles = {"phi_s": "message", "filter": "message", "mix": "node", "phi_h": "node"}

    def __init__(
        self,
        size: int,
        edge_feat_size: int = 0,
        *,
        cutoff: float = 5.0,
        num_radial: int = 16,
        message_scale: float = 0.25,
    ) -> None:
        super().__init__(size, edge_feat_size, cutoff, num_radial)
        require_positive(message_scale=message_scale)
        self.message_scale = message_scale
        self.phi_s = nn.Sequential(dense(size, size), nn.SiLU(), dense(size, 3 * size))
        self.filter = dense(num_radial + edge_feat_size, 3 * size, gain=0.5)
        self.mix = dense(size, 2 * size, bias=False)  # U above V.
        self.phi_h = nn.Sequential(
            dense(2 * size, size), nn.SiLU(), dense(size, 3 * size, gain=0.5)
        )

    def forward(
        self,
        graph: Any,
        node_feat: Tensor,
        pos: Tensor,
        edge_feat: Tensor | None = None,
        vectors: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return the new scalars and vectors of the destination nodes.

        Args:
            graph: a homogeneous DGLGraph or a block, which is left untouched.
            node_feat: (N, size).
            pos: (N, 3), in Å.
            edge_feat: (E, edge_feat_size).
            vectors: (N, 3, size); zero if None.
        """
        edges, geometry = self._prepare(graph, node_feat, pos, edge_feat)
        if vectors is not None:
            check_channels("vectors", vectors, edges.num_src, 3, self.size)
        return self._update(edges, geometry, node_feat, vectors)

    def _radial(self, length: Tensor) -> tuple[Tensor, Tensor]:
        basis = bessel_basis(length / self.cutoff, self.num_radial)
        return basis, cosine_envelope(length, self.cutoff)

    def _update(
        self, edges: Edges, geometry: Geometry, s: Tensor, v: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        # The filter is affine, so the envelope can scale its few inputs, not its many outputs.
        fade = geometry.envelope * self.message_scale
        inputs = torch.cat([geometry.basis * fade, fade], dim=1)
        w1, w2, w3 = torch.cat([self.filter.weight, self.filter.bias.unsqueeze(1)], 1).chunk(3)
        s1, s2, s3 = self.phi_s(s).chunk(3, dim=1)
        s = s[: edges.num_dst] + edges.sum(s1.index_select(0, edges.src) * linear(inputs, w1))
        along = s3.index_select(0, edges.src) * linear(inputs, w3)
        message = along.unsqueeze(1) * geometry.unit.unsqueeze(2)
        if v is None:
            v = edges.sum(message)
        else:
            sent = (v * s2.unsqueeze(1)).index_select(0, edges.src)
            message = torch.addcmul(message, sent, linear(inputs, w2).unsqueeze(1))
            v = v[: edges.num_dst] + edges.sum(message)

        uv, vv = self.mix(v).chunk(2, dim=2)
        a1, a2, a3 = self.phi_h(torch.cat([s, channel_norms(vv)], dim=1)).chunk(3, dim=1)
        return s + a1 + a2 * (uv * vv).sum(1), v + a3.unsqueeze(1) * uv


class PaiNN(EmbeddingBackbone):
    """An embedding and a stack of :class:`PaiNNConv`, whose options it takes."""

    def __init__(
        self,
        in_size: int,
        hidden_size: int,
        num_layers: int,
        edge_feat_size: int = 0,
        *,
        cutoff: float = 5.0,
        num_radial: int = 16,
        message_scale: float = 0.25,
    ) -> None:
        super().__init__(in_size, hidden_size, num_layers, edge_feat_size)
        self.layers = nn.ModuleList(
            PaiNNConv(
                hidden_size,
                edge_feat_size,
                cutoff=cutoff,
                num_radial=num_radial,
                message_scale=message_scale,
            )
            for _ in range(num_layers)
        )

    def encode(self, edges: Edges, feat: Tensor, pos: Tensor, edge_feat: Tensor | None) -> Tensor:
        layers = cast(list[PaiNNConv], list(self.layers))
        geometry = layers[0]._geometry(edges, pos, edge_feat)
        s, v = self._embedded(feat), None
        for layer in layers:
            s, v = layer._update(edges, geometry, s, v)
        return s
