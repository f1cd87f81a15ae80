"""The layers on their own: vector inputs, blocks, options, and the mathematics beneath them."""

import math
import sys
from itertools import combinations_with_replacement

import numpy as np
import pytest
import torch
from scipy.special import eval_legendre, spherical_jn

from dgl_egnn._dgl import dgl
from dgl_egnn.nn import (
    GVP,
    MACE,
    TFN,
    DimeNet,
    DimeNetConv,
    GVPConv,
    MACEConv,
    MPNNConv,
    PaiNNConv,
    SchNet,
    SchNetConv,
    TFNConv,
)
from dgl_egnn.nn._bessel import spherical_bessel_basis
from dgl_egnn.nn._harmonics import clebsch_gordan, spherical_harmonics
from dgl_egnn.nn._product_basis import basis_sizes
from dgl_egnn.testing import assert_equivariant

SIZE = 6


@pytest.fixture
def o3():
    return pytest.importorskip("e3nn.o3")


@pytest.fixture
def inputs():
    torch.manual_seed(0)
    graph = dgl.graph(tuple((1 - torch.eye(5)).nonzero().T))
    return graph, torch.randn(5, SIZE).double(), torch.randn(5, 3).double()


def with_vectors(name):
    """A layer as a function from scalars and vectors to scalars and vectors."""
    if name == "painn":
        return PaiNNConv(SIZE).double()
    if name == "gvp":
        return GVPConv(SIZE, vector_size=SIZE).double()
    pytest.importorskip("e3nn")
    layer = TFNConv(SIZE, in_order=1) if name == "tfn" else MACEConv(SIZE, SIZE, in_order=1)

    def call(graph, feat, pos, vectors):
        species = {"species": feat} if name == "mace" else {}
        scalars, tensors = layer.double()(graph, feat, pos, tensors=[vectors], **species)
        return scalars, tensors[0]

    return call


@pytest.mark.parametrize("name", ["painn", "gvp", "tfn", "mace"])
def test_vector_features_are_used_equivariantly(name, inputs):
    layer, vectors = with_vectors(name), torch.randn(5, 3, SIZE).double()
    assert_equivariant(layer, *inputs, vectors=vectors, outputs=("scalar", "vector"))
    assert not torch.allclose(*(layer(*inputs, vectors=v)[0] for v in (vectors, -vectors)))
    with pytest.raises(ValueError, match=r"needs \(5, 3, 6\)"):
        layer(*inputs, vectors=vectors.transpose(1, 2))


@pytest.mark.parametrize("name", ["schnet", "mpnn", "painn", "gvp", "tfn", "mace"])
def test_a_block_gives_the_rows_of_its_destinations(name, inputs):
    graph, feat, pos = inputs
    vectors, seeds = torch.randn(5, 3, SIZE).double(), torch.tensor([3, 1])
    block = dgl.to_block(dgl.in_subgraph(graph, seeds), seeds)
    plain = {"schnet": SchNetConv, "mpnn": MPNNConv}
    layer = plain[name](SIZE).double() if name in plain else with_vectors(name)

    def call(graph, rows):
        if name in plain:
            return [layer(graph, feat[rows], *([pos[rows]] if name == "schnet" else []))]
        return list(layer(graph, feat[rows], pos[rows], vectors=vectors[rows]))

    expected = [value[seeds] for value in call(graph, slice(None))]
    torch.testing.assert_close(call(block, block.srcdata[dgl.NID]), expected)


def test_the_dimenet_layer_is_invariant_and_refuses_blocks(inputs):
    graph, _, pos = inputs
    layer, state = DimeNetConv(SIZE).double(), torch.randn(20, SIZE).double()
    assert_equivariant(layer, graph, state, pos, outputs=("scalar", "scalar"))
    block = dgl.to_block(dgl.in_subgraph(graph, [0]), torch.tensor([0]))
    with pytest.raises(ValueError, match="not a block"):
        layer(block, state[:4], pos)


@pytest.mark.parametrize(
    "build",
    [
        lambda: TFNConv(SIZE, max_order=3, in_order=3, nonlinearity="norm"),
        lambda: MACEConv(SIZE, SIZE, max_order=3, in_order=3, body_order=3),
        lambda: MACEConv(SIZE, SIZE, max_order=2, in_order=2, body_order=5),
    ],
    ids=["tfn", "mace", "mace-5-body"],
)
def test_higher_orders_turn_as_the_harmonics_do(build, inputs, o3):
    graph, feat, pos = inputs
    layer = build().double()
    orders = range(1, layer.max_order + 1)
    turn = torch.linalg.qr(torch.randn(3, 3).double()).Q
    turn = -turn * turn.det()
    points = torch.randn(30, 3).double()
    wigner = [
        torch.linalg.lstsq(*(o3.spherical_harmonics(n, x, True) for x in (points, points @ turn.T)))
        for n in orders
    ]

    def turned(tensors):
        return [d.solution.T @ x for d, x in zip(wigner, tensors, strict=True)]

    tensors = [torch.randn(5, 2 * n + 1, SIZE).double() for n in orders]
    species = {"species": feat} if isinstance(layer, MACEConv) else {}
    scalars, out = layer(graph, feat, pos, tensors=tensors, **species)
    moved = layer(graph, feat, pos @ turn.T, tensors=turned(tensors), **species)
    torch.testing.assert_close(moved, (scalars, turned(out)), rtol=1e-10, atol=1e-10)


def test_harmonics_match_e3nn_and_go_past_its_highest_order(o3):
    torch.manual_seed(0)
    unit = torch.nn.functional.normalize(torch.randn(6, 3).double())
    ours = spherical_harmonics(unit, 14)
    theirs = o3.spherical_harmonics([0, 1, 2, 3, 4], unit, False, "component")
    torch.testing.assert_close(torch.cat(ours[:5], dim=1), theirs)
    addition_theorem = 29 * eval_legendre(14, (unit @ unit.T).numpy())
    np.testing.assert_allclose(ours[14] @ ours[14].T, addition_theorem, atol=1e-10)


@pytest.mark.parametrize(("max_order", "degree"), [(1, 4), (2, 3), (2, 4), (3, 3)])
def test_the_product_basis_is_complete(max_order, degree, o3):
    # An independent count, from the characters of symmetric powers: among the monomials of the
    # right parity, order L occurs (those of weight L) − (those of weight L + 1) times.
    variables = [(n, m) for n in range(max_order + 1) for m in range(-n, n + 1)]
    sums = [
        (sum(n for n, _ in monomial) % 2, sum(m for _, m in monomial))
        for size in range(1, degree + 1)
        for monomial in combinations_with_replacement(variables, size)
    ]
    expected = [sums.count((n % 2, n)) - sums.count((n % 2, n + 1)) for n in range(max_order + 1)]
    assert basis_sizes(max_order, degree, max_order) == expected


@pytest.mark.parametrize(("dtype", "error"), [(torch.float64, 1e-10), (torch.float32, 1e-3)])
def test_spherical_bessel_functions_hold_at_short_distances(dtype, error):
    x = np.linspace(0.02, 1, 50)
    root = 10.512835408093999  # The first of j_6.
    assert abs(spherical_jn(6, root)) < 1e-14
    expected = math.sqrt(2) * spherical_jn(6, root * x) / abs(spherical_jn(7, root)) / x
    basis = spherical_bessel_basis(torch.tensor(x, dtype=dtype), 7, 6)
    np.testing.assert_allclose(basis[:, 6, 0], expected, atol=error)


def test_gvp_dropout_acts_in_training_only_and_keeps_the_symmetry(inputs):
    layer = GVPConv(SIZE, dropout=0.5).double()

    def seeded(*args):
        torch.manual_seed(1)
        return layer(*args)

    assert_equivariant(seeded, *inputs, outputs=("scalar", "vector"))
    assert not torch.equal(layer(*inputs)[0], layer(*inputs)[0])
    assert torch.equal(layer.eval()(*inputs)[0], layer(*inputs)[0])


@pytest.mark.parametrize(
    ("kind", "option"),
    [
        (SchNet, {"cutoff": None}),
        (SchNet, {"num_radial": 0}),
        (DimeNet, {"num_spherical": 0}),
        (DimeNet, {"message_scale": -1}),
        (GVP, {"dropout": 1}),
        (TFN, {"nonlinearity": "relu"}),
        (TFN, {"max_order": -1}),
        (TFN, {"radial_sizes": 32}),
        (MACE, {"body_order": 6}),
        (MACE, {"hidden_order": 3}),
    ],
)
def test_a_bad_option_is_named(kind, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        kind(3, 8, 2, **option)


@pytest.mark.parametrize("kind", [TFN, MACE])
def test_a_missing_e3nn_gives_the_install_command(kind, monkeypatch):
    clebsch_gordan.cache_clear()
    monkeypatch.setitem(sys.modules, "e3nn.o3", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[e3nn\]"'):
        kind(3, 8, 2)
