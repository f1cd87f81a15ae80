"""Pairs of DGLGraphs that are hard to tell apart, with ``ndata["z"]`` and float64 ``"pos"``."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from dgl_egnn._dgl import dgl
from dgl_egnn.nn._base import check_sizes

Pair = tuple[Any, Any]
Point = tuple[float, float, float]

_BOND = 1.5


def k_chains(k: int) -> Pair:
    """k nodes in a line, and two ends bent to the same side or to opposite sides.

    GWL needs ⌊k/2⌋ + 1 rounds, and no invariant model can tell them apart.
    """
    check_sizes(2, k=k)
    line = [(_BOND * i, 0.0, 0.0) for i in range(k)]
    edges = [(i, i + 1) for i in range(k + 1)]
    same, opposite = (
        _graph([(-0.9, 1.2, 0.0), *line, (line[-1][0] + 0.9, y, 0.0)], edges) for y in (1.2, -1.2)
    )
    return same, opposite


def rotated_stars(fold: int) -> Pair:
    """A planar star of ``fold`` equal spokes, and the same star turned about its axis.

    Pooled tensors of an order below ``fold`` are the same for both. The centre has its own type,
    because otherwise the odd orders of a linear layer cancel in pooling.
    """
    check_sizes(2, fold=fold)
    first, second = (
        _star(_ring([360 * (i + turn) / fold for i in range(fold)], _BOND, 0.0), centre=1)
        for turn in (0.0, 0.4)
    )
    return first, second


def body_order_stars(order: int) -> Pair:
    """Two stars that descriptors of ``order`` nodes confuse, and those of one more do not.

    ``order`` is 2, 3 or 4. The last two follow Pozdnyakov et al. 2020.
    """
    if order == 2:
        first, second = (_star(_ring([0, angle], _BOND, 0.0)) for angle in (90, 120))
    elif order == 3:
        shared = [(1.4, 0.0, -0.5), (0.9, 0.8, 0.9), (-0.9, -0.8, 0.9)]
        first, second = (_star([*shared, (0.0, y, -0.7)]) for y in (1.1, -1.1))
    elif order == 4:
        # The triangle must be scalene: an isosceles one makes the stars rotated copies.
        shared = _ring([0, 70, 200], 1.3, 0.7) + _ring([40, 110, 240], 1.3, -0.7)
        first, second = (_star([*shared, (0.0, 0.0, z)]) for z in (1.6, -1.6))
    else:
        raise ValueError(f"order must be 2, 3 or 4, not {order!r}")
    return first, second


def _ring(degrees: Sequence[float], radius: float, z: float) -> list[Point]:
    return [(radius * math.cos(a), radius * math.sin(a), z) for a in map(math.radians, degrees)]


def _star(leaves: list[Point], centre: int = 0) -> Any:
    graph = _graph([(0.0, 0.0, 0.0), *leaves], [(0, i + 1) for i in range(len(leaves))])
    graph.ndata["z"][0] = centre
    return graph


def _graph(points: list[Point], edges: list[tuple[int, int]]) -> Any:
    u, v = torch.tensor(edges).T
    graph = dgl.graph((torch.cat([u, v]), torch.cat([v, u])), num_nodes=len(points))
    graph.ndata["z"] = torch.zeros(len(points), dtype=torch.int64)
    graph.ndata["pos"] = torch.tensor(points, dtype=torch.float64)
    return graph
