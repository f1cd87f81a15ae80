"""Proposition 4.1 of Karczewski, Souza and Garg (ICML 2024), with Appendix G's constants."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from dgl_egnn._checks import check_number

K_PSI = 1.1
"""A Lipschitz constant of SiLU. The least is 1.0998, not 1 as the paper says."""


@dataclass(frozen=True)
class Matrix:
    """A weight matrix with its bias appended as a column.

    Attributes:
        role: "embed", "message", "coord", "node" or "out".
        layer: from 0; the number of layers for the head.
        norm: the spectral norm, by a float64 SVD.
        weight: w(W), its factor in the regularizer.
    """

    name: str
    role: str
    layer: int
    shape: tuple[int, int]
    norm: float
    weight: int
    _frobenius: float = field(default=math.nan, repr=False, compare=False)
    _row_norm_sum: float = field(default=math.nan, repr=False, compare=False)

    @property
    def _log_kappa(self) -> float:
        return math.log(max(1.0, self.norm))


@dataclass(frozen=True)
class Bound:
    """With probability 1 − ``delta``, expected loss − training loss ≤ ``gap``.

    Attributes:
        empirical_risk: the training loss.
        complexity: the paper's headline term, without constants. It is not a bound.
        log_lipschitz: log K_g, the model's Lipschitz constant with respect to its weights.
        m: the number of training molecules.
        constants: ``d``, ``L``, ``D``, ``beta``, ``K_psi`` and ``epsilon``.
        method: how K_g was found: "closed form" or "propagated".
        loss: in words.
    """

    gap: float
    empirical_risk: float
    complexity: float
    log_lipschitz: float
    m: int
    delta: float
    constants: dict[str, Any]
    assumptions: tuple[str, ...]
    matrices: tuple[Matrix, ...] = field(repr=False)
    method: str
    loss: str

    @property
    def vacuous(self) -> bool:
        """Whether it allows a loss of 1, which no model can exceed anyway."""
        return self.gap + (0.0 if math.isnan(self.empirical_risk) else self.empirical_risk) >= 1

    def __float__(self) -> float:
        return self.gap

    def comparison_terms(self) -> dict[str, float]:
        """log₁₀ of how other published bounds grow with these weights, width and depth.

        These are orders of growth from the paper's Tables 1 and 2, without constants: they are
        not bounds. Garg et al. assume weights shared between layers, so κ is the largest norm.
        """
        matrices = [matrix for matrix in self.matrices if matrix.norm > 0]
        d, count, degree = (max(self.constants[key], 2) for key in ("d", "L", "D"))
        product = sum(math.log10(matrix.norm) for matrix in matrices)
        sparse = sum((w._row_norm_sum / w.norm) ** (2 / 3) for w in matrices) ** 1.5
        stable = math.sqrt(sum((w._frobenius / w.norm) ** 2 for w in matrices))
        depth, log_d = count * math.sqrt(math.log(count)), math.log(d)
        log_kappa = max(matrix._log_kappa for matrix in matrices)
        shared = d * math.sqrt(log_kappa * log_d * math.log(degree) * math.log(count))
        own = sum(matrix._log_kappa for matrix in matrices)

        def log10(value: float) -> float:
            return math.log10(value) if value > 0 else -math.inf

        return {
            "Bartlett et al. 2017": product + log10(sparse * log_d),
            "Neyshabur et al. 2018": product + log10(stable * math.sqrt(d * log_d) * depth),
            "Behboodi et al. 2022": product + log10(stable * d * math.sqrt(log_d) * depth),
            "Garg et al. 2020": 3 * log_kappa / math.log(10) + log10(shared * degree),
            "Karczewski et al. 2024": log10(own * d * math.sqrt(log_d) * depth),
            "Karczewski et al. 2024, shared weights": log10(shared * count**1.5),
        }

    def __str__(self) -> str:
        meaning = (
            f"With {100 * (1 - self.delta):g}% confidence, the expected loss on new molecules "
            f"exceeds the loss on the {self.m:,} training molecules ({self.empirical_risk:.3g}) "
            f"by at most {self.gap:,.2f}. The loss is {self.loss}."
        )
        if self.vacuous:
            meaning += (
                " That loss cannot exceed 1, so this bound is vacuous: it guarantees nothing. Use "
                "it to compare models, depths and epochs, and certify() for a usable guarantee."
            )
        constants = ", ".join(
            f"{key} = {'none' if value is None else format(value, '.4g')}"
            for key, value in self.constants.items()
        )
        return explained(
            f"Generalization bound: {self.gap:,.1f}{' (vacuous)' if self.vacuous else ''}",
            [meaning, f"log K_g = {self.log_lipschitz:.1f} ({self.method}), {constants}"],
            self.assumptions,
        )


def explained(title: str, paragraphs: Sequence[str], assumptions: Sequence[str]) -> str:
    """A guarantee laid out for a terminal."""
    lines = [title]
    lines += [textwrap.fill(p, 96, initial_indent="  ", subsequent_indent="  ") for p in paragraphs]
    lines.append("  It assumes that:")
    lines += [
        textwrap.fill(text, 96, initial_indent="  - ", subsequent_indent="    ")
        for text in assumptions
    ]
    return "\n".join(lines)


def closed_form_log_lipschitz(
    matrices: Sequence[Matrix], degree: int, beta: float, epsilon: float
) -> float:
    """log K_g for the paper's architecture (Lemmas 4.1 to 4.4)."""
    products: dict[tuple[str, int], float] = {}  # log P(φ)
    for matrix in matrices:
        key = (matrix.role, matrix.layer)
        products[key] = products.get(key, 0.0) + math.log(K_PSI) + matrix._log_kappa
    depth = 1 + max(layer for role, layer in products if role == "message")
    running, log_b = 0.0, 0.0  # log Π M(i), and log Π b(i)
    for layer in range(depth + 1):
        keys = [("node", layer - 1), ("coord", layer - 1), ("message", layer)]
        running += max(products[key] for key in keys if key in products)
        if layer < depth:
            log_b += layer * math.log(20 * degree) + 2 * running
    c = 8 * degree * beta
    q = 224 * degree**2 * max(c / epsilon, 1)
    return math.log(2 * c) + products["out", depth] + depth * math.log(q) + 3 * running + log_b


def assemble(
    matrices: Sequence[Matrix],
    log_lipschitz: float,
    *,
    m: int,
    delta: float,
    degree: int,
    beta: float,
    epsilon: float | None,
    **described: Any,
) -> Bound:
    """The bound from its ingredients. ``described`` holds the other fields of `Bound`."""
    check_number("delta", delta, 0, 1)
    count, d = len(matrices), max(max(matrix.shape) for matrix in matrices)
    # Any larger Lipschitz constant holds too, and one below 1 could make a term negative.
    common = math.log(5 * math.sqrt(d * m) * count) + max(log_lipschitz, 0.0)
    sigma = sum(common + matrix._log_kappa for matrix in matrices)
    gap = 8 / m + 48 * d * math.sqrt(sigma / m) + 3 * math.sqrt(math.log(2 / delta) / (2 * m))
    log_gamma = math.log(d * m * count * degree * beta * K_PSI / min(1.0, epsilon or 1.0))
    weighted = sum(matrix.weight * (log_gamma + matrix._log_kappa) for matrix in matrices)
    return Bound(
        gap=gap,
        complexity=d * math.sqrt(count * weighted / m),
        log_lipschitz=log_lipschitz,
        m=m,
        delta=delta,
        constants={
            "d": d,
            "L": count,
            "D": degree,
            "beta": beta,
            "K_psi": K_PSI,
            "epsilon": epsilon,
        },
        matrices=tuple(matrices),
        **described,
    )
