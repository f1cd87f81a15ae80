"""Tables that stay out of state dicts and keep their precision under ``.double()``."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor


@cache
def _cast(
    table: Callable[..., np.ndarray],
    args: tuple[int, ...],
    dtype: torch.dtype,
    device: torch.device,
) -> Tensor:
    # What is kept must also serve later calls that record gradients.
    with torch.inference_mode(False):
        return torch.tensor(table(*args), dtype=dtype, device=device)


def constant(table: Callable[..., np.ndarray], *args: int, like: Tensor) -> Tensor:
    """The float64 array ``table(*args)``, cast once for each dtype and device."""
    return _cast(table, args, like.dtype, like.device)
