"""AdamW, with Muon for the hidden matrices."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Optimizer:
    """Steps two groups of parameters on one schedule.

    Muon (Jordan et al. 2024) replaces a matrix's momentum by the nearest orthogonal matrix.
    PyTorch's own goes matrix by matrix in bfloat16, which is slow on most CPUs; this one stacks
    equal shapes in float32.

    Args:
        plain, matrices: parameters for AdamW and for Muon.
    """

    MOMENTUM = 0.9

    def __init__(
        self, plain: Sequence[nn.Parameter], matrices: Sequence[nn.Parameter], weight_decay: float
    ) -> None:
        groups = [
            {"params": [p for p in plain if p.ndim >= 2], "weight_decay": weight_decay},
            {"params": [p for p in plain if p.ndim < 2], "weight_decay": 0.0},
        ]
        self._adam = torch.optim.AdamW(groups, fused=True)
        self._weight_decay = weight_decay
        by_shape: dict[torch.Size, list[nn.Parameter]] = {}
        for matrix in matrices:
            by_shape.setdefault(matrix.shape, []).append(matrix)
        self._stacks = list(by_shape.values())
        self._momenta = [group[0].new_zeros(len(group), *group[0].shape) for group in self._stacks]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for group in self._adam.param_groups:
            group["lr"] = rate
        self._adam.step()
        for stack, momentum in zip(self._stacks, self._momenta, strict=True):
            grads = torch.stack([torch.zeros_like(p) if p.grad is None else p.grad for p in stack])
            momentum.lerp_(grads, 1 - self.MOMENTUM)
            update = _orthogonalize(grads.lerp_(momentum, self.MOMENTUM))
            # This size makes an update as large as AdamW's, so that one rate serves both.
            size = 0.2 * max(momentum.shape[1:]) ** 0.5
            weights: list[Tensor] = list(stack)
            torch._foreach_mul_(weights, 1 - rate * self._weight_decay)
            torch._foreach_add_(weights, update.unbind(), alpha=-rate * size)

    def state(self) -> dict[str, Tensor]:
        adam = self._adam.state_dict()["state"]
        flat = {f"adam.{i}.{key}": value for i, own in adam.items() for key, value in own.items()}
        return flat | {f"muon.{i}": momentum for i, momentum in enumerate(self._momenta)}

    def restore(self, state: dict[str, Tensor]) -> None:
        adam: dict[int, dict[str, Tensor]] = {}
        for name, value in state.items():
            kind, index, *key = name.split(".")
            if kind == "muon":
                self._momenta[int(index)].copy_(value)
            else:
                adam.setdefault(int(index), {})[key[0]] = value
        self._adam.load_state_dict(self._adam.state_dict() | {"state": adam})


def _orthogonalize(stack: Tensor) -> Tensor:
    """Push each matrix's singular values towards 1, by Muon's quintic Newton-Schulz steps."""
    tall = stack.shape[1] > stack.shape[2]
    x = stack.mT if tall else stack
    x = x / (torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return x.mT if tall else x
