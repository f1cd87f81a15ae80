"""Predicting a file of any size, in order and in constant memory.

Finished rows go to a spool beside the output, one JSON line a chunk. The same job picks it up
after a kill, and the CSV is written from it at the end, when every column is known.
"""

import contextlib
import itertools
import json
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

from dgl_egnn_adapters.errors import ReadError
from dgl_egnn_adapters.io import MoleculeTable, Record
from tqdm.auto import tqdm

from dgl_egnn._files import replacing
from dgl_egnn.featurize.inputs import DataWarning
from dgl_egnn.workflows import datafile
from dgl_egnn.workflows.columns import prediction_columns
from dgl_egnn.workflows.spreadsheet import write_csv

_CHUNK = 1024


@dataclass
class Summary:
    rows: int = 0
    resumed: int = 0
    failed: int = 0
    notes: dict[str, tuple[int, int]] = field(default_factory=dict)  # How often, and first where.
    inputs: dict[str, None] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)
    ascii: bool = True

    def add(self, chunk: dict[str, Any]) -> None:
        self.rows += len(chunk["inputs"])
        self.failed += sum(map(bool, chunk["outputs"]["error"]))
        self.inputs |= dict.fromkeys(name for row in chunk["inputs"] for name in row)
        self.outputs = list(chunk["outputs"])
        self.ascii &= json.dumps(chunk, ensure_ascii=False).isascii()
        for row, note in chunk["notes"]:
            count, first = self.notes.get(note, (0, row))
            self.notes[note] = (count + 1, first)


@dataclass
class Screen:
    """
    Attributes:
        job: describes the model, the input and the options. Only an equal job resumes a spool.
        shard: (i, n) takes rows i, i + n, i + 2n … and adds their numbers as a column.
    """

    estimator: Any
    job: str
    coverage: float | None = None
    applicability: bool = False
    shard: tuple[int, int] | None = None
    decimal: str | None = None

    def run(self, records: Iterable[Record], output: Path | None) -> Summary:
        """Write to ``output``, or to the standard output."""
        index, count = self.shard or (0, 1)
        records = itertools.islice(records, index, None, count)
        summary = Summary()
        with _spool(output) as spool:
            self._recover(spool, summary)
            records = itertools.islice(records, summary.resumed, None)
            with tqdm(desc="Predicting", unit="mol", initial=summary.rows, disable=None) as bar:
                while (batch := list(itertools.islice(records, _CHUNK))) or not summary.outputs:
                    summary.add(chunk := self._predict(batch))
                    spool.write(json.dumps(chunk).encode() + b"\n")
                    spool.flush()
                    bar.update(len(batch))
            if output is None:
                write_csv(sys.stdout, _rows(spool, summary))
                return summary
            # Excel needs a byte-order mark to read anything but ASCII.
            encoding = "utf-8" if summary.ascii else "utf-8-sig"
            with replacing(output) as path, path.open("w", newline="", encoding=encoding) as file:
                write_csv(file, _rows(spool, summary))
        return summary

    def _recover(self, spool: BinaryIO, summary: Summary) -> None:
        header = json.dumps(self.job).encode() + b"\n"
        spool.seek(0)
        end = len(header) if spool.readline() == header else 0
        while end and (line := spool.readline()).endswith(b"\n"):
            try:
                summary.add(json.loads(line))
            except ValueError:
                break
            end += len(line)
        summary.resumed = summary.rows
        spool.seek(end)
        spool.truncate()
        spool.write(b"" if end else header)

    def _predict(self, records: list[Record]) -> dict[str, Any]:
        extras = self.estimator._state.schema.extra_names or []
        try:
            X = datafile.inputs(
                MoleculeTable(records, decimal=self.decimal), extras if records else []
            )
        except ReadError:
            checked = [self._with_readable(record, extras) for record in records]
            X = datafile.inputs(MoleculeTable(checked, decimal=self.decimal), extras)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)  # They are told once, at the end.
            rows = self.estimator._rows(X)
        outputs = prediction_columns(self.estimator, rows, self.coverage, self.applicability)
        if self.shard is not None:
            outputs = {"row": [str(record.row) for record in records]} | outputs
        pairs = zip(records, rows.molecules, strict=True)
        notes = [(record.row, note) for record, molecule in pairs for note in molecule.notes]
        return {"inputs": [r.properties for r in records], "outputs": outputs, "notes": notes}

    def _with_readable(self, record: Record, extras: list[str]) -> Record:
        """Confine a bad number in an extra column to its own row."""
        table = MoleculeTable([record], decimal=self.decimal)
        names = [table.column(name) for name in extras]
        try:
            datafile.inputs(table, names)
        except ReadError as error:
            return replace(record, error=str(error), properties=dict.fromkeys(names, ""))
        return record


@contextlib.contextmanager
def _spool(output: Path | None) -> Iterator[Any]:
    if output is None or (output.exists() and not output.is_file()):
        with tempfile.TemporaryFile() as file:
            yield file
        return
    path = output.with_name(output.name + ".partial")
    try:
        with path.open("a+b") as file:
            yield file
    except ValueError:  # The input is at fault, so there is nothing to resume.
        path.unlink()
        raise
    path.unlink()


def _rows(spool: BinaryIO, summary: Summary) -> Iterator[list[str]]:
    header = []
    for name in summary.inputs:
        shown = name
        while shown in summary.outputs or (shown != name and shown in summary.inputs):
            shown += "_input"
        header.append(shown)
    yield header + summary.outputs
    spool.seek(0)
    for line in itertools.islice(spool, 1, None):
        chunk = json.loads(line)
        for given, *added in zip(chunk["inputs"], *chunk["outputs"].values(), strict=True):
            yield [given.get(name, "") for name in summary.inputs] + added
