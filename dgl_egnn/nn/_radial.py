"""Fixed functions of an edge's length."""

import math

import torch
from torch import Tensor, nn

DEFAULT_RANGE = 10.0
"""Å spanned by a radial basis when there is no cutoff."""


class GaussianBasis(nn.Module):
    """exp(−½((d − c_k)/s)²) for ``size`` centres c_k from 0 to ``stop``, a distance s apart."""

    def __init__(self, size: int, stop: float) -> None:
        super().__init__()
        self.size, self.spacing = size, stop / max(size - 1, 1)

    def forward(self, length: Tensor) -> Tensor:
        centres = torch.arange(self.size, dtype=length.dtype, device=length.device)
        exponent = -0.5 * (length.unsqueeze(-1) / self.spacing - centres).square()
        # The floor, at 1e-13, keeps slow denormal numbers out of the products that follow.
        return exponent.clamp(min=-30.0).exp()


def cosine_envelope(length: Tensor, cutoff: float) -> Tensor:
    """Falls from 1 to 0 at the cutoff, where its slope is 0 too."""
    return 0.5 + 0.5 * torch.cos(length.clamp(max=cutoff) * (math.pi / cutoff))
