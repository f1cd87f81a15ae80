"""From the rows of a table, in any container, to records."""

import re
from collections.abc import Iterator
from itertools import chain

from dgl_egnn_adapters.convert import from_smiles
from dgl_egnn_adapters.errors import ReadError
from dgl_egnn_adapters.io.columns import (
    cell,
    choose_column,
    find_header,
    looks_like_smiles,
    usual_width,
)
from dgl_egnn_adapters.io.record import Options, Record, attempt, unique_names
from dgl_egnn_adapters.io.values import is_missing
from dgl_egnn_adapters.limits import MAX_LINE_LENGTH

Row = tuple[str, list[str]]
"""A row's location, and its cells without the spaces around them."""

SAMPLE_ROWS = 100
"""The layout of a table is judged by this many rows."""

MAX_COLUMNS = 50_000
"""Cells in one row."""

_RULE = re.compile(r"[-=:+` ]{3,}")  # Lines drawn in text and Markdown tables.


def smiles_record(location: str, properties: dict[str, str], smiles: str, parse: bool) -> Record:
    if is_missing(smiles):
        return Record(location, properties, error="the SMILES is empty or missing")
    if not parse:
        return Record(location, properties, smiles)
    return attempt(location, properties, from_smiles, smiles)


def take_sample(rows: Iterator[Row]) -> list[Row]:
    sample, size = [], 0
    for row in rows:
        sample.append(row)
        size += sum(map(len, row[1])) + len(row[1])
        if len(sample) == SAMPLE_ROWS or size > MAX_LINE_LENGTH:
            break
    return sample


def table_records(
    rows: Iterator[Row], options: Options, delimiter: str | None = None
) -> Iterator[Record]:
    """Skip titles, comments, empty rows and repeated headers, and make a record of the rest.

    Args:
        rows: every row of the table.
        options: the caller's choices.
        delimiter: what the cells were split at, or None for a grid, whose cells cannot shift.
    """
    rows = _filled(rows)
    sample = take_sample(rows)
    if not sample:
        return
    header, start = find_header([cells for _, cells in sample], options.smiles_column)
    body = [cells for _, cells in sample[start:]]
    labels = header or [""] * usual_width([c for c in body if not c[0].startswith("#")] or body)
    names = unique_names(labels)
    column = choose_column(names, body, options.smiles_column)
    # Between spaces, all that follows the SMILES is one name, unless it lines up in columns.
    one_name = delimiter == " " and column == 0
    one_name &= len(labels) == 2 if header else len(set(map(len, body))) > 1 and len(labels) > 1
    if header is None:
        names = names[:2] if one_name else names
        names[column] = "smiles"
    width = len(names)
    margins = {i for i in range(width) if not labels[i] and not any(cell(c, i) for c in body)}

    for location, cells in chain(sample[start:], rows):
        if cells == header or _is_comment(cells, column, width) or (cells == [""] and width > 1):
            continue
        if one_name:
            cells = [cells[0], " ".join(cells[1:])]
        while len(cells) > width and not cells[-1]:
            cells.pop()
        keys = names if len(cells) <= width else unique_names(names + [""] * (len(cells) - width))
        properties = {
            key: cell(cells, i) for i, key in enumerate(keys) if i not in margins or cell(cells, i)
        }
        # A short row has lost only empty cells at its end, unless spaces are all that part them.
        if delimiter and (
            len(cells) > width or (delimiter.startswith(" ") and 1 < len(cells) < width)
        ):
            error = (
                f"the row has {len(cells)} cells, but the table has {width} columns; put quotes "
                "around a value that holds the delimiter, and mark a missing one"
            )
            yield Record(location, properties, error=error, shifted=True)
        else:
            yield smiles_record(location, properties, cell(cells, column), options.parse)


def _filled(rows: Iterator[Row]) -> Iterator[Row]:
    for location, cells in rows:
        if len(cells) > MAX_COLUMNS:
            raise ReadError(f"{location} exceeds the limit of {MAX_COLUMNS:,} columns")
        if not _is_empty(cells):
            yield location, cells


def _is_empty(cells: list[str]) -> bool:
    if not any(cells):
        return cells != [""]  # A lone "" is how a table of one column writes a missing value.
    return all(not text or _RULE.fullmatch(text) for text in cells)


def _is_comment(cells: list[str], column: int, width: int) -> bool:
    first = cells[0]
    if not first.startswith("#") or looks_like_smiles(cell(cells, column)):
        return False
    if first == "#" or first.startswith("# "):
        return True
    # "#12" may be an identifier, and "#N/A" a failed look-up.
    return len(cells) != width and not any(cells[1:]) and not is_missing(first)
