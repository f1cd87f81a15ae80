import itertools

import numpy as np
import pytest
from dgl_egnn_adapters import shape
from dgl_egnn_adapters.descriptors import atom_table
from dgl_egnn_adapters.features import ATOM_FEATURES, PAIR_FEATURES, Chemistry
from rdkit import Chem
from rdkit.Chem import Crippen, EState, rdMolDescriptors

from dgl_egnn import EGNNRegressor, MoleculeFeaturizer, Structure
from dgl_egnn.adapters import to_graph
from dgl_egnn.featurize.dgl_graphs import from_graph
from dgl_egnn.graph import neighbours

DRUG = "CC(=O)Nc1ccc(O)cc1C[NH3+]"


def pairs(src, dst):
    return list(zip(src.tolist(), dst.tolist(), strict=True))


@pytest.mark.parametrize("size", [1, 12, 230])
def test_neighbour_lists_match_a_loop(size):
    pos = np.random.default_rng(0).normal(size=(size, 3)) * 2
    every = [(u, v) for v in range(size) for u in range(size) if u != v]
    length = np.linalg.norm(pos[:, None] - pos, axis=2)
    assert pairs(*neighbours.complete(size, 10**6)) == every
    assert pairs(*neighbours.radius(pos, 2.0, 10**6)) == [p for p in every if length[p] < 2]
    rank = length.argsort(0).argsort(0)
    assert pairs(*neighbours.nearest(pos, 4, 10**6)) == [p for p in every if rank[p] <= 4]


@pytest.mark.parametrize("pbc", [(True, True, True), (True, False, True)])
def test_periodic_neighbours_match_a_loop(pbc):
    cell, pos = np.array([[3, 0, 0], [1, 2.5, 0], [0, 0.5, 4]]), np.array([[0, 0, 0], [4.0, 1, 1]])
    src, dst, offset = neighbours.periodic(pos, cell, pbc, 4.1, 10**6)
    shifts = np.array(list(itertools.product(*(range(-5, 6) if p else [0] for p in pbc)))) @ cell
    lengths = np.linalg.norm(pos[:, None, None] - pos[:, None] + shifts, axis=-1)
    found = np.linalg.norm(pos[dst] - pos[src] + offset, axis=1)
    np.testing.assert_allclose(np.sort(found), np.sort(lengths[(lengths > 0) & (lengths < 4.1)]))


def test_too_many_edges_are_refused_by_name():
    crowd = Structure(np.full(3000, 18), np.random.default_rng(0).normal(size=(3000, 3)))
    tiny_cell = Structure([18], [[0, 0, 0]], cell=1e-2 * np.eye(3) * 1.1, pbc=True)
    for structure in (crowd, tiny_cell):
        with pytest.raises(ValueError, match="row 0 .*edges exceed the limit of 2,000,000"):
            MoleculeFeaturizer(features="element").fit_transform([structure])


def test_to_graph():
    graph = to_graph("CCO", graph="bonds", hydrogens=True)
    assert sorted(graph.ndata["z"].tolist()) == [1] * 6 + [6, 6, 8] and graph.num_edges() == 16
    assert graph.ndata["feat"].shape == (9, 14 + ATOM_FEATURES)
    assert graph.edata["feat"].shape == (16, PAIR_FEATURES)
    assert Chem.MolToSmiles(from_graph(to_graph(DRUG)).mol) == Chem.CanonSmiles(DRUG)
    given = Structure([8, 1, 1], [[5, 5, 5], [5.96, 5, 5], [4.76, 5.93, 5]])
    np.testing.assert_allclose(
        to_graph(given, features="element").ndata["pos"], given.pos, rtol=1e-6
    )
    with pytest.raises(ValueError, match="'C1CC': .*unclosed ring"):
        to_graph("C1CC")


def test_auto_settings():
    water = Structure([8, 1, 1], [[0, 0, 0], [0.96, 0, 0], [-0.24, 0.93, 0]])
    metal = Structure([29, 29], [[0, 0, 0], [2.2, 0, 0]])
    found = [MoleculeFeaturizer().fit([X]) for X in ("O", water, metal)]
    assert [(f.features_, f.hydrogens_) for f in found] == [
        ("chemistry", False), ("chemistry", True), ("element", True),
    ]  # fmt: skip
    assert len(found[1].transform(["O"])[0, 0].z) == 3


def test_features_agree_with_rdkit():
    mol = Chem.MolFromSmiles(DRUG)
    chem = Chemistry(mol)
    assert chem.crippen.sum(0) == pytest.approx([Crippen.MolLogP(mol), Crippen.MolMR(mol)])
    assert chem.polar_area.sum() == pytest.approx(rdMolDescriptors.CalcTPSA(mol, includeSandP=True))
    np.testing.assert_allclose(chem.estate, EState.EStateIndices(mol))
    flags = chem.pair_features(np.array([1, 4, 4, 0]), np.array([2, 5, 7, 8]))
    assert [np.flatnonzero(row).tolist() for row in flags] == [[1, 4], [3, 4, 5], [5, 7], [9]]
    order = np.random.default_rng(0).permutation(mol.GetNumAtoms())
    renumbered = Chem.RenumberAtoms(mol, order.tolist())
    np.testing.assert_allclose(atom_table(renumbered), atom_table(mol)[order], atol=1e-5)


def test_shape_features():
    triangle = np.array([[0, 0, 0], [2, 0, 0], [1, 3**0.5, 0], [1, 0.5, 0.1]])
    assert shape.enclosing_radius(triangle) == pytest.approx(2 / 3**0.5)
    assert shape.enclosing_radius(triangle[:1]) == 0
    gauche = np.array([[1, 0, -0.5], [0, 0, 0], [0, 0, 1.5], [0.5, 0.75**0.5, 2]])
    bonds = np.array([[0, 1], [1, 2], [2, 3]])
    found = shape.dihedral_features(gauche, bonds, np.array([1, 0]), np.array([2, 1]))
    np.testing.assert_allclose(found, [[0.5, -0.5, -1], [0, 0, 0]], atol=1e-9)


@pytest.mark.parametrize("chirality", [False, True])
def test_only_the_chirality_feature_tells_mirror_images_apart(chirality, smiles, logp, tiny):
    featurizer = MoleculeFeaturizer(geometry=["centroid", "dihedrals", "size"], chirality=chirality)
    model = EGNNRegressor(**tiny, featurizer=featurizer).fit(smiles[:24], logp[:24])
    left = from_graph(to_graph("C[C@H](N)C(=O)O"))
    turned, mirrored = (
        Structure(left.z, left.pos * signs, left.mol) for signs in ([-1, -1, 1], [1, 1, -1])
    )
    a, b, c = model.predict([left, turned, mirrored])
    assert abs(a - b) < 1e-5 and (abs(a - c) > 1e-5) == chirality
