"""Checks of parameters, whose errors name the parameter."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_integer(name: str, value: Any, minimum: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}")


def check_number(
    name: str, value: Any, low: float = 0, high: float = math.inf, *, allow_low: bool = False
) -> None:
    """The value must lie in (low, high), or in [low, high) with ``allow_low``."""
    number = isinstance(value, Real) and not isinstance(value, bool)
    if not number or not (low < value < high or (allow_low and value == low)):
        span = f"{'of at least' if allow_low else 'above'} {low}"
        span += f" and below {high}" if high < math.inf else ""
        raise ValueError(f"{name} must be a number {span}, not {value!r}")


def check_jobs(value: Any) -> None:
    if value is not None and (not isinstance(value, Integral) or value == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {value!r}")
