"""The experiments on depth, tensor order and body order.

Each returns a feature gap for every column of its table or, given a :class:`Training`, the mean
of the best accuracies.
"""

from collections.abc import Callable, Iterable
from statistics import fmean

from torch import nn

from dgl_egnn.expressivity._measures import Build, Training, feature_gap, trained_accuracy
from dgl_egnn.expressivity._pairs import Pair, body_order_stars, k_chains, rotated_stars


def depth_experiment(
    build: Callable[[int, int], nn.Module],
    k: int = 4,
    depths: Iterable[int] | None = None,
    *,
    training: Training | None = None,
) -> dict[int, float]:
    """How many layers tell k-chains apart?

    Args:
        build: ``build(in_size, num_layers)`` makes a module with invariant outputs.
        depths: by default five, from one fewer than GWL needs.
    """
    pair = k_chains(k)

    def measure(depth: int) -> float:
        return _measure(lambda in_size: build(in_size, depth), pair, training)

    depths = range(k // 2, k // 2 + 5) if depths is None else depths
    return {depth: measure(depth) for depth in depths}


def rotation_experiment(
    build: Build, folds: Iterable[int] = (2, 3, 5, 10), *, training: Training | None = None
) -> dict[int, float]:
    """Which stars does one layer tell from their turned copies?

    Args:
        build: ``build(in_size)`` makes one layer whose output includes its vectors and tensors.
    """
    return {n: _measure(build, rotated_stars(n), training, linear_head=True) for n in folds}


def body_order_experiment(
    build: Build, orders: Iterable[int] = (2, 3, 4), *, training: Training | None = None
) -> dict[int, float]:
    """Which counterexamples to k-body descriptors does one layer tell apart?

    Args:
        build: ``build(in_size)`` makes a module of one layer, with invariant outputs.
    """
    return {order: _measure(build, body_order_stars(order), training) for order in orders}


def _measure(
    build: Build, pair: Pair, training: Training | None, linear_head: bool = False
) -> float:
    if training is None:
        return feature_gap(build, pair)
    return fmean(trained_accuracy(build, pair, training, linear_head=linear_head))
