"""From the text of a cell to a number, or to the reason why it is not one."""

import math
import re
from collections.abc import Iterable

_MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "nan", "-nan", "null", "(null)"}
    | {"none", "nil", "missing", "\\n", "nd", "n.d.", "n.d", "n/d", "nt", "n.t."}
    | {"not determined", "not tested", "not measured", "not available"}
    | {"-", "--", "---", "\u2013", "\u2014", "?", "."}
)


def _number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?", re.A)


_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019E", "--   'e")
# Full-width digits and signs, as East Asian keyboards type them.
_TYPOGRAPHY |= {code + 0xFEE0: code for code in b"0123456789+-.,"}
_CENSORED = re.compile(r"(?:[<>]=?|[≤≥~≈])\s*[+-]?[.,]?\d")
_IDENTIFIER = re.compile(r"0\d+|\d{16,}")  # A float would lose its zeros, or its last digits.


def is_missing(text: str) -> bool:
    """Whether a cell spells "no value". Sodium and neodymium do not."""
    return text.casefold() in _MISSING and text not in ("Na", "Nd")


def is_identifier(text: str) -> bool:
    return _IDENTIFIER.fullmatch(text) is not None


def to_number(text: str, decimal: str) -> float | None:
    """The finite number that ``text`` spells with this decimal mark, or None."""
    text = text.translate(_TYPOGRAPHY).replace("*^", "e")  # QM9 has Mathematica's exponents.
    if not _PATTERNS[decimal].fullmatch(text):
        return None
    group = "," if decimal == "." else "."
    value = float(text.replace(group, "").replace("'", "").replace(" ", "").replace(",", "."))
    return value if math.isfinite(value) else None


def is_number(text: str) -> bool:
    return to_number(text, ".") is not None or to_number(text, ",") is not None


def clear_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks of the cells that can be read in only one way."""
    marks = set()
    for text in texts:
        point, comma = to_number(text, "."), to_number(text, ",")
        if (point is None) != (comma is None):
            marks.add("," if point is None else ".")
    return marks


class NumberReader:
    """Reads the cells of one column, using all of them to settle the decimal mark.

    ``1,234`` is 1.234 beside ``2,5``, and 1234 beside ``2,500.5``; else it is ambiguous.
    ``1.234`` is what it seems, unless the table shows decimal commas and the column no points.

    Args:
        texts: the column's cells.
        decimal: the decimal mark, if it is known.
        commas_elsewhere: whether another column has decimal commas.
    """

    def __init__(self, texts: list[str], decimal: str | None, commas_elsewhere: bool) -> None:
        self._decimal = decimal
        marks = clear_marks(texts)
        both = [text for text in texts if "," in text and "." in text]
        self._settled: dict[str, str] = {}  # The mark in an ambiguous cell -> the decimal mark.
        if marks == {","}:
            self._settled = {",": ",", ".": ","} if clear_marks(both) else {",": ","}
        elif marks == {"."}:
            self._settled = {".": ".", ",": "."} if clear_marks(both) else {".": "."}
        elif marks or not commas_elsewhere:
            self._settled = {".": "."}

    def read(self, text: str) -> float:
        """Return the number, or raise ValueError with the cause and the fix."""
        point, comma = to_number(text, "."), to_number(text, ",")
        if point is None and comma is None:
            if _CENSORED.match(text):
                raise ValueError("is a bound, not a value; put a number there, or leave it empty")
            raise ValueError("is not a finite number; correct it, or leave it empty")
        decimal = self._decimal
        if decimal is None and point is not None and comma is not None and point != comma:
            decimal = self._settled.get("," if "," in text else ".")
            if decimal is None:
                raise ValueError(
                    f"is {point:g} with decimal='.' but {comma:g} with decimal=','; say which"
                )
        value = comma if decimal == "," or (decimal is None and point is None) else point
        if value is None:
            raise ValueError(f"is not a number with decimal={decimal!r}; correct one of the two")
        return value
