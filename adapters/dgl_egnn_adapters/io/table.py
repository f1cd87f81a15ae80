"""A whole file in memory, by column."""

import math
import os
from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np

from dgl_egnn_adapters.errors import ReadError
from dgl_egnn_adapters.io.formats import iter_records
from dgl_egnn_adapters.io.record import Record, quote, resolve
from dgl_egnn_adapters.io.values import (
    NumberReader,
    clear_marks,
    is_identifier,
    is_missing,
    is_number,
)


class MoleculeTable:
    """Molecules and their properties. Row ``i`` is the same record in every attribute.

    Args:
        records: as ``iter_records`` yields them.
        decimal, missing: as for ``read_molecules``.

    Attributes:
        records: the records, with their properties as they were written.
        molecules: one a row, None where unreadable.
        errors: for each unreadable row, a message that names it and gives the cause.
        columns: the names of the properties, in the order of the file.
    """

    def __init__(
        self,
        records: Iterable[Record],
        *,
        decimal: str | None = None,
        missing: Collection[str] | None = None,
    ) -> None:
        if decimal not in (None, ".", ","):
            raise ReadError(f"decimal must be '.' or ',', not {decimal!r}")
        self._decimal = decimal
        if isinstance(missing, str):
            missing = [missing]
        self._missing = None if missing is None else {"", *map(str, missing)}
        self.records = list(records)
        self.molecules = [record.molecule for record in self.records]
        self.errors = {r.row: f"{r.place}: {r.error}" for r in self.records if r.error}
        self.columns = list(dict.fromkeys(name for r in self.records for name in r.properties))

    def __len__(self) -> int:
        return len(self.records)

    def __repr__(self) -> str:
        return f"MoleculeTable({len(self)} rows, {len(self.errors)} unreadable, {self.columns})"

    @cached_property
    def properties(self) -> dict[str, list[float] | list[str | None]]:
        """Each column, as floats if it holds only numbers and missing values, else as text."""
        return {name: self._typed(name) for name in self.columns}

    def column(self, name: str) -> str:
        """The name of the column that ``name`` means, in any letter case."""
        return resolve(name, self.columns)

    def numbers(self, name: str) -> np.ndarray:
        """A column as float64, with NaN where a value is missing.

        Raises:
            ReadError: for a value that is censored, ambiguous or not a number.
        """
        name = self.column(name)
        cells = self._cells(name)
        reader = NumberReader([cell for cell in cells if cell], self._decimal, self._has_commas)
        values = np.full(len(self), math.nan)
        for i, (record, cell) in enumerate(zip(self.records, cells, strict=True)):
            if cell is not None:
                try:
                    values[i] = reader.read(cell)
                except ValueError as error:
                    raise ReadError(
                        f"{record.place}, column {quote(name)}: {quote(cell)} {error}"
                    ) from None
        return values

    def labels(self, name: str) -> list[str | None]:
        """A column as text, with None where a value is missing."""
        name = self.column(name)
        cells = self._cells(name)
        if self._missing is not None or all(is_number(cell) for cell in cells if cell):
            return cells
        # Among words, these are classes: none, mild and severe; + and -.
        classes = {"none", "-", "--", "---"} if "+" in cells else {"none"}
        written = self._written(name)
        return [w if w in classes else cell for w, cell in zip(written, cells, strict=True)]

    def _written(self, name: str) -> list[str]:
        # A shifted row's cell may belong to another column, so it must not become a label.
        return ["" if r.shifted else r.properties.get(name, "") for r in self.records]

    def _cells(self, name: str) -> list[str | None]:
        absent = is_missing if self._missing is None else self._missing.__contains__
        return [None if absent(text) else text for text in self._written(name)]

    def _typed(self, name: str) -> list[float] | list[str | None]:
        if any(is_identifier(text) for text in self._written(name)):
            return self.labels(name)
        try:
            return self.numbers(name).tolist()
        except ReadError:
            return self.labels(name)

    @cached_property
    def _has_commas(self) -> bool:
        """Whether some column of numbers is written with decimal commas."""
        for name in self.columns:
            if any("," in text for text in self._written(name)):
                cells = [cell for cell in self._cells(name) if cell]
                if all(map(is_number, cells)) and "," in clear_marks(cells):
                    return True
        return False


def read_molecules(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    smiles_column: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    parse: bool = True,
    decimal: str | None = None,
    missing: Collection[str] | None = None,
) -> MoleculeTable:
    """Read a file of molecules. An unreadable record keeps its place and its properties.

    Args:
        path, format, smiles_column, delimiter, encoding, sheet, parse: as for ``iter_records``.
        decimal: ``"."`` or ``","``, where the numbers do not show which it is.
        missing: the spellings of a missing value, in place of the usual ones. An empty cell
            is always missing.

    Raises:
        ReadError: if the file cannot be read as a whole.
    """
    records = iter_records(
        path,
        format=format,
        smiles_column=smiles_column,
        delimiter=delimiter,
        encoding=encoding,
        sheet=sheet,
        parse=parse,
    )
    return MoleculeTable(records, decimal=decimal, missing=missing)
