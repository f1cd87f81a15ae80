"""AdamW, with Muon for the hidden matrices."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw


class Optimizer:
    """Steps two groups of parameters on one schedule.

    Muon (Jordan et al. 2024) replaces a matrix's momentum by the nearest orthogonal matrix.
    PyTorch's own goes matrix by matrix in bfloat16, which is slow on most CPUs; this one stacks
    equal shapes in float32.

    Args:
        plain: parameters for AdamW, each with its weight decay.
        matrices, weight_decay: parameters for Muon, and theirs.
    """

    MOMENTUM = 0.9
    BOOST = 5.0  # Muon does best at this multiple of the rate that suits AdamW.

    def __init__(
        self,
        plain: Sequence[tuple[nn.Parameter, float]],
        matrices: Sequence[nn.Parameter],
        weight_decay: float,
    ) -> None:
        # AdamW's functional form is used, since the class takes seconds to import its compiler.
        self._plain = list(plain)
        self._adam = [
            {"mean": torch.zeros_like(p), "square": torch.zeros_like(p), "steps": p.new_zeros(())}
            for p, _ in plain
        ]
        self._weight_decay = weight_decay
        by_shape: dict[torch.Size, list[nn.Parameter]] = {}
        for matrix in matrices:
            by_shape.setdefault(matrix.shape, []).append(matrix)
        self._stacks = list(by_shape.values())
        self._momenta = [group[0].new_zeros(len(group), *group[0].shape) for group in self._stacks]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for decay in {decay for _, decay in self._plain}:
            pairs = zip(self._plain, self._adam, strict=True)
            live = [(p, own) for (p, d), own in pairs if p.grad is not None and d == decay]
            adamw(
                [p for p, _ in live],
                [p.grad for p, _ in live if p.grad is not None],
                [own["mean"] for _, own in live],
                [own["square"] for _, own in live],
                [],
                [own["steps"] for _, own in live],
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=rate,
                weight_decay=decay,
                eps=1e-8,
                maximize=False,
            )
        for stack, momentum in zip(self._stacks, self._momenta, strict=True):
            grads = torch.stack([torch.zeros_like(p) if p.grad is None else p.grad for p in stack])
            momentum.lerp_(grads, 1 - self.MOMENTUM)
            update = _orthogonalize(grads.lerp_(momentum, self.MOMENTUM))
            # This size makes an update as large as AdamW's at the same rate.
            size = 0.2 * max(momentum.shape[1:]) ** 0.5
            weights: list[Tensor] = list(stack)
            torch._foreach_mul_(weights, 1 - self.BOOST * rate * self._weight_decay)
            torch._foreach_add_(weights, update.unbind(), alpha=-self.BOOST * rate * size)

    def state(self) -> dict[str, Tensor]:
        flat = {f"adam.{i}.{k}": v for i, own in enumerate(self._adam) for k, v in own.items()}
        return flat | {f"muon.{i}": momentum for i, momentum in enumerate(self._momenta)}

    def restore(self, state: dict[str, Tensor]) -> None:
        for name, value in self.state().items():
            value.copy_(state[name])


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
