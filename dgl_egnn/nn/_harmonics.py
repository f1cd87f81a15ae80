"""Real spherical harmonics and Clebsch–Gordan coefficients, in e3nn's basis.

Order 1 is (x, y, z). Tensors are scaled so that each component has a mean square of 1.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from dgl_egnn.nn._constants import constant


@cache
def clebsch_gordan(l1: int, l2: int, l3: int) -> np.ndarray:
    """(2l₁+1, 2l₂+1, 2l₃+1) float64 coefficients that couple two orders to a third."""
    try:
        from e3nn.o3 import wigner_3j
    except ImportError as error:
        raise ImportError('TFN and MACE need e3nn: pip install ".[e3nn]"') from error
    return wigner_3j(l1, l2, l3, dtype=torch.float64, device="cpu").numpy() * (2 * l3 + 1) ** 0.5


def spherical_harmonics(unit: Tensor, max_order: int) -> list[Tensor]:
    """(E, 2l+1) harmonics of unit vectors, for each order from 0.

    Each order is coupled from the one before, so there is no highest. They are homogeneous
    polynomials: a zero vector gives zero for every order above 0.
    """
    harmonics = [torch.ones_like(unit[:, :1])]
    for order in range(1, max_order + 1):
        products = (harmonics[-1].unsqueeze(2) * unit.unsqueeze(1)).flatten(1)
        harmonics.append(products @ constant(_raising, order, like=unit))
    return harmonics


def _raising(order: int) -> np.ndarray:
    coupling = clebsch_gordan(order - 1, 1, order)
    # On the y axis only the middle component of a harmonic is nonzero, and it is √(2l+1).
    scale = ((2 * order + 1) / (2 * order - 1)) ** 0.5 / coupling[order - 1, 1, order]
    return scale * coupling.reshape(-1, 2 * order + 1)
