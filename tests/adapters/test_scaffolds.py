import pytest
from dgl_egnn_adapters.convert import from_smiles
from dgl_egnn_adapters.prepare import prepare
from dgl_egnn_adapters.scaffolds import scaffold
from dgl_egnn_adapters.structure import Structure
from rdkit import Chem


@pytest.mark.parametrize(
    ("smiles", "core"),
    [
        ("CCCO", ""),
        ("[2H]c1cc[13cH]cc1CCN.Cl", "c1ccccc1"),
        ("Cn1cccc1", "c1cc[nH]c1"),
        ("CC(=O)Nc1ccc(C(=O)NC2CC2)cc1", "O=C(NC1CC1)c1ccccc1"),
        ("C[C@H]1CC[C@H]2CCCC[C@@H]2C1", "C1CCC2CCCCC2C1"),
        ("[H][C:1]([H])([H])[C:2]([CH3:3])=[C:4]1CCC1", "C=C1CCC1"),
        ("C[N+]1(C)CCCC1", "C1CC[NH2+]C1"),
    ],
)
def test_scaffold(smiles, core):
    assert scaffold(from_smiles(smiles)) == Chem.CanonSmiles(core)


def test_coordinates_alone_are_enough():
    prepared = prepare(from_smiles("CCc1ccncc1"), hydrogens=True, bonds=True)
    assert scaffold(Structure(prepared.z, prepared.pos[0])) == "c1ccncc1"
