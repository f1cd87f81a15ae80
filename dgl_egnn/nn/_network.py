"""A backbone and a head, built from a description that a model file can hold."""

import inspect
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from dgl_egnn.graph.packed import Batch
from dgl_egnn.nn._head import Head
from dgl_egnn.nn._registry import backbone_class


@dataclass(frozen=True)
class Architecture:
    """Everything that decides a network's shape and function, with no defaults left implicit."""

    model: str
    in_size: int
    hidden_size: int
    num_layers: int
    edge_feat_size: int
    backbone_options: dict[str, Any]
    outputs: int
    readout: str
    extra_size: int
    descriptor_size: int
    fingerprint_size: int
    head_options: dict[str, Any]


def options_of(kind: type) -> dict[str, Any]:
    """A backbone's or head's keyword-only options, with their defaults."""
    parameters = inspect.signature(kind).parameters.values()
    return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}


class Network(nn.Module):
    def __init__(self, a: Architecture) -> None:
        super().__init__()
        self.backbone = backbone_class(a.model)(
            a.in_size, a.hidden_size, a.num_layers, a.edge_feat_size, **a.backbone_options
        )
        sizes = (a.extra_size, a.descriptor_size, a.fingerprint_size)
        self.head = Head(self.backbone.out_size, a.outputs, a.readout, *sizes, **a.head_options)

    def encode(self, batch: Batch) -> Tensor:
        return self.backbone(batch.edges, batch.feat, batch.pos, batch.edge_feat)

    def forward(self, batch: Batch) -> Tensor:
        """(branches, molecules, outputs); ``head.mix`` joins the branches."""
        return self.head(self.encode(batch), batch)
