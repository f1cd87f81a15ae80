import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from dgl_egnn._dgl import dgl
from dgl_egnn.gwl import colour_counts, distinguishes, isomorphic, k_hop_distinct, k_hop_identical

FILE = Path(__file__).parents[1] / "data" / "expressivity_pairs.json"
PAIRS = {pair["name"]: pair for pair in json.loads(FILE.read_text())["pairs"]}


def graph(types, coordinates, edges, vectors=None, dtype=torch.float64):
    made = dgl.graph(tuple(torch.tensor(edges).long().view(-1, 2).T), num_nodes=len(types))
    made.ndata["z"] = torch.tensor(types)
    made.ndata["pos"] = torch.tensor(np.asarray(coordinates), dtype=dtype)
    if vectors is not None:
        made.ndata["vec"] = torch.tensor(np.asarray(vectors), dtype=dtype)
    return made


def moved(given, random, dtype=torch.float64):
    """A rotated, translated and renumbered copy."""
    order = random.permutation(len(given["types"]))
    pos = Rotation.from_quat(random.normal(size=4)).apply(given["coordinates"])
    pos += random.normal(size=3)
    edges = order.argsort()[given["edges"]]
    return graph(np.array(given["types"])[order], pos[order], edges, dtype=dtype)


def fixture(name):
    return [graph(**PAIRS[name][side]) for side in "ab"]


def test_all_pairs_are_present():
    assert len(PAIRS) == 25


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize("group", ["O3", "SO3"])
@pytest.mark.parametrize("form", ["as given", "moved", "moved in float32"])
def test_the_checked_pairs(name, group, form):
    if form == "as given":
        a, b = fixture(name)
    else:
        random = np.random.default_rng(len(name) + len(form))
        dtype = torch.float32 if "float32" in form else torch.float64
        a, b = (moved(PAIRS[name][side], random, dtype) for side in "ab")
    # Beyond the highest degree, a larger body order is plain IGWL.
    highest = max(np.bincount(np.ravel(PAIRS[name][side]["edges"])).max() for side in "ab")
    orders = (k for k in range(2, highest + 2) if distinguishes(a, b, "igwl", group, body_order=k))
    assert PAIRS[name]["expected"][group] == {
        "isomorphic": isomorphic(a, b, group),
        "gwl_round": distinguishes(a, b, "gwl", group),
        "gwl_colour_counts": colour_counts(a, b, "gwl", group),
        "igwl_round": distinguishes(a, b, "igwl", group),
        "min_body_order": next(orders, None),
    }


def test_plain_wl_sees_types_and_edges_only():
    assert distinguishes(*fixture("hexagon_triangles"), "wl") is None
    assert distinguishes(*fixture("body2"), "wl") is None
    path, star = (dgl.graph((src, [1, 2, 3])) for src in ([0, 1, 2], [0, 0, 0]))
    path.ndata["z"] = star.ndata["z"] = torch.zeros(4)
    assert distinguishes(path, star, "wl") == 1
    star.ndata["z"] = torch.arange(4)
    assert distinguishes(path, star, "wl") == 0


@pytest.mark.parametrize(
    ("name", "group", "first_distinct"),
    [
        ("kchain_4", "O3", 3),
        ("kchain_8_typed", "O3", 5),
        ("angle_order", "O3", 1),
        ("dihedral_mirror", "SO3", 2),
        ("dihedral_mirror", "O3", 99),
        ("fragments", "O3", 99),
        ("rigid_copy", "SO3", 99),
        ("body4_isosceles", "SO3", 99),
    ],
)
def test_k_hop_distinctness(name, group, first_distinct):
    a, b = (moved(PAIRS[name][side], np.random.default_rng(ord(side))) for side in "ab")
    for k in range(1, 6):
        assert k_hop_distinct(a, b, k, group) == (k >= first_distinct)
        assert k_hop_identical(a, b, k, group) == (k < first_distinct)


def test_graphs_with_other_edges_are_neither_distinct_nor_identical():
    pair = fixture("hexagon_triangles")
    assert not k_hop_distinct(*pair, 1) and not k_hop_identical(*pair, 1)


@pytest.mark.parametrize("group", ["O3", "SO3"])
def test_isomorphism_and_gwl_agree_with_brute_force_on_a_cube(group):
    # Paths through a cube's corners are full of ties, planes and mirror images.
    corners = np.array(list(np.ndindex(2, 2, 2)), dtype=float)
    random = np.random.default_rng(0)
    paths = [corners[random.permutation(8)[:4]] for _ in range(20)]

    def congruent(p, q):
        p, q = p - p[0], q - q[0]
        same_hand = np.isclose(np.linalg.det(p[1:]), np.linalg.det(q[1:]))
        return np.allclose(p @ p.T, q @ q.T) and (group == "O3" or same_hand)

    graphs = [graph([0] * 4, path, [[0, 1], [1, 2], [2, 3]]) for path in paths]
    answers = set()
    for (p, a), (q, b) in combinations(zip(paths, graphs, strict=True), 2):
        expected = congruent(p, q) or congruent(p, q[::-1])
        assert isomorphic(a, b, group) == expected
        assert (distinguishes(a, b, "gwl", group) is None) == expected
        answers.add(bool(expected))
    assert answers == {True, False}


def test_vectors_must_turn_with_the_graph():
    def dimer(*vectors):
        return graph([0, 1], [[0, 0, 0], [1, 0, 0]], [[0, 1]], vectors)

    left, right = dimer([0, 1, 0], [0, 0, 1]), dimer([0, 1, 0], [0, 0, -1])
    assert isomorphic(left, dimer([0, 0, 1], [0, -1, 0]), "SO3")
    assert isomorphic(left, right) and not isomorphic(left, right, "SO3")
    for test in ("gwl", "igwl"):
        assert distinguishes(left, right, test, "SO3") == 1
        assert distinguishes(left, right, test, "O3") is None
    assert distinguishes(left, dimer([0, 1, 0], [0, 1, 0])) == 1


def test_lone_nodes():
    def lone(vector):
        return graph([0], [[1, 2, 3]], [], [vector])

    assert isomorphic(graph([0], [[1, 2, 3]], []), graph([0], [[0, 0, 0]], []))
    assert distinguishes(lone([1, 0, 0]), lone([0, 1, 0])) is None
    assert distinguishes(lone([1, 0, 0]), lone([0, 2, 0])) == 1


def test_the_tolerance_decides_what_is_equal():
    a, b = (graph([0, 0], [[0, 0, 0], [x, 0, 0]], [[0, 1]]) for x in (1.0, 1.001))
    assert distinguishes(a, b) == 1
    assert distinguishes(a, b, tolerance=0.01) is None


def test_molecules():
    from rdkit import Chem
    from rdkit.Chem import AllChem

    assert distinguishes("CCO", "OCC") is None
    assert distinguishes("CCO", "COC", "wl") == 1
    mol = Chem.AddHs(Chem.MolFromSmiles("C[C@H](N)C(=O)O"))
    AllChem.EmbedMolecule(mol, randomSeed=0)
    mirror = Chem.Mol(mol)
    mirror.GetConformer().SetPositions(-mol.GetConformer().GetPositions())
    assert isomorphic(mol, mirror) and k_hop_identical(mol, mirror, 2)
    assert distinguishes(mol, mirror, group="SO3") == 1
    assert k_hop_distinct(mol, mirror, 1, "SO3")


def test_inputs_on_which_the_tests_would_be_wrong_are_refused():
    from dgl_egnn_adapters.structure import Structure

    good = graph([0, 0], [[0, 0, 0], [1, 0, 0]], [[0, 1]])
    periodic = graph([0, 0], [[0, 0, 0], [1, 0, 0]], [[0, 1]])
    periodic.edata["offset"] = torch.ones(1, 3)
    cases = [
        (graph([0, 0], [[1, 0, 0], [1, 0, 0]], []), "b: nodes 0 and 1 coincide"),
        (graph([0, 0], [[0, 0, 0], [np.nan, 0, 0]], []), "b: node 1 has a non-finite"),
        (graph([0, 0], [[0, 0], [1, 0]], []), "has shape"),
        (graph([0], [[0, 0, 0]], [], [[1, 0, 0]]), "equally many vectors"),
        (dgl.graph(([0], [1])), "'z'. is missing"),
        (dgl.batch([good, good]), "not a batch"),
        (periodic, "periodic"),
        (Structure([6], np.zeros((1, 3)), cell=np.eye(3), pbc=True), "periodic"),
        ("C1CC", "b: .*ring"),
    ]
    for bad, message in cases:
        with pytest.raises(ValueError, match=message):
            distinguishes(good, bad)
    for option in ({"test": "3wl"}, {"group": "E3"}, {"body_order": 3}, {"tolerance": 0}):
        with pytest.raises(ValueError, match=next(iter(option))):
            distinguishes(good, good, **option)
