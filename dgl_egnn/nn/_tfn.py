"""Tensor field networks."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from dgl_egnn.graph.edges import Edges
from dgl_egnn.nn._geometric import EmbeddingBackbone, Geometry, channel_norms, dense
from dgl_egnn.nn._harmonics import spherical_harmonics
from dgl_egnn.nn._tensor_layer import TensorConvolution, TensorLayer


class TFNConv(TensorLayer):
    """A tensor field layer (Thomas et al. 2018), with a residual connection::

        A_i = W h_i + W Σ_j (W h_j) ⊗_{R(d_ij, a_ij)} Y(u_ij)
        h_i ← h_i + nonlinearity(A_i)

    ⊗ is the Clebsch–Gordan product, Y are the spherical harmonics of the direction from j to i,
    and R is a network on Bessel functions times a polynomial envelope. Only the paths with an
    even l₁ + l₂ + l₃ are kept, so the layer is equivariant to reflections as well as to
    rotations and translations. Needs the ``e3nn`` extra.

    Args:
        size: channels of each order.
        edge_feat_size: width of a_ij.
        cutoff: where the envelope ends, in Å.
        num_radial: number of Bessel functions.
        max_order: the highest order of Y.
        in_order, out_order: the highest orders of h before and after; None is ``max_order``.
        radial_sizes: hidden widths of R.
        nonlinearity: scalars get SiLU. Higher orders are scaled by a sigmoid of the scalars
            (``"gate"``), or of their own norms (``"norm"``, after the paper).
        message_scale: a constant factor on the sum.
    """

    roles = {"convolution": "message", "own": "node", "gates": "node"}

    def __init__(
        self,
        size: int,
        edge_feat_size: int = 0,
        *,
        cutoff: float = 5.0,
        num_radial: int = 8,
        max_order: int = 2,
        in_order: int = 0,
        out_order: int | None = None,
        radial_sizes: Sequence[int] = (32,),
        nonlinearity: str = "gate",
        message_scale: float = 0.25,
    ) -> None:
        super().__init__(size, edge_feat_size, cutoff, num_radial, max_order, in_order, out_order)
        if nonlinearity not in ("gate", "norm"):
            raise ValueError(f"nonlinearity must be 'gate' or 'norm', not {nonlinearity!r}")
        self.nonlinearity = nonlinearity
        self.convolution = TensorConvolution(self, self.out_order, radial_sizes, message_scale)
        self.own = nn.ModuleList(
            dense(size, size, bias=order == 0, gain=0.5)
            for order in range(min(in_order, self.out_order) + 1)
        )
        self.gates = nn.ModuleList(dense(size, size) for _ in range(self.out_order))

    def forward(
        self,
        graph: Any,
        node_feat: Tensor,
        pos: Tensor,
        edge_feat: Tensor | None = None,
        tensors: Sequence[Tensor] = (),
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the destination nodes' new scalars, and their tensors of orders from 1.

        Args:
            graph: a homogeneous DGLGraph or a block, which is left untouched.
            node_feat: (N, size).
            pos: (N, 3), in Å.
            edge_feat: (E, edge_feat_size).
            tensors: (N, 2l+1, size) for l from 1 to ``in_order``, in e3nn's basis. The first
                holds ordinary vectors.
        """
        h = self._update(*self._prepare_tensors(graph, node_feat, pos, edge_feat, tensors))
        return h[0].squeeze(1), h[1:]

    def _update(
        self, edges: Edges, geometry: Geometry, harmonics: list[Tensor], h: list[Tensor]
    ) -> list[Tensor]:
        a = self.convolution(edges, geometry, harmonics, h)
        kept = [x[: edges.num_dst] for x in h[: len(self.own)]]
        for order, (own, x) in enumerate(zip(self.own, kept, strict=True)):
            a[order] = a[order] + own(x)
        out = [silu(a[0])]
        for gate, x in zip(self.gates, a[1:], strict=True):
            scalars = a[0] if self.nonlinearity == "gate" else channel_norms(x).unsqueeze(1)
            out.append(x * torch.sigmoid(gate(scalars)))
        return [x + step for x, step in zip(kept, out, strict=False)] + out[len(kept) :]


class TFN(EmbeddingBackbone):
    """An embedding and a stack of :class:`TFNConv`, whose options it takes.

    The last layer builds scalars only, since nothing else could reach the output.
    """

    def __init__(
        self,
        in_size: int,
        hidden_size: int,
        num_layers: int,
        edge_feat_size: int = 0,
        *,
        cutoff: float = 5.0,
        num_radial: int = 8,
        max_order: int = 2,
        radial_sizes: Sequence[int] = (32,),
        nonlinearity: str = "gate",
        message_scale: float = 0.25,
    ) -> None:
        super().__init__(in_size, hidden_size, num_layers, edge_feat_size)
        self.layers = nn.ModuleList(
            TFNConv(
                hidden_size,
                edge_feat_size,
                cutoff=cutoff,
                num_radial=num_radial,
                max_order=max_order,
                in_order=max_order if i > 0 else 0,
                out_order=max_order if i < num_layers - 1 else 0,
                radial_sizes=radial_sizes,
                nonlinearity=nonlinearity,
                message_scale=message_scale,
            )
            for i in range(num_layers)
        )

    def encode(self, edges: Edges, feat: Tensor, pos: Tensor, edge_feat: Tensor | None) -> Tensor:
        layers = cast(list[TFNConv], list(self.layers))
        geometry = layers[0]._geometry(edges, pos, edge_feat)
        harmonics = spherical_harmonics(geometry.unit, layers[0].max_order)
        h = [self._embedded(feat).unsqueeze(1)]
        for layer in layers:
            h = layer._update(edges, geometry, harmonics, h)
        return h[0].squeeze(1)
