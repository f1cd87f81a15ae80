"""Symmetry checks for any module called as ``module(graph, feat, pos[, edge_feat])``.

The module returns a tensor or a tuple of tensors. Put it in evaluation mode first, and in
float64 for the sharpest check. ``tolerance`` is relative to the largest entry of each output:
1e-9 by default in float64, and 1e-4 otherwise. An output that is not finite, or outputs that are
all zero, fail: they would pass every comparison while proving nothing.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from dgl_egnn._dgl import dgl

__all__ = ["assert_batch_independent", "assert_equivariant", "assert_permutation_equivariant"]

_KINDS = ("scalar", "vector", "position")


def assert_equivariant(
    module: Callable[..., Any],
    graph: Any,
    feat: Tensor,
    pos: Tensor,
    edge_feat: Tensor | None = None,
    *,
    vectors: Tensor | None = None,
    outputs: Sequence[str] = ("scalar",),
    group: str = "O3",
    tolerance: float | None = None,
    seed: int = 0,
) -> None:
    """Check a translation, a rotation and, under ``"O3"``, a reflection.

    Args:
        vectors: (N, 3, ...) inputs that turn with ``pos``, passed on as ``vectors=``.
        outputs: what each output is. A ``"scalar"`` must not change, a ``"vector"`` must turn
            along its axis 1, and a ``"position"`` must move as ``pos`` does.
        group: ``"O3"``, or ``"SO3"`` for a module that tells mirror images apart.
    """
    if group not in ("O3", "SO3"):
        raise ValueError(f"group must be 'O3' or 'SO3', not {group!r}")
    kinds = [outputs] if isinstance(outputs, str) else list(outputs)
    if unknown := [kind for kind in kinds if kind not in _KINDS]:
        raise ValueError(f"outputs must be among {_KINDS}, not {unknown[0]!r}")
    original = _call(module, graph, feat, pos, edge_feat, vectors)
    if len(kinds) != len(original):
        raise ValueError(f"the module gave {len(original)} outputs, but {len(kinds)} are described")
    random, dim = torch.Generator().manual_seed(seed), pos.shape[1]
    rotation = torch.linalg.qr(torch.randn(dim, dim, generator=random, dtype=torch.float64)).Q
    rotation[0] *= rotation.det().sign()
    shift = torch.randn(dim, generator=random, dtype=torch.float64).to(pos)
    moves = {"translation": (torch.eye(dim), shift), "rotation": (rotation, 0 * shift)}
    if group == "O3":
        moves["reflection"] = torch.cat([-rotation[:1], rotation[1:]]), 0 * shift
    for name, (matrix, step) in moves.items():
        turned = None if vectors is None else _turn(matrix, vectors)
        actual = _call(module, graph, feat, _turn(matrix, pos) + step, edge_feat, turned)
        expected = []
        for kind, value in zip(kinds, original, strict=True):
            moved = value if kind == "scalar" else _turn(matrix, value)
            expected.append(moved + step if kind == "position" else moved)
        _compare(f"a {name}", actual, expected, tolerance)


def assert_permutation_equivariant(
    module: Callable[..., Any],
    graph: Any,
    feat: Tensor,
    pos: Tensor,
    edge_feat: Tensor | None = None,
    *,
    tolerance: float | None = None,
    seed: int = 0,
) -> None:
    """Check that renumbering the nodes and edges only renumbers outputs that have a row a node."""
    random = torch.Generator().manual_seed(seed)
    src, dst = (ends.long().cpu() for ends in graph.edges())
    nodes = torch.randperm(len(feat), generator=random)
    if torch.equal(nodes, torch.arange(len(feat))):
        nodes = nodes.roll(1)
    edges, new = torch.randperm(len(src), generator=random), nodes.argsort()
    shuffled = dgl.graph((new[src[edges]], new[dst[edges]]), num_nodes=len(feat)).to(graph.device)
    shuffled.ndata.update({key: value[nodes] for key, value in graph.ndata.items()})
    shuffled.edata.update({key: value[edges] for key, value in graph.edata.items()})
    expected = [value[nodes] for value in _node_rows(module, graph, feat, pos, edge_feat)]
    moved = None if edge_feat is None else edge_feat[edges]
    actual = _call(module, shuffled, feat[nodes], pos[nodes], moved)
    _compare("renumbering", actual, expected, tolerance)


def assert_batch_independent(
    module: Callable[..., Any],
    graph: Any,
    feat: Tensor,
    pos: Tensor,
    edge_feat: Tensor | None = None,
    *,
    tolerance: float | None = None,
    seed: int = 0,
) -> None:
    """Check that a distorted copy in the same batch and place changes no node's outputs."""
    noise = torch.randn(pos.shape, generator=torch.Generator().manual_seed(seed)).to(pos)
    expected = _node_rows(module, graph, feat, pos, edge_feat)
    batched = _call(
        module,
        dgl.batch([graph, graph]),
        torch.cat([feat[:1].expand_as(feat), feat]),
        torch.cat([pos + 0.3 * noise, pos]),
        None if edge_feat is None else torch.cat([edge_feat, edge_feat]),
    )
    _compare("batching", [value[len(feat) :] for value in batched], expected, tolerance)


def _turn(matrix: Tensor, value: Tensor) -> Tensor:
    if value.ndim < 2 or value.shape[1] != len(matrix):
        raise ValueError(f"vectors need {len(matrix)} entries on axis 1, not {tuple(value.shape)}")
    return torch.einsum("ij,nj...->ni...", matrix.to(value), value)


def _call(
    module: Callable[..., Any],
    graph: Any,
    feat: Tensor,
    pos: Tensor,
    edge_feat: Tensor | None,
    vectors: Tensor | None = None,
) -> list[Tensor]:
    extra = () if edge_feat is None else (edge_feat,)
    result = module(graph, feat, pos, *extra, **({} if vectors is None else {"vectors": vectors}))
    return [value.detach() for value in ([result] if isinstance(result, Tensor) else result)]


def _node_rows(
    module: Callable[..., Any], graph: Any, feat: Tensor, pos: Tensor, edge_feat: Tensor | None
) -> list[Tensor]:
    values = _call(module, graph, feat, pos, edge_feat)
    for index, value in enumerate(values):
        if value.shape[:1] != feat.shape[:1]:
            raise ValueError(f"output {index} has shape {tuple(value.shape)}, not one row a node")
    return values


def _compare(
    change: str, actual: list[Tensor], expected: list[Tensor], tolerance: float | None
) -> None:
    if not any(value.any() for value in expected):
        raise AssertionError("every output is zero, so the check would prove nothing")
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if not (got.isfinite().all() and wanted.isfinite().all()):
            raise AssertionError(f"output {index} is not finite")
        default = 1e-9 if wanted.dtype == torch.float64 else 1e-4
        limit = (default if tolerance is None else tolerance) * float(wanted.abs().max())
        if (error := float((got - wanted).abs().max())) > limit:
            raise AssertionError(
                f"output {index} is off by {error:.2g} after {change}; the limit is {limit:.2g}"
            )
