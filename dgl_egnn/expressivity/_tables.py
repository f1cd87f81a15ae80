"""The cells of the three tables: our model for each, what theory forces, what was published."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from dgl_egnn.expressivity._experiments import (
    body_order_experiment,
    depth_experiment,
    rotation_experiment,
)
from dgl_egnn.expressivity._measures import Training
from dgl_egnn.nn import EGNNConv, GVPConv, MACEConv, PaiNNConv, TFNConv
from dgl_egnn.nn._registry import backbone_class

_ORIGINAL_EGNN = {"epsilon": None, "squared_distance": True, "residual": True}
_LAYERS: dict[str, Any] = {"painn": PaiNNConv, "gvp": GVPConv, "tfn": TFNConv}


class _EquivariantFeatures(nn.Module):
    """An embedding and one layer, whose scalars, vectors and tensors are returned side by side."""

    def __init__(self, model: str, in_size: int, size: int, **options: Any) -> None:
        super().__init__()
        self.embed = nn.Linear(in_size, size)
        self.layer: nn.Module
        if model == "egnn":
            self.layer = EGNNConv(size, size, size, **options)
        elif model == "mace":
            self.layer = MACEConv(size, in_size, **options)
        else:
            self.layer = _LAYERS[model](size, **options)

    def forward(self, graph: Any, feat: Tensor, pos: Tensor) -> Tensor:
        species = {"species": feat} if isinstance(self.layer, MACEConv) else {}
        scalars, others = self.layer(graph, self.embed(feat), pos, **species)
        parts = others if isinstance(others, list) else [others]
        return torch.cat([scalars, *(part.flatten(1) for part in parts)], dim=1)


@dataclass(frozen=True)
class Cell:
    table: str  # "depth", "rotation" or "body"
    row: str
    column: int
    separable: bool  # Whether generic weights separate the pair; if not, no weights do.
    published: int | None  # Mean accuracy in Joshi et al. 2023.
    model: str
    options: dict[str, Any] = field(default_factory=dict)

    def measure(self, width: int, training: Training | None = None) -> float:
        """The feature gap or, after training, the mean accuracy."""

        def backbone(in_size: int, num_layers: int = 1) -> nn.Module:
            kind: Any = backbone_class(self.model)
            return kind(in_size, width, num_layers, **self.options)

        def layer(in_size: int) -> nn.Module:
            return _EquivariantFeatures(self.model, in_size, width, **self.options)

        columns = [self.column]
        if self.table == "depth":
            return depth_experiment(backbone, 4, columns, training=training)[self.column]
        if self.table == "rotation":
            return rotation_experiment(layer, columns, training=training)[self.column]
        return body_order_experiment(backbone, columns, training=training)[self.column]


def _depth() -> Iterator[Cell]:
    rows: list[tuple[str, str, dict[str, Any], int | None, list[Any]]] = [
        # The fourth entry is the first depth that separates.
        ("SchNet", "schnet", {}, None, [50] * 5),
        ("DimeNet++", "dimenet", {}, None, [50] * 5),
        ("EGNN", "egnn", _ORIGINAL_EGNN, 3, [50, 50, 50, 50, 100]),
        ("PaiNN", "painn", {}, 3, [None] * 5),
        ("GVP", "gvp", {}, 3, [50, 100, 100, 100, 100]),
        ("TFN", "tfn", {}, 5, [50, 50, 50, 80, 85]),
        # MACE's default factor suits some 15 neighbours, and here would fade a signal at each hop.
        ("MACE", "mace", {"hidden_order": 2, "message_scale": 0.25}, 3, [50, 90, 90, 95, 95]),
    ]
    for row, model, options, first, scores in rows:
        for depth, score in enumerate(scores, start=2):
            separable = first is not None and depth >= first
            yield Cell("depth", row, depth, separable, score, model, options)


def _rotation() -> Iterator[Cell]:
    rows: list[tuple[str, str, dict[str, Any]]] = [
        ("EGNN", "egnn", _ORIGINAL_EGNN),
        ("PaiNN", "painn", {}),
        ("GVP", "gvp", {}),
    ]
    orders = (1, 2, 3, 5, 10)
    rows += [(f"TFN, L={n}", "tfn", {"max_order": n}) for n in orders]
    rows += [(f"MACE, L={n}", "mace", {"max_order": n, "body_order": 3}) for n in orders]
    for row, model, options in rows:
        for fold in (2, 3, 5, 10):
            separable = options.get("max_order", 1) >= fold
            score = None if model == "painn" else 100 if separable else 50
            yield Cell("rotation", row, fold, separable, score, model, options)


def _body() -> Iterator[Cell]:
    rows: list[tuple[str, str, dict[str, Any], int, list[Any]]] = [
        # The fourth entry is the highest order of counterexample that is separated.
        ("SchNet", "schnet", {}, 1, [50, 50, 50]),
        ("EGNN", "egnn", _ORIGINAL_EGNN, 1, [50, 50, 50]),
        ("TFN", "tfn", {}, 1, [50, 50, 50]),
        ("DimeNet++", "dimenet", {}, 4, [100, 50, 50]),
        ("PaiNN", "painn", {}, 2, [None] * 3),
        ("GVP", "gvp", {}, 2, [100, 50, 50]),
        ("MACE, body order 3", "mace", {"body_order": 3}, 2, [100, 50, 50]),
        ("MACE, body order 4", "mace", {"body_order": 4}, 3, [100, 100, 50]),
        ("MACE, body order 5", "mace", {"body_order": 5}, 4, [100, 100, 100]),
    ]
    for row, model, options, highest, scores in rows:
        for order, score in enumerate(scores, start=2):
            yield Cell("body", row, order, order <= highest, score, model, options)


CELLS = (*_depth(), *_rotation(), *_body())
