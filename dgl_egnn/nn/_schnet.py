"""SchNet."""

import math
from typing import Any, cast

from torch import Tensor, nn
from torch.nn.functional import softplus

from dgl_egnn.graph.edges import Edges
from dgl_egnn.nn._geometric import EmbeddingBackbone, GeometricLayer, Geometry, dense


class ShiftedSoftplus(nn.Module):
    """log(½ + ½eˣ), which is 0 at 0 and has a slope below 1."""

    def forward(self, x: Tensor) -> Tensor:
        return softplus(x) - math.log(2)


class SchNetConv(GeometricLayer):
    """A continuous-filter interaction block (Schütt et al. 2018)::

        h_v ← h_v + φ_h(Σ_u W h_u ⊙ φ_filter(Gaussians(d_uv), a_uv) · envelope(d_uv))

    It sees distances alone, so no rotation, reflection or translation changes it.

    Args:
        size: width of h and of the filters.
        edge_feat_size: width of a_uv.
        cutoff: where the cosine envelope and the Gaussians end, in Å.
        num_radial: number of Gaussians.
    """

    roles = {"source": "message", "phi_filter": "message", "phi_h": "node"}

    def __init__(
        self, size: int, edge_feat_size: int = 0, *, cutoff: float = 5.0, num_radial: int = 24
    ) -> None:
        super().__init__(size, edge_feat_size, cutoff, num_radial)
        self.source = dense(size, size, bias=False)
        # Only two or three Gaussians are lit at a time, however many there are.
        first = dense(num_radial + edge_feat_size, size, gain=0.5 * num_radial**0.5)
        self.phi_filter = nn.Sequential(first, ShiftedSoftplus(), dense(size, size))
        self.phi_h = nn.Sequential(dense(size, size), ShiftedSoftplus(), dense(size, size))

    def forward(
        self, graph: Any, node_feat: Tensor, pos: Tensor, edge_feat: Tensor | None = None
    ) -> Tensor:
        """Return the new features of the destination nodes.

        Args:
            graph: a homogeneous DGLGraph or a block, which is left untouched.
            node_feat: (N, size).
            pos: (N, 3), in Å.
            edge_feat: (E, edge_feat_size).
        """
        return self._update(*self._prepare(graph, node_feat, pos, edge_feat), node_feat)

    def _update(self, edges: Edges, geometry: Geometry, h: Tensor) -> Tensor:
        filters = self.phi_filter(geometry.basis) * geometry.envelope
        total = edges.sum(self.source(h).index_select(0, edges.src) * filters)
        return h[: edges.num_dst] + self.phi_h(total)


class SchNet(EmbeddingBackbone):
    """An embedding and a stack of :class:`SchNetConv`, whose options it takes."""

    def __init__(
        self,
        in_size: int,
        hidden_size: int,
        num_layers: int,
        edge_feat_size: int = 0,
        *,
        cutoff: float = 5.0,
        num_radial: int = 24,
    ) -> None:
        super().__init__(in_size, hidden_size, num_layers, edge_feat_size)
        self.layers = nn.ModuleList(
            SchNetConv(hidden_size, edge_feat_size, cutoff=cutoff, num_radial=num_radial)
            for _ in range(num_layers)
        )

    def encode(self, edges: Edges, feat: Tensor, pos: Tensor, edge_feat: Tensor | None) -> Tensor:
        layers = cast(list[SchNetConv], list(self.layers))
        geometry = layers[0]._geometry(edges, pos, edge_feat)
        h = self._embedded(feat)
        for layer in layers:
            h = layer._update(edges, geometry, h)
        return h
