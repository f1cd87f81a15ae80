"""What the layers and backbones with fixed coordinates and a cutoff share."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from dgl_egnn.graph.edges import Edges, as_edges, lengths
from dgl_egnn.nn._base import (
    Backbone,
    Layer,
    check_positive,
    check_rows,
    check_sizes,
    checked_edge_feat,
)
from dgl_egnn.nn._radial import GaussianBasis, cosine_envelope

_COINCIDENT = 1e-6
"""Å. A shorter edge has no direction."""
_NORM_GUARD = 1e-4
"""Rounds the tip of ‖v‖. Symmetric atoms have v = 0, and forces must not jump there."""


class Geometry(NamedTuple):
    """What a layer needs of the coordinates. A backbone computes it once for all its layers."""

    unit: Tensor  # (E, 3) from source to destination; zero between coincident nodes.
    basis: Tensor  # (E, num_radial + edge_feat_size)
    envelope: Tensor  # (E, 1)


class GeometricLayer(Layer):
    """A layer whose messages depend on edge vectors, and fade to zero at the cutoff."""

    def __init__(self, size: int, edge_feat_size: int, cutoff: float, num_radial: int) -> None:
        super().__init__()
        check_sizes(1, size=size, num_radial=num_radial)
        check_sizes(0, edge_feat_size=edge_feat_size)
        require_positive(cutoff=cutoff)
        self.size, self.edge_feat_size = size, edge_feat_size
        self.cutoff, self.num_radial = cutoff, num_radial

    def _radial(self, length: Tensor) -> tuple[Tensor, Tensor]:
        """The basis and the envelope."""
        basis = GaussianBasis(self.num_radial, self.cutoff)(length)
        return basis, cosine_envelope(length, self.cutoff)

    def _geometry(self, edges: Edges, pos: Tensor, edge_feat: Tensor | None) -> Geometry:
        check_rows("pos", pos, edges.num_src, 3)
        edge_feat = checked_edge_feat(edge_feat, edges, self.edge_feat_size)
        length, unit = polar(edges.vectors(pos))
        basis, envelope = self._radial(length)
        if edge_feat is not None:
            basis = torch.cat([basis, edge_feat], dim=1)
        return Geometry(unit, basis, envelope.unsqueeze(1))

    def _prepare(
        self, graph: Any, node_feat: Tensor, pos: Tensor, edge_feat: Tensor | None
    ) -> tuple[Edges, Geometry]:
        edges = as_edges(graph, node_feat.device)
        check_rows("node_feat", node_feat, edges.num_src, self.size)
        return edges, self._geometry(edges, pos, edge_feat)


class EmbeddingBackbone(Backbone):
    """A backbone that starts with an affine map of the node features."""

    def __init__(
        self, in_size: int, hidden_size: int, num_layers: int, edge_feat_size: int
    ) -> None:
        super().__init__()
        check_sizes(1, in_size=in_size, hidden_size=hidden_size, num_layers=num_layers)
        check_sizes(0, edge_feat_size=edge_feat_size)
        self.in_size, self.out_size, self.edge_feat_size = in_size, hidden_size, edge_feat_size
        # Between the scale that suits one-hot inputs and the scale that suits dense ones.
        self.embed = dense(in_size, hidden_size, gain=0.6 * in_size**0.25)

    def _embedded(self, feat: Tensor) -> Tensor:
        check_rows("feat", feat, len(feat), self.in_size)
        return self.embed(feat)


def dense(inputs: int, outputs: int, *, bias: bool = True, gain: float = 1.0) -> nn.Linear:
    """A linear map that at first multiplies the size of a typical entry by ``gain``."""
    layer = nn.Linear(inputs, outputs, bias=bias)
    limit = gain * (3 / inputs) ** 0.5
    nn.init.uniform_(layer.weight, -limit, limit)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def polar(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """The lengths and directions of (E, 3) vectors."""
    length = lengths(vectors)
    inverse = (length > _COINCIDENT) / length.clamp(min=_COINCIDENT)
    return length, vectors * inverse.unsqueeze(1)


def channel_norms(tensors: Tensor) -> Tensor:
    """(N, C) smooth norms of (N, components, C) vectors or tensors."""
    return ((tensors * tensors).sum(1) + _NORM_GUARD).sqrt()


def check_channels(name: str, tensor: Tensor, *shape: int) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
    if tensor.shape != shape:
        raise ValueError(f"{name} has shape {tuple(tensor.shape)}, but needs {shape}")


def require_positive(**values: float) -> None:
    for name, value in values.items():
        if value is None:
            raise ValueError(f"{name} must be a positive number for this model, not None")
    check_positive(**values)
