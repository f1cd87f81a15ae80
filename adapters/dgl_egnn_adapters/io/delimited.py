"""CSV, TSV and other text tables.

Cells are split here because the ``csv`` module lets an unclosed quote swallow the rows below
it, and limits the size of a cell by a setting that the whole process shares.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from dgl_egnn_adapters.errors import ReadError
from dgl_egnn_adapters.io.columns import name_rank, smiles_by_column, usual_width
from dgl_egnn_adapters.io.record import Options, Record, fold
from dgl_egnn_adapters.io.rows import MAX_COLUMNS, Row, table_records
from dgl_egnn_adapters.io.text import Block, Line, look_ahead

_DELIMITERS = ("\t", ";", ",", "|")
_GAPS = {" ": r"[ \t]++", "  ": r"[ \t]{2,}+"}  # Aligned columns may hold single spaces.
_UP_TO_QUOTE = re.compile(r'(?:[^"]++|"")*+')
_OPENING_QUOTE = re.compile(' *+"')
_INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"  # They come along with text pasted from the web.


def read(lines: Iterator[Line], options: Options) -> Iterator[Record]:
    sample, lines = look_ahead(lines)
    delimiter = options.delimiter or _find_delimiter(sample, options.smiles_column)
    return table_records(_split(lines, delimiter), options, delimiter)


def clean(text: str) -> str:
    """A cell without the spaces around it."""
    return text.strip().strip(_INVISIBLE).strip()


def _find_delimiter(sample: list[Line], wanted: str | None) -> str:
    """Choose the delimiter that sets SMILES apart, in rows of the most even width."""
    molecules, evenness, named = {}, {}, {}
    for delimiter in (*_DELIMITERS, "  ", " "):
        rows = []
        with suppress(ReadError):  # The sample may end inside quotes.
            for _, cells in _split(iter(sample), delimiter):
                rows.append(cells[:MAX_COLUMNS])
        wide = [row for row in rows if len(row) > 1]
        width = usual_width(wide)
        molecules[delimiter] = max(map(len, smiles_by_column(wide).values()), default=0)
        evenness[delimiter] = sum(len(row) == width for row in wide)
        named[delimiter] = any(_is_smiles_name(text, wanted) for row in wide for text in row)
    most = max(molecules.values())

    def fits(delimiter: str) -> bool:
        return named[delimiter] or 2 * molecules[delimiter] > most

    if fitting := [delimiter for delimiter in _DELIMITERS if fits(delimiter)]:
        return max(fitting, key=lambda delimiter: (named[delimiter], evenness[delimiter]))
    one_column = any(_is_smiles_name(clean(line).strip('"'), wanted) for _, line in sample)
    if not one_column and fits(" ") and 2 * evenness[" "] + 2 * molecules[" "] > len(sample):
        return "  " if fits("  ") and evenness["  "] > evenness[" "] else " "
    return max(",;\t", key=evenness.__getitem__)


def _is_smiles_name(text: str, wanted: str | None) -> bool:
    return name_rank(text) == 3 if wanted is None else fold(text) == fold(wanted)


@cache
def _patterns(delimiter: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """What parts two cells, and what may follow a closing quote."""
    gap = _GAPS.get(delimiter, re.escape(delimiter))
    return re.compile(gap), re.compile(rf'"(?:\s*+$|{gap}| ++{gap})')


def _split(lines: Iterator[Line], delimiter: str) -> Iterator[Row]:
    gap, _ = _patterns(delimiter)
    for number, line in lines:
        if not clean(line):
            continue
        if delimiter in _GAPS:
            line = line.strip()
        cells = _split_quoted(number, line, lines, delimiter) if '"' in line else gap.split(line)
        yield f"line {number}", [clean(text) for text in cells]


def _split_quoted(first: int, line: str, lines: Iterator[Line], delimiter: str) -> list[str]:
    """Split a row that has quotes, taking more lines while a quoted cell runs on."""
    gap, closing = _patterns(delimiter)
    block = Block()
    block.add(first, line)
    cells, position = [], 0
    while True:
        if opening := _OPENING_QUOTE.match(line, position):
            start, parts = opening.end(), []
            while (stop := _next_quote(line, start)) == len(line):
                parts.append(line[start:])
                number, line = next(lines, (0, ""))
                if not number:
                    raise ReadError(f"line {first}: a quote is opened and never closed")
                block.add(number, line)
                start = 0
            if end := closing.match(line, stop):
                cells.append("\n".join([*parts, line[start:stop]]).replace('""', '"'))
                if not end[0][1:].endswith(delimiter[0]) and end.end() == len(line):
                    return cells
                position = end.end()
                continue
            if parts:
                raise ReadError(f"line {first}: a quote is opened and never closed")
            # The quotes are part of the text, as in: "magic" acid.
        end = gap.search(line, position)
        if end is None:
            return [*cells, line[position:]]
        cells.append(line[position : end.start()])
        position = end.end()


def _next_quote(line: str, start: int) -> int:
    """The index of the next quote that is not doubled, or the length of the line."""
    match = _UP_TO_QUOTE.match(line, start)
    return match.end() if match else start
