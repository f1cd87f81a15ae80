"""Excel workbooks (.xlsx)."""

import datetime
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from typing import Any

from dgl_egnn_adapters.errors import ReadError
from dgl_egnn_adapters.io.delimited import clean
from dgl_egnn_adapters.io.extras import faults_as_read_errors, import_extra
from dgl_egnn_adapters.io.record import Options, Record, listing, resolve
from dgl_egnn_adapters.io.rows import Row, table_records
from dgl_egnn_adapters.limits import MAX_RECORD_SIZE

MAX_WORKBOOK_SIZE = 64 * MAX_RECORD_SIZE
"""Bytes in a workbook after decompression. Its shared text has to be held in memory."""


def read(stream: io.BufferedReader, options: Options) -> Iterator[Record]:
    openpyxl = import_extra("openpyxl", "Excel")
    with faults_as_read_errors("Excel workbook"):
        with zipfile.ZipFile(stream) as archive:
            if "[Content_Types].xml" not in archive.namelist():
                raise ReadError("this is a zip archive, not an Excel workbook; unpack it")
            if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_SIZE:
                raise ReadError(f"the workbook exceeds the limit of {MAX_WORKBOOK_SIZE:,} bytes")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They concern styles, which are not read.
            values = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            formulas = openpyxl.load_workbook(stream, read_only=True)
    with closing(values), closing(formulas):
        names = [sheet.title for sheet in values.worksheets if sheet.sheet_state == "visible"]
        if options.sheet is not None:
            names = [resolve(options.sheet, [s.title for s in values.worksheets], "sheet")]
        tables, failures = {}, []
        for name in names:
            records = table_records(_rows(values[name], formulas[name]), options)
            try:
                if (first := next(records, None)) is not None:
                    tables[name] = chain([first], records)
            except ReadError as error:
                failures.append(f"sheet {name!r}: {error}")
        if len(tables) > 1:
            raise ReadError(f"the sheets {listing([*tables])} all hold SMILES; choose with sheet=")
        if failures and not tables:
            raise ReadError("; ".join(failures[:3]))
        yield from chain(*tables.values())


def _rows(values: Any, formulas: Any) -> Iterator[Row]:
    with faults_as_read_errors("Excel workbook"):
        # Some programs state a size that is too small, which would hide rows.
        values.reset_dimensions()
        formulas.reset_dimensions()
        for number, pair in enumerate(zip(values.rows, formulas.rows, strict=True), 1):
            cells = [_text(*both) for both in zip(*pair, strict=True)]
            while cells and not cells[-1]:
                cells.pop()
            if sum(map(len, cells)) > MAX_RECORD_SIZE:
                raise ReadError(f"row {number} exceeds the limit of {MAX_RECORD_SIZE:,} characters")
            yield f"sheet row {number}", cells


def _text(cell: Any, formula: Any) -> str:
    value = cell.value
    if value is None:
        # A formula that was never calculated must not pass for a missing value.
        return str(formula.value) if formula.data_type == "f" and cell.data_type == "n" else ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return clean(str(value))
