"""The EGNN backbone."""

from typing import cast

from torch import Tensor, nn

from dgl_egnn.graph.edges import Edges
from dgl_egnn.nn._base import Backbone, check_rows, check_sizes, checked_edge_feat
from dgl_egnn.nn._egnn_conv import EGNNConv


class EGNN(Backbone):
    """A stack of :class:`EGNNConv`. With its defaults it is the model of Karczewski et al. 2024.

    Its output is invariant to rotations, reflections and translations. The last layer's
    coordinate update could not change that output, so it is not built.

    Args:
        in_size, hidden_size, num_layers, edge_feat_size: sizes.
        message_size: width of the messages; ``hidden_size`` if None.
        embed: start with a linear map of the node features. Residuals imply it.
        cutoff: as in the layer, but always by the input distances, which chose the edges.

    The other arguments are those of the layer.
    """

    def __init__(
        self,
        in_size: int,
        hidden_size: int,
        num_layers: int,
        edge_feat_size: int = 0,
        *,
        epsilon: float | None = 1.0,
        message_size: int | None = None,
        embed: bool = False,
        residual: bool = False,
        num_radial: int = 0,
        cutoff: float | None = None,
        squared_distance: bool = False,
        update_coords: bool = True,
        normalize: bool = False,
        message_scale: float = 1.0,
    ) -> None:
        super().__init__()
        check_sizes(1, in_size=in_size, hidden_size=hidden_size, num_layers=num_layers)
        self.in_size, self.out_size, self.edge_feat_size = in_size, hidden_size, edge_feat_size
        self.embed = nn.Linear(in_size, hidden_size) if embed or residual else None
        if self.embed is not None and normalize:
            nn.init.kaiming_uniform_(self.embed.weight)
        self.layers = nn.ModuleList(
            EGNNConv(
                in_size if i == 0 and self.embed is None else hidden_size,
                hidden_size if message_size is None else message_size,
                hidden_size,
                edge_feat_size,
                epsilon,
                residual=residual,
                num_radial=num_radial,
                cutoff=cutoff,
                squared_distance=squared_distance,
                update_coords=update_coords and i < num_layers - 1,
                normalize=normalize,
                message_scale=message_scale,
            )
            for i in range(num_layers)
        )

    def encode(self, edges: Edges, feat: Tensor, pos: Tensor, edge_feat: Tensor | None) -> Tensor:
        check_rows("feat", feat, edges.num_src, self.in_size)
        edge_feat = checked_edge_feat(edge_feat, edges, self.edge_feat_size)
        layers = cast(list[EGNNConv], list(self.layers))
        h = feat if self.embed is None else self.embed(feat)
        inputs, gate = layers[0]._edge_inputs(edges, (pos, pos), edge_feat)
        x = pos
        for layer in layers:
            if x is not pos and layer.radial is not None:
                inputs, _ = layer._edge_inputs(edges, (x, x), edge_feat)
            h, x = layer._update(edges, (h, h), (x, x), inputs, gate)
        return h
