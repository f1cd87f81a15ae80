"""Finding a model's weight matrices, and the role and depth of each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from dgl_egnn.nn._base import Layer

_DGL_ROLES = {"edge_mlp": "message", "coord_mlp": "coord"}


@dataclass(frozen=True)
class Weight:
    """One matrix. ``layer`` is the number of layers for the head's, and 0 for an embedding."""

    name: str
    role: str
    layer: int
    coefficient: int  # w(W): the number of layers from this one on, plus one.
    matrix: Callable[[], Tensor]  # Read anew each time, since it may be a view.
    module: nn.Module


def find_weights(model: nn.Module, head: nn.Module | None = None) -> list[Weight]:
    """List the matrices in the order in which their modules were registered.

    Layers are our own and ``dgl.nn``'s convolutions. What comes before the first is the embedding,
    and what comes after the last, or lies in ``head``, is the head.
    """
    found: list[tuple[str, str | None, int, Callable[[], Tensor], nn.Module]] = []
    seen: set[int] = set()
    depth = 0

    def visit(module: nn.Module, name: str, role: str | None) -> None:
        nonlocal depth
        if id(module) in seen:
            return
        seen.add(id(module))
        role = "out" if module is head else role
        starts = role is None and _is_layer(module)
        depth += starts
        roles = getattr(module, "roles", _DGL_ROLES) if starts else {}
        for key, matrix in _own_matrices(module, seen):
            own = roles.get(key, "node") if starts else role
            found.append((f"{name}{key}", own, depth, matrix, module))
        for key, child in module.named_children():
            if key != "parametrizations":
                visit(child, f"{name}{key}.", roles.get(key, "node") if starts else role)

    visit(model, "", None)
    if head is not None:
        visit(head, "head.", "out")
    weights = []
    for name, role, before, matrix, module in found:
        if role is None:
            role = "out" if before == depth else "node" if before else "embed"
        layer = depth if role == "out" else max(before - 1, 0)
        weights.append(Weight(name, role, layer, depth - layer + 1, matrix, module))
    return weights


def exact_norm(matrix: Tensor) -> float:
    """The largest singular value, by a float64 SVD."""
    return float(torch.linalg.matrix_norm(matrix.detach().cpu().double(), 2))


def _is_layer(module: nn.Module) -> bool:
    return isinstance(module, Layer) or any(
        kind.__module__.startswith("dgl.nn.pytorch.conv") and kind.__name__.endswith("Conv")
        for kind in type(module).__mro__
    )


def _own_matrices(module: Any, seen: set[int]) -> Iterator[tuple[str, Callable[[], Tensor]]]:
    parameters = dict(module.named_parameters(recurse=False))
    if hasattr(module, "weight_views") and "weight" in parameters:  # e3nn keeps them flat.
        for index, _ in enumerate(module.weight_views()):
            yield f"weight[{index}]", partial(_view, module, index)
        return
    for key in getattr(module, "parametrizations", {}):
        parameters[key] = getattr(module, key)
    for key, parameter in parameters.items():
        if parameter.ndim >= 2 and parameter.numel() and id(parameter) not in seen:
            if isinstance(parameter, nn.Parameter):
                seen.add(id(parameter))
            yield key, partial(_attribute, module, key)


def _attribute(module: nn.Module, key: str) -> Tensor:
    return getattr(module, key).flatten(1)


def _view(module: Any, index: int) -> Tensor:
    view = list(module.weight_views())[index]
    return view.reshape(-1, view.shape[-1])
