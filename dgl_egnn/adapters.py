"""Molecules in, graphs out: file readers, the featurizer and the scaffold splitter."""

from dgl_egnn_adapters.errors import MoleculeError, ReadError
from dgl_egnn_adapters.io import MoleculeTable, iter_records, read_molecules
from dgl_egnn_adapters.structure import Structure

from dgl_egnn.featurize.dgl_graphs import to_graph
from dgl_egnn.featurize.featurizer import MoleculeFeaturizer
from dgl_egnn.featurize.inputs import DataWarning
from dgl_egnn.featurize.splitter import ScaffoldKFold

__all__ = [
    "DataWarning",
    "MoleculeError",
    "MoleculeFeaturizer",
    "MoleculeTable",
    "ReadError",
    "ScaffoldKFold",
    "Structure",
    "iter_records",
    "read_molecules",
    "to_graph",
]
