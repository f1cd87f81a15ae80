"""MACE's product basis: all equivariant polynomials of one node's tensors, channel by channel."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement

import numpy as np
import torch
from torch import Tensor

from dgl_egnn.nn._harmonics import clebsch_gordan

_ZERO = 1e-10
"""Coefficients and norms are either rounding errors or far above this."""

Monomial = tuple[int, ...]
Polynomial = tuple[list[Monomial], np.ndarray]  # Coefficients: (2l+1, monomials).


@dataclass(frozen=True)
class _Program:
    steps: list[tuple[Tensor, Tensor]]  # A monomial is one of the degree below, times a variable.
    coefficients: Tensor  # Sparse: from all monomials to all components of all polynomials.


def basis_sizes(max_order: int, degree: int, out_order: int) -> list[int]:
    """The number of polynomials of each order from 0 to ``out_order``."""
    return [len(_polynomials(max_order, degree, order)) for order in range(out_order + 1)]


def product_basis(a: list[Tensor], degree: int, out_order: int) -> list[Tensor]:
    """Evaluate the polynomials of degrees 1 to ``degree``.

    Args:
        a: (N, 2l+1, C) for each order from 0.

    Returns:
        (polynomials, 2l+1, N, C) for each order up to ``out_order``.
    """
    max_order, (count, _, channels) = len(a) - 1, a[0].shape
    program = _program(max_order, degree, out_order, a[0].dtype, a[0].device)
    variables = torch.cat([x.transpose(0, 1) for x in a]).flatten(1)
    monomials = [variables]
    for lower, variable in program.steps:
        monomials.append(monomials[-1].index_select(0, lower) * variables.index_select(0, variable))
    values = torch.mm(program.coefficients, torch.cat(monomials))
    shapes = [(n, 2 * i + 1) for i, n in enumerate(basis_sizes(max_order, degree, out_order))]
    parts = values.split([n * components for n, components in shapes])
    return [x.reshape(*shape, count, channels) for x, shape in zip(parts, shapes, strict=True)]


def _couplings(orders: tuple[int, ...], target: int) -> Iterator[np.ndarray]:
    """Every way to couple the orders in turn, as (products of components, 2·target+1)."""
    *others, last = orders
    if not others:
        if last == target:
            yield np.eye(2 * target + 1)
        return
    for between in range(abs(target - last), min(target + last, sum(others)) + 1):
        for inner in _couplings(tuple(others), between):
            joined = np.tensordot(inner, clebsch_gordan(between, last, target), axes=1)
            yield joined.reshape(-1, 2 * target + 1)


@cache
def _polynomials(max_order: int, degree: int, target: int) -> list[Polynomial]:
    """A basis of the polynomials of order ``target`` and parity (−1)^target.

    Saved weights depend on this basis. Gram–Schmidt in a fixed order gives the same one on every
    machine, which an SVD would not.
    """
    found: list[Polynomial] = []
    for n in range(1, degree + 1):
        for orders in combinations_with_replacement(range(max_order + 1), n):
            if sum(orders) < target or (sum(orders) + target) % 2:
                continue
            grid = np.meshgrid(*(np.arange(i**2, (i + 1) ** 2) for i in orders), indexing="ij")
            products = np.sort(np.stack(grid, axis=-1).reshape(-1, n), axis=1)
            unique, which, repeats = np.unique(
                products, axis=0, return_inverse=True, return_counts=True
            )
            monomials = [tuple(row) for row in unique.tolist()]
            basis: list[np.ndarray] = []
            for coupling in _couplings(orders, target):
                # The factors commute, which makes many couplings equal or zero.
                terms = np.zeros((len(unique), 2 * target + 1))
                np.add.at(terms, which.ravel(), coupling)
                terms = terms.T / np.sqrt(repeats)
                for earlier in basis:
                    terms = terms - np.vdot(earlier, terms) * earlier
                if (norm := np.linalg.norm(terms)) > _ZERO:
                    basis.append(terms / norm)
            found += [(monomials, terms * np.sqrt(repeats * (2 * target + 1))) for terms in basis]
    return found


@cache
def _program(
    max_order: int, degree: int, out_order: int, dtype: torch.dtype, device: torch.device
) -> _Program:
    rows = [
        {monomials[i]: row[i] for i in np.flatnonzero(np.abs(row) > _ZERO)}
        for order in range(out_order + 1)
        for monomials, coefficients in _polynomials(max_order, degree, order)
        for row in coefficients
    ]
    # Most monomials occur in no polynomial of low order, and are never computed.
    used = {monomial for row in rows for monomial in row}
    levels: list[list[Monomial]] = [[(i,) for i in range((max_order + 1) ** 2)]]
    levels += [sorted({m[:n] for m in used if len(m) >= n}) for n in range(2, degree + 1)]
    place = {monomial: i for level in levels for i, monomial in enumerate(level)}
    column = {monomial: i for i, monomial in enumerate(m for level in levels for m in level)}
    # What is kept must also serve later calls that record gradients.
    with torch.inference_mode(False):
        steps = [
            (
                torch.tensor([place[m[:-1]] for m in level], device=device),
                torch.tensor([m[-1] for m in level], device=device),
            )
            for level in levels[1:]
        ]
        coefficients = torch.sparse_coo_tensor(
            torch.tensor([(i, column[m]) for i, row in enumerate(rows) for m in row]).T,
            torch.tensor([value for row in rows for value in row.values()], dtype=dtype),
            (len(rows), len(column)),
            device=device,
            check_invariants=True,
        )
        return _Program(steps, coefficients.coalesce())
