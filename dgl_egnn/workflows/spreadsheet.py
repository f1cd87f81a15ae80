"""Writing a CSV file that a spreadsheet will not mistake for formulas."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")


def as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run. Numbers stay numbers."""
    risky = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    return f"'{cell}" if risky and not _NUMBER.fullmatch(cell) else cell


def write_csv(file: TextIO, rows: Iterable[Sequence[str]]) -> None:
    csv.writer(file).writerows([as_text(cell) for cell in row] for row in rows)
