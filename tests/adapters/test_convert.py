import numpy as np
import pytest
from dgl_egnn_adapters.convert import as_structure, from_mol, from_smiles
from dgl_egnn_adapters.errors import MoleculeError
from dgl_egnn_adapters.geometry import with_positions
from rdkit import Chem
from rdkit.Chem import rdDepictor, rdDistGeom


def ring(radius):
    turns = np.arange(6) * np.pi / 3
    return radius * np.stack([np.cos(turns), np.sin(turns), np.zeros(6)], axis=1)


def test_smiles_keeps_its_atoms_as_written():
    structure = from_smiles("  [H]OC\n")
    assert structure.z.tolist() == [1, 8, 6]
    assert structure.pos is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" ", "empty"),
        ("CC O", "whitespace at position 3"),
        ("CC\nO", "whitespace"),
        ("CC |^1:0| name", "whitespace"),
        ("c1ccccc1NO₂", "non-ASCII character '₂'"),
        ("C\0C", "control"),
        ("*CC", "dummy atom"),
        ("C1CC", "unclosed ring"),
        ("C(C", "parenthes|branch"),
        ("CN(C)(C)(C)C", "valence"),
        ("c1cccn1", "kekulize"),
        ("CC |nonsense|", "CXSMILES|syntax"),
        ("CCC |Sg:n:1::ht|", "polymer"),
        pytest.param("C" * 10_001, "atoms exceed", id="many atoms"),
        pytest.param("C" * 100_001, "characters exceed", id="long"),
    ],
)
def test_bad_smiles_is_refused_with_its_cause_and_no_log(text, cause, capfd):
    with pytest.raises(MoleculeError, match=cause):
        from_smiles(text)
    assert capfd.readouterr().err == ""


def test_cxsmiles_is_read():
    assert Chem.MolToSmiles(from_smiles("CC |^1:0|").mol) == "[CH2]C"


def test_mol_is_copied_with_its_coordinates():
    mol = Chem.AddHs(Chem.MolFromSmiles("OC1=CC=CC=C1C", sanitize=True))
    rdDistGeom.EmbedMolecule(mol, randomSeed=1)
    Chem.Kekulize(mol, clearAromaticFlags=True)
    mol.SetProp("_Name", "cresol")
    before = mol.ToBinary()
    structure = from_mol(mol)
    assert mol.ToBinary() == before
    assert structure.name == "cresol"
    np.testing.assert_array_equal(structure.pos, mol.GetConformer().GetPositions())


@pytest.mark.parametrize("smiles", ["c1ccccc1", "CCO", "O=C=O", "F[B-](F)(F)F", "C1CCCC1", "OO"])
@pytest.mark.parametrize("hydrogens", [False, True])
@pytest.mark.parametrize("bond_length", [0.825, 1.0, 1.5, 1.54])
def test_a_drawing_marked_3d_has_no_coordinates(smiles, hydrogens, bond_length):
    mol = Chem.MolFromSmiles(smiles)
    mol = Chem.AddHs(mol) if hydrogens else mol
    rdDepictor.Compute2DCoords(mol)
    drawing = with_positions(mol, mol.GetConformer().GetPositions() * bond_length / 1.5)
    # Two oxygens 1.54 Å apart could be real, so only the header can tell.
    drawing.GetConformer().Set3D((smiles, hydrogens, bond_length) != ("OO", False, 1.54))
    assert from_mol(drawing).pos is None


@pytest.mark.parametrize(
    ("smiles", "pos"),
    [
        ("c1ccccc1", np.concatenate([ring(1.396), ring(2.482)])),
        ("O", [(0, 0, 0), (0.757, 0.586, 0), (-0.757, 0.586, 0)]),
        ("C#N", [(0, 0, 0), (1.153, 0, 0), (-1.066, 0, 0)]),
        ("O=C=O", [(-1.16, 0, 0), (0, 0, 0), (1.16, 0, 0)]),
        ("O=C[O-]", [(1.14, 0.53, 0), (0, 0, 0), (-1.14, 0.53, 0), (0, -1.13, 0)]),
        ("[H][H]", [(0, 0, 0), (0.74, 0, 0)]),
    ],
)
@pytest.mark.parametrize("marked_3d", [False, True])
def test_a_planar_geometry_is_kept(smiles, pos, marked_3d):
    mol = with_positions(Chem.AddHs(Chem.MolFromSmiles(smiles)), np.array(pos))
    mol.GetConformer().Set3D(marked_3d)
    np.testing.assert_array_equal(from_mol(mol).pos, pos)


@pytest.mark.parametrize("smiles", ["C/C=C/[C@H](N)O", "C/C=C\\[C@@H](N)O"])
@pytest.mark.parametrize("sanitize", [False, True])
def test_a_drawing_keeps_its_stereochemistry(smiles, sanitize):
    block = Chem.MolToMolBlock(Chem.MolFromSmiles(smiles)).replace("2D", "3D")
    structure = from_mol(Chem.MolFromMolBlock(block, sanitize=sanitize))
    assert structure.pos is None
    assert Chem.MolToSmiles(structure.mol) == Chem.CanonSmiles(smiles)


def test_dummy_atoms_of_a_mol_are_kept():
    assert from_mol(Chem.MolFromSmiles("*C")).z.tolist() == [0, 6]


def test_ase_atoms():
    ase = pytest.importorskip("ase")
    atoms = ase.Atoms("NaCl", [(0, 0, 0), (2.8, 0, 0)], cell=[5, 6, 7], pbc=[True, True, False])
    atoms.new_array("forces", np.ones((2, 3)))
    structure = as_structure(atoms)
    assert structure.z.tolist() == [11, 17]
    assert structure.pbc == (True, True, False)
    assert list(structure.arrays) == ["forces"]
    np.testing.assert_array_equal(structure.cell, np.diag([5, 6, 7]))
    assert as_structure(structure) is structure
    ion = as_structure(ase.Atoms("Cl", charges=[-1]))
    assert (ion.charge, ion.cell) == (-1, None)


@pytest.mark.parametrize(
    ("obj", "cause"),
    [(None, "missing"), (np.nan, "NaN"), (3, "not int"), (Chem.Mol(), "no atoms")],
)
def test_other_things_are_refused(obj, cause):
    with pytest.raises(MoleculeError, match=cause):
        as_structure(obj)
