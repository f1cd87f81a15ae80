import pytest
from dgl_egnn_adapters.io import read_molecules
from rdkit import Chem


@pytest.fixture
def read(tmp_path):
    """Write text or bytes to a file of this name, and read it."""

    def write_and_read(name, content, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_molecules(path, **options)

    return write_and_read


@pytest.fixture
def smiles_of():
    """The canonical SMILES of each row of a table, or None where it has no molecule."""

    def canonical(table):
        return [m and Chem.MolToSmiles(Chem.RemoveHs(m.mol)) for m in table.molecules]

    return canonical
