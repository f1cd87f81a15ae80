"""Spectral norms of many matrices at once, by warm-started power iteration."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_TOLERANCE = 1e-3  # Stop when no estimate grows by more than this share in a round.
_MOST_ROUNDS = 20


class PowerIteration:
    """Estimates for matrices of similar size, padded into one stack. They never exceed the truth.

    The first call starts from an SVD, and each later one from the call before.
    """

    def __init__(self, matrices: Sequence[Tensor]) -> None:
        self.shapes = [tuple(matrix.shape) for matrix in matrices]
        rows, columns = map(max, zip(*self.shapes, strict=True))
        self.stack = matrices[0].new_zeros(len(matrices), rows, columns)
        self.right: Tensor | None = None
        # A trace of this keeps a vector alive through a matrix that is zero for a while.
        self._seed = 1e-12 * torch.arange(1, columns + 1).cos().to(self.stack)

    def __call__(self, matrices: Sequence[Tensor]) -> Tensor:
        """Differentiable estimates of the norms."""
        return _Norms.apply(self, *matrices)

    def unpad(self, stack: Tensor) -> list[Tensor]:
        _, rows, columns = stack.shape
        return [
            stack.as_strided(shape, (columns, 1), index * rows * columns)
            for index, shape in enumerate(self.shapes)
        ]

    def iterate(self, matrices: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """The norms, and the left and right singular vectors as rows."""
        torch._foreach_copy_(self.unpad(self.stack), list(matrices))
        right = self.right
        if right is None:
            right = torch.linalg.svd(self.stack.nan_to_num(0, 0, 0), full_matrices=False).Vh[:, :1]
        for _ in range(_MOST_ROUNDS):
            left, lower = _unit(right @ self.stack.mT)
            right, norms = _unit(left @ self.stack + self._seed)
            if not (norms > lower * (1 + _TOLERANCE) + 1e-9).any():
                break
        self.right = right if norms.isfinite().all() else None
        return norms.flatten(), left, right


def _unit(rows: Tensor) -> tuple[Tensor, Tensor]:
    length = torch.linalg.vector_norm(rows, dim=-1, keepdim=True)
    return rows / length.clamp(min=1e-30), length


class _Norms(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, power: PowerIteration, *matrices: Tensor) -> Tensor:
        with torch.autocast(power.stack.device.type, enabled=False):
            norms, ctx.left, ctx.right = power.iterate(matrices)
        ctx.power = power
        return norms

    @staticmethod
    def backward(ctx: Any, d_norms: Tensor) -> tuple[Tensor | None, ...]:
        # The gradient of a largest singular value is u vᵀ.
        stack = (d_norms.view(-1, 1, 1) * ctx.left.mT * ctx.right).contiguous()
        return None, *ctx.power.unpad(stack)
