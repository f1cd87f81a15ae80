from functools import cache

import numpy as np
import pytest
from rdkit import Chem
from rdkit.Chem import AllChem

DELOCALIZED = Chem.MolFromSmarts("[$([#6,#7](=O)[O-]),$(C(=[NH2+])N)]~[OX1,NH2]")


@cache
def embedded(smiles, hydrogens=True):
    mol = Chem.AddHs(Chem.MolFromSmiles(smiles))
    AllChem.EmbedMolecule(mol, randomSeed=1)
    return mol if hydrogens else Chem.RemoveHs(mol)


def mol2(mol, atom_type=Chem.Atom.GetSymbol, order=None):
    """Write MOL2 as most programs do: no formal charges, and "ar" for any delocalized bond."""
    lines = ["@<TRIPOS>MOLECULE", "ligand", f"{mol.GetNumAtoms()} {mol.GetNumBonds()}", "SMALL"]
    lines += ["USER_CHARGES", "", "@<TRIPOS>ATOM"]
    for atom, (x, y, z) in zip(mol.GetAtoms(), mol.GetConformer().GetPositions(), strict=True):
        charge = atom.GetFormalCharge()
        lines.append(
            f"{atom.GetIdx() + 1} A {x:.4f} {y:.4f} {z:.4f} {atom_type(atom)} 1 L {charge}"
        )
    lines.append("@<TRIPOS>BOND")
    shared = {frozenset(pair) for pair in mol.GetSubstructMatches(DELOCALIZED)}
    for bond in mol.GetBonds():
        i, j = bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()
        kind = "ar" if bond.GetIsAromatic() or {i, j} in shared else int(bond.GetBondTypeAsDouble())
        lines.append(f"{bond.GetIdx() + 1} {i + 1} {j + 1} {order or kind}")
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    "smiles",
    [
        "C[C@H]([NH3+])C(=O)[O-]",
        "O=[N+]([O-])c1ccc(Cl)nn1",
        "CNC(N)=[NH2+]",
        "Cc1c[nH]cn1",
        "C[n+]1ccccc1",
        "O=c1cccc[nH]1",
        "[O-][n+]1ccccc1",
        "N#C/C=C/S(=O)(=O)[O-]",
        "COP(=O)([O-])[O-]",
        "CN=[N+]=[N-]",
    ],
)
def test_mol2_gives_the_molecule_that_was_written(read, smiles_of, smiles):
    mol = embedded(smiles)
    table = read("t.mol2", mol2(mol))
    assert smiles_of(table) == [Chem.CanonSmiles(smiles)]
    np.testing.assert_allclose(table.molecules[0].pos, mol.GetConformer().GetPositions(), atol=1e-4)


@pytest.mark.parametrize("smiles", ["O=[N+]([O-])c1ccc(Cl)nn1", "Cn1ccnc1", "CC(=O)NC1CC1"])
def test_mol2_without_hydrogens(read, smiles_of, smiles):
    assert smiles_of(read("t", mol2(embedded(smiles, False)))) == [Chem.CanonSmiles(smiles)]


@pytest.mark.parametrize(
    "types", ["C.ar N.pl3 Cl H", "ca na cl ha", "CA NA CL HO", "cd nb Cl hn", "C N Cl H"]
)
def test_mol2_atom_types(read, smiles_of, types):
    by_element = dict(zip((6, 7, 17, 1), types.split(), strict=True))
    text = mol2(embedded("Clc1ccc[nH]1"), lambda atom: by_element[atom.GetAtomicNum()])
    assert smiles_of(read("t.mol2", text)) == ["Clc1ccc[nH]1"]


@pytest.mark.parametrize("hydrogens", [True, False])
@pytest.mark.parametrize("order", ["1", "un"])
def test_mol2_orders_that_cannot_be_right_are_not_handed_on(read, hydrogens, order):
    mol = embedded("[O-]c1ccccc1", hydrogens)
    (structure,) = read("t.mol2", mol2(mol, order=order)).molecules
    assert (structure.mol, structure.charge) == (None, -1)
    assert structure.num_atoms == mol.GetNumAtoms()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("@<TRIPOS>BOND\n", "", "ATOM has 5 lines, not the 3"),
        ("2 1 3 1\n", "", "BOND has 1 lines, not the 2"),
        ("2 1 3 1\n", "2 1 9 1\n", "does not join"),
        ("2 1 3 1\n", "2 1 3 x\n", "unknown type 'x'"),
        (" O ", " Qq ", "'Qq' names no element"),
        ("\n2 A", "\n1 A", "same number"),
        ("3 2\n", "99999 2\n", "limit of 10,000"),
    ],
)
def test_a_bad_mol2_record_keeps_its_place(read, smiles_of, old, new, cause):
    good = mol2(embedded("O"))
    table = read("t.mol2", "# comment\n" + good + good.replace(old, new) + good)
    assert smiles_of(table) == ["O", None, "O"]
    assert cause in table.errors[1]
    assert table.labels("title") == ["ligand"] * 3


def atom_line(number, name, x=0.0, element="", place=" ", kind="HETATM", residue=1):
    start = f"{kind:6}{number:5} {name:4}{place}LIG A{residue:4}    "
    return f"{start}{x:8.3f}{0.5 * number:8.3f}{0.1 * number:8.3f}{element:>24}\n"


@pytest.mark.parametrize("hydrogens", [True, False])
def test_pdb_with_bond_orders(read, smiles_of, hydrogens):
    smiles = "[NH3+][C@@H](Cc1ccccc1)C(=O)[O-]"
    assert smiles_of(read("t.pdb", Chem.MolToPDBBlock(embedded(smiles, hydrogens)))) == [smiles]


@pytest.mark.parametrize("flavor", [2, 4 | 8], ids=["only double bonds", "plain CONECT"])
def test_pdb_without_bond_orders_is_not_read_as_saturated(read, flavor):
    text = Chem.MolToPDBBlock(embedded("[O-]c1ccccc1", False), flavor=flavor)
    (structure,) = read("t.pdb", text).molecules
    assert (structure.mol, structure.charge) == (None, -1)
    assert structure.z.tolist() == [8] + [6] * 6


def test_pdb_elements_from_atom_names(read):
    names = [" CA ", "CA  ", "HG21", "1HB ", "CL1 ", " Br1", "C12 "]
    (structure,) = read("t", "".join(atom_line(i, n, i) for i, n in enumerate(names))).molecules
    assert structure.z.tolist() == [6, 20, 1, 1, 17, 35, 6]


def test_pdb_models_and_alternative_locations(read):
    model = "MODEL\n" + atom_line(1, " C1", 1, place="A") + atom_line(2, " C1", 2, place="B")
    table = read("t.pdb", model + "ENDMDL\nMODEL\nHETATM    1  C\nENDMDL\n" + model + "END\n")
    assert [m and m.pos[:, 0].tolist() for m in table.molecules] == [[1], None, [1]]
    assert "cut short" in table.errors[1]


def test_a_protein_is_not_a_ligand(read):
    text = "".join(atom_line(i, " CA ", i, "C", kind="ATOM", residue=i) for i in range(60))
    assert "protein of 60 residues" in read("t.pdb", text).errors[0]
