"""The Bessel bases and the polynomial envelope of Gasteiger et al. 2020, in x = d / cutoff."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from dgl_egnn.nn._constants import constant

_SMALLEST = 1e-2
"""The bases divide by x, so they are held constant below this: 0.05 Å for a cutoff of 5 Å."""
_SPAN = 0.9
"""x is mapped onto ±this, away from ±1, where the slope of arccos is infinite."""


def polynomial_envelope(x: Tensor, p: int = 6) -> Tensor:
    """Falls from 1 to 0 at x = 1, where its first two derivatives are 0 too."""
    x = x.clamp(max=1.0)
    return 1 - x**p * ((p + 1) * (p + 2) / 2 - x * (p * (p + 2) - x * (p * (p + 1) / 2)))


def bessel_basis(x: Tensor, size: int) -> Tensor:
    """(E, size) values of sin(nπx) / x, for n from 1."""
    x = x.clamp(min=_SMALLEST).unsqueeze(1)
    return torch.sin(x * (math.pi * torch.arange(1, size + 1, dtype=x.dtype, device=x.device))) / x


def spherical_bessel_basis(x: Tensor, orders: int, size: int) -> Tensor:
    """(E, orders, size) values of √2 j_l(z x) / (x |j_{l+1}(z)|), over the first roots z of j_l.

    The paper has no 1/x, but its authors' code has. The closed forms of j_l cancel
    catastrophically at short distances, so a Chebyshev series stands in for them.
    """
    x = x.clamp(_SMALLEST, 1.0).unsqueeze(1)
    series = constant(_chebyshev_series, orders, size, like=x)
    degrees = torch.arange(len(series), dtype=x.dtype, device=x.device)
    polynomials = torch.cos(torch.acos(_SPAN * (2 * x - 1)) * degrees)
    return (polynomials @ series / x).unflatten(1, (orders, size))


def zonal_harmonics(cosine: Tensor, orders: int) -> Tensor:
    """(T, orders) spherical harmonics Y_l^0, by Bonnet's recursion."""
    legendre = [torch.ones_like(cosine), cosine]
    for n in range(2, orders):
        legendre.append(((2 - 1 / n) * cosine) * legendre[-1] - (1 - 1 / n) * legendre[-2])
    scaled = [legendre[n] * math.sqrt((2 * n + 1) / (4 * math.pi)) for n in range(orders)]
    return torch.stack(scaled, dim=1)


@cache
def _chebyshev_series(orders: int, size: int) -> np.ndarray:
    from scipy.optimize import brentq
    from scipy.special import spherical_jn

    # The roots of j_l lie between those of j_{l-1}.
    roots = [np.pi * np.arange(1, size + orders)]
    for n in range(1, orders):
        brackets = zip(roots[-1], roots[-1][1:], strict=False)
        found = [brentq(lambda t, n=n: spherical_jn(n, t), a, b, xtol=1e-15) for a, b in brackets]
        roots.append(np.array(found))
    z = np.concatenate([row[:size] for row in roots])
    order = np.repeat(np.arange(orders), size)
    # The coefficients fall faster than exponentially once the degree passes the frequency.
    frequency = z.max() / (2 * _SPAN)
    degree = math.ceil(frequency + 12 * frequency ** (1 / 3))
    nodes = np.polynomial.chebyshev.chebpts1(degree + 1)
    x = (nodes[:, None] / _SPAN + 1) / 2
    values = spherical_jn(order, np.abs(x) * z) * np.sign(x) ** order
    values *= math.sqrt(2) / np.abs(spherical_jn(order + 1, z))
    return np.polynomial.chebyshev.chebfit(nodes, values, degree)
