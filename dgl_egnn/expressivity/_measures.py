"""Whether a model tells the two graphs of a pair apart, without training and with it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from dgl_egnn.expressivity._pairs import Pair
from dgl_egnn.nn._base import check_sizes
from dgl_egnn.nn._geometric import require_positive

Build = Callable[[int], nn.Module]
"""Makes a freshly initialised module from the number of node types."""
Inputs = tuple[Any, Tensor, Tensor]

_TINY_GAIN = 0.01
"""A matrix that shrinks its inputs more than this is all but switched off."""
_ROUNDING = 1e-5
"""Logits this close may differ by float32 rounding alone, which is no separation."""


@dataclass(frozen=True)
class Training:
    """The published protocol: Adam, batches of one graph, and cross-entropy.

    The rate falls by a tenth after 25 epochs without progress, down to a tenth of its start.
    Repeat i starts from fresh weights, drawn with ``seed + i``.
    """

    repeats: int = 10
    epochs: int = 100
    learning_rate: float = 1e-4
    seed: int = 0

    def __post_init__(self) -> None:
        check_sizes(1, repeats=self.repeats, epochs=self.epochs)
        require_positive(learning_rate=self.learning_rate)


def feature_gap(build: Build, pair: Pair, *, draws: int = 5, seed: int = 0) -> float:
    """The largest ‖z_a − z_b‖ / max(1, ‖z_a‖, ‖z_b‖) over random weights, in float64.

    z is the sum of the node features. Below 1e-10 the graphs look the same to the model, and
    above 1e-7 they do not. Matrices that start at or near zero are redrawn, and small ones
    enlarged, since they would hide a real difference in the rounding error.
    """
    check_sizes(1, draws=draws)
    inputs = _inputs(pair, torch.float64)
    gaps = []
    for draw in range(draws):
        with _seeded(seed + draw), torch.no_grad():
            module = build(inputs[0][1].shape[1]).double().eval()
            for weight in module.parameters():
                if weight.ndim == 2:
                    _restore_scale(weight)
            a, b = (_pooled(module, one) for one in inputs)
            gaps.append(float((a - b).norm() / max(1.0, float(a.norm()), float(b.norm()))))
    return max(gaps)


def trained_accuracy(
    build: Build, pair: Pair, training: Training | None = None, *, linear_head: bool = False
) -> list[float]:
    """The best accuracy of each repeat in classifying the two graphs: 100, or 50 for failure.

    The summed node features go to a two-layer head, or to a linear one. A repeat ends as soon as
    it reaches 100, which later epochs could not improve.
    """
    training = training or Training()
    inputs = _inputs(pair, torch.float32)
    scores = []
    for repeat in range(training.repeats):
        with _seeded(training.seed + repeat):
            module = build(inputs[0][1].shape[1]).float()
            scores.append(100.0 if _learns(module, inputs, training, linear_head) else 50.0)
    return scores


def _restore_scale(weight: Tensor) -> None:
    gain = float(weight.square().sum(1).mean().sqrt())
    if gain < _TINY_GAIN:
        weight.normal_(std=weight.shape[1] ** -0.5)
    elif gain < 1:
        # PyTorch's default matrices shrink by √3, which compounds with depth. Enlarging others
        # by more than that could make a polynomial model overflow.
        weight *= min(1 / gain, 3**0.5)


def _learns(module: nn.Module, inputs: list[Inputs], training: Training, linear: bool) -> bool:
    with torch.no_grad():
        width = len(_pooled(module.eval(), inputs[0]))
    hidden = [] if linear else [nn.Linear(width, width), nn.ReLU()]
    head = nn.Sequential(*hidden, nn.Linear(width, 2))
    rate = training.learning_rate
    optimizer = torch.optim.Adam([*module.parameters(), *head.parameters()], rate, fused=True)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimizer, mode="max", factor=0.9, patience=25, min_lr=rate / 10
    )
    for _ in range(training.epochs):
        module.train()
        for label in torch.randperm(2):
            optimizer.zero_grad()
            cross_entropy(head(_pooled(module, inputs[label])), label).backward()
            optimizer.step()
        module.eval()
        with torch.no_grad():
            first, second = (float(head(_pooled(module, one)).diff()) for one in inputs)
        if first < 0 < second and second - first > _ROUNDING:
            return True
        schedule.step(50.0)
    return False


def _inputs(pair: Pair, dtype: torch.dtype) -> list[Inputs]:
    types = torch.cat([graph.ndata["z"] for graph in pair]).unique(return_inverse=True)[1]
    feats = one_hot(types).to(dtype).split([graph.num_nodes() for graph in pair])
    return [(g, feat, g.ndata["pos"].to(dtype)) for g, feat in zip(pair, feats, strict=True)]


def _pooled(module: nn.Module, inputs: Inputs) -> Tensor:
    out = module(*inputs)
    if not isinstance(out, Tensor) or out.shape[:1] != inputs[1].shape[:1]:
        raise ValueError("the module must return one tensor, with a row for each node")
    pooled = out.sum(0).flatten()
    if not pooled.isfinite().all():
        raise ValueError("the module's output is not finite")
    return pooled


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seeds the CPU's generator, and gives the caller's state back afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
