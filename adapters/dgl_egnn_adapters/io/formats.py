"""Choose the reader for a file, and number its records."""

import io
import os
import re
from collections.abc import Iterator
from pathlib import Path

from dgl_egnn_adapters.errors import ReadError
from dgl_egnn_adapters.io import delimited, excel, mol2, parquet, pdb, sdf, smi, xyz
from dgl_egnn_adapters.io.record import Options, Record
from dgl_egnn_adapters.io.text import Line, look_ahead, open_bytes, read_lines

_TABLES = {"csv": delimited.read, "smi": smi.read}
_BINARY = {"xlsx": excel.read, "parquet": parquet.read}
_STRUCTURES = {"sdf": sdf.read, "mol2": mol2.read, "pdb": pdb.read, "xyz": xyz.read}
_ALIASES = {
    "tsv": "csv",
    "smiles": "smi",
    "ism": "smi",
    "cxsmiles": "smi",
    "mol": "sdf",
    "sd": "sdf",
    "ent": "pdb",
    "extxyz": "xyz",
}
_MAGIC = {b"PK\x03\x04": "xlsx", b"PAR1": "parquet"}
_PDB_ATOM = re.compile(r"(?:ATOM  |HETATM)[ \d]{4}\d |HEADER {4}")

FORMATS = (*_TABLES, *_BINARY, *_STRUCTURES, *_ALIASES)
"""The values that ``format`` takes."""


def iter_records(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    smiles_column: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    parse: bool = True,
) -> Iterator[Record]:
    """Yield the records of a file, readable or not, without holding the file in memory.

    Args:
        path: the file, which may be compressed with gzip.
        format: one of ``FORMATS``. By default the extension tells, or else the content.
        smiles_column: the column of a table that holds the molecules. By default it is
            found by its name or its content.
        delimiter: the character between the cells of a text table. ``" "`` means any run
            of spaces and tabs.
        encoding: that of a text file. By default UTF-8, UTF-16 or UTF-32, or else
            Windows-1252 with a warning.
        sheet: the name of a sheet, where a workbook has molecules on several.
        parse: if false, the molecules of tables and SMI files are left as SMILES strings.
            Other formats are always parsed.

    Raises:
        FileNotFoundError: at once, if there is no such file.
        ReadError: on reaching a fault that is not confined to one record.
    """
    file = Path(path).expanduser()
    file.stat()
    if format is not None:
        format = format.lower().lstrip(".")
        if format not in FORMATS:
            raise ReadError(f"format={format!r} is not one of {', '.join(FORMATS)}")
    if delimiter == r"\t":  # What a shell passes for '\t'.
        delimiter = "\t"
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise ReadError(f"delimiter={delimiter!r} must be one character, and not a quote")
    return _numbered(file, format, encoding, Options(smiles_column, delimiter, sheet, parse))


def _numbered(
    path: Path, format: str | None, encoding: str | None, options: Options
) -> Iterator[Record]:
    extension = path.name.lower().removesuffix(".gz").rpartition(".")[2]
    try:
        with open_bytes(path) as stream:
            format = format or _MAGIC.get(stream.peek(4)[:4]) or extension
            row = -1
            for row, record in enumerate(_read(stream, format, encoding, options)):
                record.row = row
                yield record
            if row < 0:
                raise ReadError("the file holds no molecules")
    except ReadError as error:
        raise ReadError(f"{path.name}: {error}") from None


def _read(
    stream: io.BufferedReader, format: str, encoding: str | None, options: Options
) -> Iterator[Record]:
    format = _ALIASES.get(format, format)
    if format in _BINARY:
        return _BINARY[format](stream, options)
    lines = read_lines(stream, encoding)
    if format not in FORMATS:
        sample, lines = look_ahead(lines)
        format = _recognize(sample)
    return _TABLES[format](lines, options) if format in _TABLES else _STRUCTURES[format](lines)


def _recognize(sample: list[Line]) -> str:
    lines = [line for _, line in sample]
    if any(line.strip().upper().startswith("@<TRIPOS>") for line in lines):
        return "mol2"
    if any(sdf.is_counts_line(line) for line in lines[:4]):
        return "sdf"
    if any(_PDB_ATOM.match(line) for line in lines):
        return "pdb"
    if lines and xyz.is_count_line(lines[0]):
        return "xyz"
    return "csv"
