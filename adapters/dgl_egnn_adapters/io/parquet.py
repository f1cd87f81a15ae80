"""Parquet tables."""

import io
from collections.abc import Iterator
from itertools import chain
from typing import Any

from dgl_egnn_adapters.errors import ReadError
from dgl_egnn_adapters.io.columns import choose_column
from dgl_egnn_adapters.io.delimited import clean
from dgl_egnn_adapters.io.extras import faults_as_read_errors, import_extra
from dgl_egnn_adapters.io.record import Options, Record, unique_names
from dgl_egnn_adapters.io.rows import Row, smiles_record, take_sample
from dgl_egnn_adapters.limits import MAX_RECORD_SIZE

_BATCH_ROWS = 256


def read(stream: io.BufferedReader, options: Options) -> Iterator[Record]:
    parquet = import_extra("pyarrow.parquet", "Parquet")
    with faults_as_read_errors("Parquet table"):
        file = parquet.ParquetFile(stream, pre_buffer=False)
        names = unique_names(clean(name) for name in file.schema_arrow.names)
    rows = _rows(file)
    sample = take_sample(rows)
    column = choose_column(names, [cells for _, cells in sample], options.smiles_column)
    for location, cells in chain(sample, rows):
        properties = dict(zip(names, cells, strict=True))
        yield smiles_record(location, properties, cells[column], options.parse)


def _rows(file: Any) -> Iterator[Row]:
    too_large = f"exceeds the limit of {MAX_RECORD_SIZE:,} characters"
    number = 0
    with faults_as_read_errors("Parquet table"):
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            if group.total_byte_size > MAX_RECORD_SIZE * max(group.num_rows, 1):
                raise ReadError(f"a record after the first {number} {too_large}")
            for batch in file.iter_batches(_BATCH_ROWS, row_groups=[index], use_threads=False):
                for values in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    number += 1
                    cells = [_text(value) for value in values]
                    if sum(map(len, cells)) > MAX_RECORD_SIZE:
                        raise ReadError(f"record {number} {too_large}")
                    yield f"record {number}", cells


def _text(value: object) -> str:
    if isinstance(value, bytes):  # Older writers do not mark their strings as text.
        value = value.decode("utf-8", "replace")
    return "" if value is None else clean(str(value))
