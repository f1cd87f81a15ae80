import csv
from pathlib import Path

import numpy as np
import pytest
from dgl_egnn_adapters.convert import as_structure
from dgl_egnn_adapters.errors import MoleculeError
from dgl_egnn_adapters.geometry import with_positions
from dgl_egnn_adapters.prepare import prepare
from dgl_egnn_adapters.structure import Structure
from rdkit import Chem
from rdkit.Chem import rdDistGeom, rdForceFieldHelpers, rdMolTransforms
from scipy.spatial.distance import cdist, pdist
from scipy.spatial.transform import Rotation

with (Path(__file__).parents[1] / "data" / "awkward_molecules.csv").open(encoding="utf-8") as file:
    AWKWARD = [(row["smiles"], row["expected"]) for row in csv.DictReader(file)]


def run(obj, hydrogens=True, bonds=True, **settings):
    return prepare(as_structure(obj), hydrogens=hydrogens, bonds=bonds, **settings)


def smiles_from_3d(prepared):
    mol = with_positions(prepared.mol, prepared.pos[0])
    Chem.RemoveStereochemistry(mol)
    Chem.AssignStereochemistryFrom3D(mol)
    return Chem.MolToSmiles(Chem.RemoveHs(mol))


def relaxed(smiles):
    mol = Chem.AddHs(Chem.MolFromSmiles(smiles))
    rdDistGeom.EmbedMolecule(mol, randomSeed=5)
    rdForceFieldHelpers.MMFFOptimizeMolecule(mol, maxIters=1000)
    return mol


@pytest.mark.parametrize(("smiles", "expected"), AWKWARD)
@pytest.mark.parametrize("mode", ["etkdg", "fast"])
def test_awkward_molecules(smiles, expected, mode, capfd):
    if expected == "reject":
        with pytest.raises(MoleculeError):
            run(smiles, conformers=mode)
        return
    prepared = run(smiles, conformers=mode)
    assert capfd.readouterr().err == ""
    assert len(prepared.z) == Chem.MolFromSmiles(smiles).GetNumAtoms(onlyExplicit=False)
    assert np.isfinite(prepared.pos).all()
    assert pdist(prepared.pos[0]).min(initial=1) > 0.5
    if "@" in smiles and not prepared.notes:
        written = Chem.MolFromSmiles(smiles)
        assert Chem.MolFromSmiles(smiles_from_3d(prepared)).HasSubstructMatch(
            written, useChirality=True
        )


@pytest.mark.parametrize(
    "smiles",
    ["C/C=C/[C@H](N)c1ccc[nH]1.[Cl-].O", "C[C@H]1CC[C@@H](O)CC1", "[H]/N=C(/C)C[C@H]([2H])O"],
)
@pytest.mark.parametrize(("mode", "hydrogens"), [("etkdg", True), ("fast", False)])
def test_every_spelling_gives_the_same_bits(smiles, mode, hydrogens):
    mol = Chem.MolFromSmiles(smiles)
    full = Chem.AddHs(mol)
    full = Chem.RenumberAtoms(
        full, np.random.default_rng(0).permutation(full.GetNumAtoms()).tolist()
    )
    for atom in full.GetAtoms():
        atom.SetAtomMapNum(atom.GetIdx() + 1)
    spellings = [
        mol,
        full,
        Chem.MolToSmiles(full, kekuleSmiles=True, canonical=False),
        Chem.MolFromMolBlock(Chem.MolToMolBlock(mol)),
        *Chem.MolToRandomSmilesVect(mol, 3, randomSeed=1),
    ]
    first = run(smiles, hydrogens, conformers=mode)
    for spelling in spellings:
        other = run(spelling, hydrogens, conformers=mode)
        np.testing.assert_array_equal(other.z, first.z)
        np.testing.assert_array_equal(other.pos, first.pos)
        assert Chem.MolToSmiles(other.mol, canonical=False) == Chem.MolToSmiles(
            first.mol, canonical=False
        )


@pytest.mark.parametrize("smiles", ["[H]OC([H])N.[Na+]", "OCC(F)N", "[HH].C"])
def test_source_index_points_to_the_input_atoms(smiles):
    structure = as_structure(smiles)
    prepared = run(structure)
    source = prepared.source_index
    assert sorted(source[source >= 0]) == list(range(structure.num_atoms))
    np.testing.assert_array_equal(prepared.z, np.where(source >= 0, structure.z[source], 1))
    for bond in prepared.mol.GetBonds():
        a, b = source[[bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()]].tolist()
        assert min(a, b) < 0 or structure.mol.GetBondBetweenAtoms(a, b) is not None


@pytest.mark.parametrize(
    ("smiles", "z", "counts"),
    [
        ("[H]OC", [6, 8], [3, 1]),
        ("[2H]C([2H])O", [6, 8], [3, 1]),
        ("[H]/N=C(/C)O", [6, 6, 7, 8], [3, 0, 1, 1]),
        ("[H][H]", [1, 1], [0, 0]),
        ("[HH]", [1, 1], [0, 0]),
        ("[H+]", [1], [0]),
    ],
)
@pytest.mark.parametrize("mode", ["etkdg", "fast"])
def test_without_hydrogens_they_become_counts(smiles, z, counts, mode):
    prepared = run(smiles, hydrogens=False, conformers=mode)
    assert prepared.z.tolist() == [atom.GetAtomicNum() for atom in prepared.mol.GetAtoms()]
    found = [(atom.GetAtomicNum(), atom.GetTotalNumHs()) for atom in prepared.mol.GetAtoms()]
    assert sorted(found) == sorted(zip(z, counts, strict=True))
    assert prepared.pos.shape == (1, len(z), 3)


@pytest.mark.parametrize(
    "smiles",
    ["C[C@H](N)O", "C[C@@H](N)O", "F/C=C/Cl", "F/C=C\\Cl", "C[S@](=O)CC", "[H]/N=C(/C)CC"],
)
@pytest.mark.parametrize("mode", ["etkdg", "fast"])
def test_coordinates_have_the_written_stereochemistry(smiles, mode):
    assert smiles_from_3d(run(smiles, conformers=mode)) == Chem.CanonSmiles(smiles)


def test_atropisomers_twist_opposite_ways():
    torsions = []
    for wedge in ("wU", "wD"):
        prepared = run(f"Cc1cccc(Cl)c1-c1c(C)cccc1Br |{wedge}:7.6|", hydrogens=False)
        mol = with_positions(prepared.mol, prepared.pos[0])
        path = mol.GetSubstructMatch(Chem.MolFromSmarts("Clcc-ccBr"))[1:-1]
        torsions.append(rdMolTransforms.GetDihedralDeg(mol.GetConformer(), *path))
    assert torsions[0] * torsions[1] < 0


def test_impossible_stereochemistry_is_relaxed_aloud_and_only_where_it_must_be():
    prepared = run("CC1(C)[C@H]2CC[C@@]1(C[C@H](F)Cl)C(=O)C2")
    assert "stereochemistry" in prepared.notes[0]
    side_chain = Chem.MolFromSmiles("CC1(C)C2CCC1(C[C@H](F)Cl)C(=O)C2")
    found = Chem.MolFromSmiles(smiles_from_3d(prepared))
    assert found.HasSubstructMatch(side_chain, useChirality=True)


@pytest.mark.parametrize(
    ("smiles", "step"),
    [
        ("CCO", "ETKDG, MMFF"),
        ("OB(O)c1ccncc1", "ETKDG, UFF"),
        ("c1cc2ccc1CC2", "distance geometry, MMFF"),
    ],
)
def test_the_step_is_recorded(smiles, step):
    assert run(smiles).step == step


def test_toluene_has_its_measured_geometry():
    prepared = run("Cc1ccccc1")
    pos = prepared.pos[0]
    for bond in prepared.mol.GetBonds():
        a, b = bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()
        measured = 1.40 if bond.GetIsAromatic() else 1.09 if 1 in prepared.z[[a, b]] else 1.51
        assert np.linalg.norm(pos[a] - pos[b]) == pytest.approx(measured, abs=0.03)
    carbons = pos[prepared.z == 6]
    assert np.linalg.svd(carbons - carbons.mean(axis=0))[1][2] < 0.1


def test_fragments_touch_without_overlapping():
    prepared = run(".".join(["c1ccccc1", "[Na+]", *["O"] * 30]))
    for atoms in Chem.GetMolFrags(prepared.mol):
        others = np.delete(prepared.pos[0], atoms, axis=0)
        assert cdist(prepared.pos[0][list(atoms)], others).min() == pytest.approx(2.8)


def test_every_seed_repeats_and_gives_its_own_conformers():
    seen = set()
    for seed in (0, 1, -1, 2**31 - 1, 2**32, 2**70):
        pos = run("CCCCCO", seed=seed, n_conformers=2).pos
        np.testing.assert_array_equal(run("CCCCCO", seed=seed).pos, pos[:1])
        seen |= {conformer.tobytes() for conformer in pos}
    assert len(seen) == 12


def test_given_coordinates_and_order_are_kept():
    mol = Chem.RenumberAtoms(relaxed("CCO"), [8, 2, 3, 1, 0, 4, 5, 6, 7])
    pos = mol.GetConformer().GetPositions()
    whole = run(mol, n_conformers=3)
    assert (whole.step, whole.notes) == ("given", ())
    np.testing.assert_array_equal(whole.pos, pos[None])
    heavy = run(mol, hydrogens=False)
    assert heavy.source_index.tolist() == [1, 3, 4]
    np.testing.assert_array_equal(heavy.pos[0], pos[[1, 3, 4]])


@pytest.mark.parametrize("smiles", ["CCCO", "C[C@H](F)C=C", "Oc1ccncc1", "CCC(=O)N"])
def test_missing_hydrogens_go_where_a_force_field_puts_them(smiles):
    full = relaxed(smiles)
    heavy = Chem.RemoveHs(full)
    n = heavy.GetNumAtoms()
    prepared = run(heavy)
    assert prepared.source_index.tolist() == [*range(n), *[-1] * (full.GetNumAtoms() - n)]
    np.testing.assert_array_equal(prepared.pos[0, :n], heavy.GetConformer().GetPositions())
    on_oxygen = {h for _, h in full.GetSubstructMatches(Chem.MolFromSmarts("O[#1]"))}
    fixed = [h for h in range(n, full.GetNumAtoms()) if h not in on_oxygen]  # OH turns freely.
    errors = cdist(full.GetConformer().GetPositions()[fixed], prepared.pos[0, n:]).min(axis=1)
    assert errors.max() < (0.7 if "C(=O)N" in smiles else 0.25)


@pytest.mark.parametrize("smiles", ["CC(N)CO", "CO", "CC#CCF", "CNCC"])
def test_added_hydrogens_turn_with_the_molecule(smiles):
    heavy = Chem.RemoveHs(relaxed(smiles))
    turned = Rotation.from_rotvec([0.3, 1.1, -0.7]).apply(heavy.GetConformer().GetPositions()) + 5
    moved = run(with_positions(heavy, turned))
    np.testing.assert_allclose(pdist(moved.pos[0]), pdist(run(heavy).pos[0]), atol=1e-6)


def test_bonds_are_perceived_only_when_needed():
    mol = relaxed("C[C@H](N)C=O")
    cloud = Structure([a.GetAtomicNum() for a in mol.GetAtoms()], mol.GetConformer().GetPositions())
    assert run(cloud, bonds=False).mol is None
    assert run(cloud, hydrogens=False, bonds=False).z.tolist() == [6, 6, 7, 6, 8]
    assert Chem.MolToSmiles(run(cloud, hydrogens=False).mol) == Chem.CanonSmiles("C[C@H](N)C=O")
    completed = run(Structure(cloud.z[:5], cloud.pos[:5]), bonds=False)
    assert completed.z.tolist() == cloud.z.tolist()
    assert "guessed" in completed.notes[0]


def test_a_crystal_passes_through_where_nothing_is_made_up():
    crystal = Structure([6, 6], [(0, 0, 0), (0.9, 0.9, 0.9)], cell=3.6 * np.eye(3), pbc=True)
    np.testing.assert_array_equal(run(crystal, bonds=False).pos[0], crystal.pos)
    with pytest.raises(MoleculeError, match="periodic"):
        run(crystal)


@pytest.mark.parametrize(
    ("obj", "cause"),
    [
        (Chem.MolFromSmiles("C*"), "atom 1 is a dummy"),
        (Structure([200], [(0, 0, 0)]), "no element"),
        (Structure([8, 8], [(0, 0, 0), (np.nan, 0, 0)]), "atom 1 has non-finite"),
        (Structure([8]), "neither"),
        (Structure([8], mol=Chem.MolFromSmiles("O"), cell=np.eye(3), pbc=True), "periodic"),
        pytest.param("C" * 200, "602 atoms", id="large"),
    ],
)
def test_unusable_structures_are_refused(obj, cause):
    with pytest.raises(MoleculeError, match=cause):
        run(obj)


@pytest.mark.parametrize("setting", [{"conformers": "slow"}, {"n_conformers": 0}, {"seed": 0.5}])
def test_a_wrong_setting_is_not_blamed_on_the_molecule(setting):
    with pytest.raises(ValueError, match=next(iter(setting))) as caught:
        run("C", **setting)
    assert not isinstance(caught.value, MoleculeError)
