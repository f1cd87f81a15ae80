"""Read molecules and their labels from the files that chemists have."""

from dgl_egnn_adapters.io.formats import FORMATS, iter_records
from dgl_egnn_adapters.io.record import Record
from dgl_egnn_adapters.io.table import MoleculeTable, read_molecules

__all__ = ["FORMATS", "MoleculeTable", "Record", "iter_records", "read_molecules"]
