"""MACE."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from dgl_egnn.graph.edges import Edges
from dgl_egnn.nn._base import check_rows, check_sizes
from dgl_egnn.nn._geometric import EmbeddingBackbone, Geometry, dense
from dgl_egnn.nn._harmonics import spherical_harmonics
from dgl_egnn.nn._product_basis import basis_sizes, product_basis
from dgl_egnn.nn._tensor_layer import TensorConvolution, TensorLayer, order_maps

_MAX_BODY_ORDER = 5


class MACEConv(TensorLayer):
    """A higher-order equivariant layer (Batatia et al. 2022)::

        A_i = W Σ_j (W h_j) ⊗_{R(d_ij, a_ij)} Y(u_ij)
        B_i = every equivariant product of up to body_order − 1 copies of A_i, channel by channel
        h_i ← W Σ_η w_η(z_i) ⊙ B_iη + W(z_i) h_i

    A is as in :class:`TFNConv`. The weights w and W(z) are affine in z, the atom's species; for
    a one-hot z that is the paper's table for each element. The layer is equivariant to
    rotations, reflections and translations. Needs the ``e3nn`` extra.

    Args:
        size: channels of each order.
        species_size: width of z.
        edge_feat_size: width of a_ij.
        cutoff: where the envelope ends, in Å.
        num_radial: number of Bessel functions.
        max_order: the highest order of Y and of A.
        in_order, out_order: the highest orders of h before and after; None is ``max_order``.
        body_order: from 2 to 5; one more than the paper's correlation order.
        radial_sizes: hidden widths of R.
        message_scale: a constant factor on the sum, which keeps the powers of A in range.
    """

    roles = {"convolution": "message", "products": "node", "mix": "node", "own": "node"}

    def __init__(
        self,
        size: int,
        species_size: int,
        edge_feat_size: int = 0,
        *,
        cutoff: float = 5.0,
        num_radial: int = 8,
        max_order: int = 2,
        in_order: int = 0,
        out_order: int | None = None,
        body_order: int = 4,
        radial_sizes: Sequence[int] = (32, 32),
        message_scale: float = 0.125,
    ) -> None:
        super().__init__(size, edge_feat_size, cutoff, num_radial, max_order, in_order, out_order)
        check_sizes(1, species_size=species_size)
        check_sizes(2, body_order=body_order)
        if body_order > _MAX_BODY_ORDER:
            raise ValueError(f"body_order can be at most {_MAX_BODY_ORDER}, not {body_order}")
        self.species_size, self.body_order = species_size, body_order
        self.convolution = TensorConvolution(self, max_order, radial_sizes, message_scale)
        # In both kinds of weights the bias is shared by all species, and starts as the larger part.
        self.products = nn.ModuleList()
        for count in basis_sizes(max_order, body_order - 1, self.out_order):
            weights = dense(species_size, count * size, gain=0.3 * count**-0.5)
            nn.init.normal_(weights.bias, std=count**-0.5)
            self.products.append(weights)
        self.mix = order_maps(size, self.out_order)
        self.own = nn.ModuleList()
        for _ in range(min(in_order, self.out_order) + 1):
            weights = dense(species_size, size * size, gain=0.3 * size**-0.5)
            nn.init.eye_(weights.bias.view(size, size))
            self.own.append(weights)

    def forward(
        self,
        graph: Any,
        node_feat: Tensor,
        pos: Tensor,
        edge_feat: Tensor | None = None,
        tensors: Sequence[Tensor] = (),
        *,
        species: Tensor,
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the destination nodes' new scalars, and their tensors of orders from 1.

        Args:
            graph: a homogeneous DGLGraph or a block, which is left untouched.
            node_feat: (N, size).
            pos: (N, 3), in Å.
            edge_feat: (E, edge_feat_size).
            tensors: (N, 2l+1, size) for l from 1 to ``in_order``, in e3nn's basis. The first
                holds ordinary vectors.
            species: (N, species_size).
        """
        edges, geometry, harmonics, h = self._prepare_tensors(
            graph, node_feat, pos, edge_feat, tensors
        )
        check_rows("species", species, edges.num_src, self.species_size)
        h = self._update(edges, geometry, harmonics, h, species)
        return h[0].squeeze(1), h[1:]

    def _update(
        self,
        edges: Edges,
        geometry: Geometry,
        harmonics: list[Tensor],
        h: list[Tensor],
        species: Tensor,
    ) -> list[Tensor]:
        a = self.convolution(edges, geometry, harmonics, h)
        basis = product_basis(a, self.body_order - 1, self.out_order)
        species = species[: edges.num_dst]
        out = []
        for products, mix, b in zip(self.products, self.mix, basis, strict=True):
            weights = products(species).unflatten(1, (len(b), self.size)).transpose(0, 1)
            out.append(mix((b * weights.unsqueeze(1)).sum(0).transpose(0, 1)))
        for order, own in enumerate(self.own):
            matrices = own(species).unflatten(1, (self.size, self.size))
            out[order] = torch.baddbmm(out[order], h[order][: edges.num_dst], matrices)
        return out


class MACE(EmbeddingBackbone):
    """An embedding and a stack of :class:`MACEConv`, with the node features as the species.

    As in the paper, the result adds linear readouts of the earlier layers' scalars to a
    nonlinear one of the last layer's, which builds scalars only.

    Args:
        hidden_order: the highest order passed between layers. None is 1, or 0 if ``max_order``
            is 0.

    The other options are those of the layer.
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
        hidden_order: int | None = None,
        body_order: int = 4,
        radial_sizes: Sequence[int] = (32, 32),
        message_scale: float = 0.125,
    ) -> None:
        super().__init__(in_size, hidden_size, num_layers, edge_feat_size)
        check_sizes(0, max_order=max_order)
        hidden_order = min(max_order, 1) if hidden_order is None else hidden_order
        check_sizes(0, hidden_order=hidden_order)
        if hidden_order > max_order:
            raise ValueError(f"hidden_order={hidden_order} cannot exceed max_order={max_order}")
        self.layers = nn.ModuleList(
            MACEConv(
                hidden_size,
                in_size,
                edge_feat_size,
                cutoff=cutoff,
                num_radial=num_radial,
                max_order=max_order,
                in_order=hidden_order if i > 0 else 0,
                out_order=hidden_order if i < num_layers - 1 else 0,
                body_order=body_order,
                radial_sizes=radial_sizes,
                message_scale=message_scale,
            )
            for i in range(num_layers)
        )
        size = hidden_size
        self.readouts = nn.ModuleList(
            dense(size, size, bias=False, gain=0.5) for _ in range(num_layers - 1)
        )
        self.readouts.append(nn.Sequential(dense(size, size), nn.SiLU(), dense(size, size)))

    def encode(self, edges: Edges, feat: Tensor, pos: Tensor, edge_feat: Tensor | None) -> Tensor:
        layers = cast(list[MACEConv], list(self.layers))
        geometry = layers[0]._geometry(edges, pos, edge_feat)
        harmonics = spherical_harmonics(geometry.unit, layers[0].max_order)
        h = [self._embedded(feat).unsqueeze(1)]
        out = feat.new_zeros(len(feat), self.out_size)
        for layer, readout in zip(layers, self.readouts, strict=True):
            h = layer._update(edges, geometry, harmonics, h, feat)
            out = out + readout(h[0].squeeze(1))
        return out
