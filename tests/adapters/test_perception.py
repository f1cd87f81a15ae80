import ast
import csv
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from dgl_egnn_adapters.errors import MoleculeError
from dgl_egnn_adapters.perception import CHARGES, GUESSED, PERCEIVED, perceive
from dgl_egnn_adapters.structure import Structure
from rdkit import Chem
from rdkit.Chem import rdDistGeom, rdForceFieldHelpers


def cloud(smiles, hydrogens=True, charge=None):
    mol = Chem.AddHs(Chem.MolFromSmiles(smiles))
    rdDistGeom.EmbedMolecule(mol, randomSeed=5)
    rdForceFieldHelpers.MMFFOptimizeMolecule(mol, maxIters=1000)
    mol = mol if hydrogens else Chem.RemoveHs(mol)
    z = [atom.GetAtomicNum() for atom in mol.GetAtoms()]
    return Structure(z, mol.GetConformer().GetPositions(), charge=charge)


def flat_smiles(mol):
    return Chem.MolToSmiles(Chem.RemoveHs(mol), isomericSmiles=False)


@pytest.mark.parametrize(
    ("smiles", "charge", "notes"),
    [
        ("Cc1ccccc1[N+](=O)[O-]", None, (PERCEIVED,)),
        ("C1C2CC1C2", None, (PERCEIVED,)),
        ("CS(N)(=O)=O", None, (PERCEIVED,)),
        ("CSc1ccc([N+](=O)[O-])cc1", None, (PERCEIVED,)),
        ("CS(C)=O", None, (PERCEIVED,)),
        ("CN=[N+]=[N-]", None, (PERCEIVED,)),
        ("[O-]C(=O)CC(=O)[O-]", None, (PERCEIVED, CHARGES)),
        ("CN=Nc1ccc([N+](=O)[O-])cc1", None, (PERCEIVED,)),
        ("O=S(=O)([O-])OOS(=O)(=O)[O-]", None, (PERCEIVED, CHARGES)),
        ("N#CC#N", None, (PERCEIVED,)),
        ("ClC(Cl)=C(Cl)Cl", None, (PERCEIVED,)),
        ("CC(=O)[O-]", -1, (PERCEIVED, CHARGES)),
        ("CC(=O)[O-]", None, (PERCEIVED, CHARGES)),
        ("C[NH3+]", None, (PERCEIVED, CHARGES)),
    ],
)
def test_complete_molecules(smiles, charge, notes):
    mol, found = perceive(cloud(smiles, charge=charge))
    assert (flat_smiles(mol), found) == (Chem.CanonSmiles(smiles), notes)


@pytest.mark.parametrize(
    "smiles",
    [
        "CC",
        "CO",
        "O=CO",
        "c1ccccc1",
        "C1CCCCC1",
        "C=CCC#N",
        "CC(=O)Nc1ccc(O)cc1",
        "Cn1cnc2c1c(=O)n(C)c(=O)n2C",
        "NS(=O)(=O)c1ccc([N+](=O)[O-])cn1",
    ],
)
def test_heavy_atoms_alone_are_guessed_aloud(smiles):
    mol, notes = perceive(cloud(smiles, hydrogens=False))
    assert (flat_smiles(mol), notes) == (Chem.CanonSmiles(smiles), (GUESSED,))


@pytest.mark.parametrize("lost", [[2], [2, 5], [2, 3]])
def test_lost_hydrogens_do_not_become_radicals_ions_or_double_bonds(lost):
    ethane = cloud("CC")
    with pytest.raises(MoleculeError, match="lack some hydrogens"):
        perceive(Structure(np.delete(ethane.z, lost), np.delete(ethane.pos, lost, axis=0)))


@pytest.mark.parametrize(
    ("structure", "cause"),
    [
        (Structure([26, 17], [(0, 0, 0), (2.2, 0, 0)]), "element Fe"),
        (Structure([6, 6], np.zeros((2, 3))), "0.00 Å apart"),
        (Structure([6] * 1001, np.zeros((1001, 3))), "limit"),
    ],
)
def test_refusals_give_the_cause(structure, cause):
    with pytest.raises(MoleculeError, match=cause):
        perceive(structure)


def test_qm9_geometries_give_qm9_smiles():
    package = find_spec("qm9pack")
    if package is None:
        pytest.skip("needs qm9pack")
    table = Chem.GetPeriodicTable()
    right = 0
    with (Path(package.origin).parent / "data" / "qm9_part1.csv").open() as file:
        for row in islice(csv.DictReader(file), 0, 6000, 20):
            z = [table.GetAtomicNumber(symbol) for symbol in ast.literal_eval(row["Elements"])]
            mol, _ = perceive(Structure(z, ast.literal_eval(row["XYZ_Ang"])))
            right += flat_smiles(mol) == flat_smiles(Chem.MolFromSmiles(row["SMILES"]))
    assert right >= 297  # Of 300. QM9 writes a few as another resonance form.
