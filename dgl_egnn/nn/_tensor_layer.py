"""The Clebsch–Gordan convolution that TFN and MACE share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from dgl_egnn.graph.edges import Edges
from dgl_egnn.nn._base import check_sizes
from dgl_egnn.nn._bessel import bessel_basis, polynomial_envelope
from dgl_egnn.nn._constants import constant
from dgl_egnn.nn._geometric import (
    GeometricLayer,
    Geometry,
    check_channels,
    dense,
    require_positive,
)
from dgl_egnn.nn._harmonics import clebsch_gordan, spherical_harmonics


class TensorLayer(GeometricLayer):
    """A layer on spherical tensors, kept as a list of (N, 2l+1, size) for l from 0.

    Order l has the parity (−1)^l of the harmonics, so reflections leave the scalars unchanged.
    """

    def __init__(
        self,
        size: int,
        edge_feat_size: int,
        cutoff: float,
        num_radial: int,
        max_order: int,
        in_order: int,
        out_order: int | None,
    ) -> None:
        super().__init__(size, edge_feat_size, cutoff, num_radial)
        out_order = max_order if out_order is None else out_order
        check_sizes(0, max_order=max_order, in_order=in_order, out_order=out_order)
        if max(in_order, out_order) > max_order:
            raise ValueError(
                f"in_order={in_order} and out_order={out_order} cannot exceed max_order={max_order}"
            )
        self.max_order, self.in_order, self.out_order = max_order, in_order, out_order

    def _radial(self, length: Tensor) -> tuple[Tensor, Tensor]:
        x = length / self.cutoff
        return bessel_basis(x, self.num_radial), polynomial_envelope(x)

    def _prepare_tensors(
        self,
        graph: Any,
        node_feat: Tensor,
        pos: Tensor,
        edge_feat: Tensor | None,
        tensors: Sequence[Tensor],
    ) -> tuple[Edges, Geometry, list[Tensor], list[Tensor]]:
        edges, geometry = self._prepare(graph, node_feat, pos, edge_feat)
        if isinstance(tensors, Tensor) or len(tensors) != self.in_order:
            raise ValueError(f"tensors must be a list of in_order={self.in_order} tensors")
        for index, tensor in enumerate(tensors):
            check_channels(f"tensors[{index}]", tensor, edges.num_src, 2 * index + 3, self.size)
        harmonics = spherical_harmonics(geometry.unit, self.max_order)
        return edges, geometry, harmonics, [node_feat.unsqueeze(1), *tensors]


class TensorConvolution(nn.Module):
    """A_i = scale · W Σ_j (W h_j) ⊗ Y(u_ij), with a radial weight for each path and channel."""

    def __init__(
        self, layer: TensorLayer, out_order: int, radial_sizes: Sequence[int], scale: float
    ) -> None:
        super().__init__()
        if not isinstance(radial_sizes, list | tuple):
            raise ValueError(f"radial_sizes must be a list of widths, not {radial_sizes!r}")
        check_sizes(1, **{f"radial_sizes[{i}]": width for i, width in enumerate(radial_sizes)})
        require_positive(message_scale=scale)
        size = layer.size
        self.scale = scale
        self.paths = [
            (l1, l2, l3)
            for l3 in range(out_order + 1)
            for l1 in range(layer.in_order + 1)
            for l2 in range(abs(l1 - l3), min(l1 + l3, layer.max_order) + 1, 2)
        ]
        for path in self.paths:  # Reports a missing e3nn now, not in the middle of training.
            clebsch_gordan(*path)
        self.source = order_maps(size, layer.in_order)
        widths = [layer.num_radial + layer.edge_feat_size, *radial_sizes]
        steps: list[nn.Module] = []
        for inputs, outputs in zip(widths, widths[1:], strict=False):
            steps += [dense(inputs, outputs, gain=1.4 if steps else 1.0), nn.SiLU()]
        self.radial = nn.Sequential(*steps)
        self.path_weights = dense(widths[-1], len(self.paths) * size, bias=False)
        self.mix = nn.ModuleList(
            dense(size * sum(path[2] == order for path in self.paths), size, bias=False)
            for order in range(out_order + 1)
        )

    def forward(
        self, edges: Edges, geometry: Geometry, harmonics: list[Tensor], h: list[Tensor]
    ) -> list[Tensor]:
        sent = [w(x).index_select(0, edges.src) for w, x in zip(self.source, h, strict=True)]
        hidden = self.radial(geometry.basis) * (geometry.envelope * self.scale)
        rows = self.path_weights.weight.chunk(len(self.paths))
        sums: list[list[Tensor]] = [[] for _ in self.mix]
        for (l1, l2, l3), row in zip(self.paths, rows, strict=True):
            weight = linear(hidden, row).unsqueeze(1)
            # The harmonics meet the coefficients first, since neither has channels.
            coupling = harmonics[l2] @ constant(_by_harmonic, l1, l2, l3, like=hidden)
            coupling = coupling.unflatten(1, (2 * l3 + 1, 2 * l1 + 1))
            if l2 == 0:
                message = sent[l1] * weight
            elif l1 == 0:
                message = coupling * (sent[0] * weight)
            elif l1 < l3:
                message = torch.bmm(coupling, sent[l1] * weight)
            else:
                message = torch.bmm(coupling, sent[l1]) * weight
            sums[l3].append(edges.sum(message))
        return [mix(torch.cat(parts, dim=2)) for mix, parts in zip(self.mix, sums, strict=True)]


def order_maps(size: int, max_order: int, gain: float = 1.0) -> nn.ModuleList:
    """One map between channels for each order, which is all that equivariance allows."""
    return nn.ModuleList(dense(size, size, bias=False, gain=gain) for _ in range(max_order + 1))


def _by_harmonic(l1: int, l2: int, l3: int) -> np.ndarray:
    return clebsch_gordan(l1, l2, l3).transpose(1, 2, 0).reshape(2 * l2 + 1, -1)
