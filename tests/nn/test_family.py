"""What every backbone must satisfy. A new entry in the registry inherits all of it."""

import copy
import inspect
import io
import json
from functools import cache

import pytest
import torch
from torch import nn

from dgl_egnn._dgl import dgl
from dgl_egnn.graph.edges import Edges
from dgl_egnn.nn import _constants, _product_basis
from dgl_egnn.nn._base import Layer
from dgl_egnn.nn._registry import BACKBONES, backbone_class
from dgl_egnn.testing import (
    assert_batch_independent,
    assert_equivariant,
    assert_permutation_equivariant,
)

CUTOFF, IN, HIDDEN, EDGE = 3.0, 3, 8, 2
OPTIONS = {"egnn": {"num_radial": 6, "residual": True}}
GEOMETRIC = [name for name in BACKBONES if name != "mpnn"]
every_model = pytest.mark.parametrize("name", BACKBONES)
both_precisions = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
AWKWARD = {
    "single atom": [[0.3, 0.1, -0.2]],
    "no edges": [[0, 0, 0], [9, 0, 0]],
    "collinear": [[0, 0, 0], [1.2, 0, 0], [-1.2, 0, 0], [2.5, 0, 0]],
    "coincident": [[0, 0, 0], [0, 0, 0], [1.0, 0.4, 0], [0, 1.1, 0.3]],
    "tetrahedral": [
        [0, 0, 0],
        [0.6, 0.6, 0.6],
        [0.6, -0.6, -0.6],
        [-0.6, 0.6, -0.6],
        [-0.6, -0.6, 0.6],
    ],
}


def build(name, seed=0, **options):
    if name in ("tfn", "mace"):
        pytest.importorskip("e3nn")
    torch.manual_seed(seed)
    options = {"cutoff": CUTOFF, **OPTIONS.get(name, {}), **options}
    return BACKBONES[name](IN, HIDDEN, 3, EDGE, **options).eval()


@cache
def model(name, dtype=torch.float64):
    return build(name).to(dtype)


def system(pos=None, dtype=torch.float64, reach=CUTOFF):
    """A radius graph. Its edge features depend on the two ends, not on the edge's number."""
    random = torch.Generator().manual_seed(1)
    pos = 1.1 * torch.randn(7, 3, generator=random) if pos is None else pos
    pos = torch.as_tensor(pos, dtype=dtype)
    near = (pos[:, None] - pos).norm(dim=2) < reach
    src, dst = near.fill_diagonal_(False).nonzero().T
    feat = torch.randn(len(pos), IN, generator=random).to(dtype)
    edge_feat = torch.stack([feat[src, 0], feat[dst, 1]], dim=1)
    return dgl.graph((src, dst), num_nodes=len(pos)), feat, pos, edge_feat


def energy(backbone, graph, feat, pos, edge_feat):
    out = backbone(graph, feat, pos, edge_feat)
    return (out * torch.linspace(-1, 2, out.shape[1], dtype=out.dtype)).sum()


def gradient(backbone, graph, feat, pos, edge_feat):
    pos = pos.detach().requires_grad_()
    total = energy(backbone, graph, feat, pos, edge_feat)
    return torch.autograd.grad(total, pos, create_graph=True, materialize_grads=True)[0]


@every_model
@both_precisions
def test_symmetries(name, dtype):
    # Built in float32 and then cast, so a rounded constant would miss the float64 limit.
    tolerance = 1e-12 if dtype == torch.float64 else 1e-4
    for check in (assert_equivariant, assert_permutation_equivariant, assert_batch_independent):
        check(model(name, dtype), *system(dtype=dtype), tolerance=tolerance)


@every_model
def test_precisions_agree(name):
    single = model(name, torch.float32)(*system(dtype=torch.float32))
    assert single.shape == (7, model(name).out_size)
    torch.testing.assert_close(single.double(), model(name)(*system()), rtol=1e-4, atol=1e-4)


@every_model
def test_every_input_counts_except_geometry_in_the_mpnn(name):
    graph, *inputs = system()
    out = model(name)(graph, *inputs)
    changes = []
    for i in range(3):
        scaled = [1.1 * x if i == j else x for j, x in enumerate(inputs)]
        changes.append(bool((model(name)(graph, *scaled) - out).abs().max() > 1e-5))
    assert changes == [True, name != "mpnn", True]
    assert not graph.ndata and not graph.edata


@pytest.mark.parametrize("name", GEOMETRIC)
def test_forces_match_finite_differences(name):
    graph, feat, pos, edge_feat = system()
    step = 1e-5 * torch.randn(pos.shape, generator=torch.Generator().manual_seed(2)).double()
    up, down = (energy(model(name), graph, feat, pos + s, edge_feat) for s in (step, -step))
    slope = (gradient(model(name), graph, feat, pos, edge_feat) * step).sum()
    assert slope.item() == pytest.approx((up - down).item() / 2, rel=1e-6)


@pytest.mark.parametrize("name", GEOMETRIC)
def test_a_force_loss_has_the_right_gradient_in_both_precisions(name):
    def loss_and_slope(backbone, dtype):
        loss = gradient(backbone, *system(dtype=dtype)).square().sum()
        grads = torch.autograd.grad(loss, list(backbone.parameters()), materialize_grads=True)
        return loss.item(), nn.utils.parameters_to_vector([g.contiguous() for g in grads]).double()

    backbone = copy.deepcopy(model(name))
    weights = nn.utils.parameters_to_vector(backbone.parameters()).detach()
    _, slope = loss_and_slope(backbone, torch.float64)
    _, single = loss_and_slope(model(name, torch.float32), torch.float32)
    assert (single - slope).norm() < 1e-3 * slope.norm()
    step = 1e-6 * slope / slope.norm()
    losses = []
    for moved in (weights + step, weights - step):
        nn.utils.vector_to_parameters(moved, backbone.parameters())
        losses.append(gradient(backbone, *system()).square().sum().item())
    assert (slope @ step).item() == pytest.approx((losses[0] - losses[1]) / 2, rel=1e-5)


@every_model
@pytest.mark.parametrize("case", AWKWARD)
@both_precisions
def test_awkward_geometry_keeps_two_derivatives_finite(name, case, dtype):
    backbone, inputs = model(name, dtype), system(AWKWARD[case], dtype)
    forces = gradient(backbone, *inputs)
    loss = energy(backbone, *inputs) + forces.square().sum()
    grads = torch.autograd.grad(loss, list(backbone.parameters()), materialize_grads=True)
    assert all(value.isfinite().all() for value in (loss, forces, *grads))
    if dtype == torch.float64:
        assert_equivariant(backbone, *inputs)


@every_model
def test_isolated_atoms_keep_their_identity(name):
    graph, feat, pos, edge_feat = system(AWKWARD["no edges"])
    both = model(name)(graph, feat, pos, edge_feat)
    alone = model(name)(dgl.graph(([], []), num_nodes=1), feat[:1], pos[:1], edge_feat)
    torch.testing.assert_close(both[:1], alone)
    assert (both[0] - both[1]).abs().max() > 1e-3


@pytest.mark.parametrize("name", GEOMETRIC)
def test_nothing_jumps_when_an_edge_crosses_the_cutoff(name):
    def at(distance, reach=CUTOFF):
        pos = [[0, 0, 0], [-0.7, 1, 0], [-0.5, -0.4, 0.9], [distance, 0, 0], [4, 0.7, 0.2]]
        inputs = system(pos, reach=reach)
        return inputs[0].num_edges(), model(name)(*inputs), gradient(model(name), *inputs)

    inside, outside = at(CUTOFF - 1e-7), at(CUTOFF + 1e-7)
    assert inside[0] == outside[0] + 2
    torch.testing.assert_close(inside[1:], outside[1:], rtol=0, atol=1e-4)
    # Edges beyond the cutoff, as in a neighbour list with a skin, carry nothing.
    torch.testing.assert_close(at(CUTOFF + 1e-7, reach=99)[1:], outside[1:])


@every_model
def test_a_periodic_cell_equals_the_middle_of_a_long_chain(name):
    period, cells = 2.0, 21
    _, feat, pos, _ = system([[0, 0, 0], [0.9, 0.8, 0.1]])
    shifts = period * torch.arange(cells).double()[:, None, None] * torch.eye(3)[0].double()
    graph, _, chain, _ = system((pos + shifts).flatten(0, 1))
    src, dst = graph.edges()
    edge_feat = feat[src % 2, :EDGE]
    expected = model(name)(graph, feat.repeat(cells, 1), chain, edge_feat)[cells - 1 : cells + 1]
    kept = dst // 2 == cells // 2
    offset = (shifts[dst // 2, 0] - shifts[src // 2, 0])[kept]
    edges = Edges(src[kept] % 2, dst[kept] % 2, 2, offset=offset)
    torch.testing.assert_close(model(name)(edges, feat, pos, edge_feat[kept]), expected)


@every_model
def test_the_state_dict_and_json_options_restore_the_model(name):
    arguments = inspect.signature(BACKBONES[name]).parameters.values()
    defaults = {a.name: a.default for a in arguments if a.kind is a.KEYWORD_ONLY}
    options = json.loads(json.dumps({**defaults, **OPTIONS.get(name, {}), "cutoff": CUTOFF}))
    file = io.BytesIO()
    torch.save(model(name).state_dict(), file)
    file.seek(0)
    restored = build(name, seed=5, **options).double()
    assert not torch.equal(restored(*system()), model(name)(*system()))
    restored.load_state_dict(torch.load(file, weights_only=True))
    assert torch.equal(restored(*system()), model(name)(*system()))


@every_model
def test_all_state_is_in_linear_maps_that_reach_the_output(name):
    backbone = model(name)
    maps = [module for module in backbone.modules() if isinstance(module, nn.Linear)]
    assert len(backbone.state_dict()) == sum(len(linear.state_dict()) for linear in maps)
    grads = torch.autograd.grad(energy(backbone, *system()), [linear.weight for linear in maps])
    assert all(grad.any() for grad in grads)
    layers = [module for module in backbone.modules() if isinstance(module, Layer)]
    assert len(layers) == 3
    assert set(layers[0].roles) <= set(dict(layers[0].named_children()))


@every_model
def test_a_first_call_in_inference_mode_does_not_block_training(name):
    _constants._cast.cache_clear()
    _product_basis._program.cache_clear()
    inputs = system()
    with torch.inference_mode():
        model(name)(*inputs)
    assert gradient(model(name), *inputs).isfinite().all()


@every_model
def test_wrong_shapes_are_named(name):
    graph, feat, pos, edge_feat = system()
    with pytest.raises(ValueError, match=r"feat has shape \(7, 2\)"):
        model(name)(graph, feat[:, :2], pos, edge_feat)
    with pytest.raises(ValueError, match="pos has shape"):
        model(name)(graph, feat, pos[:3], edge_feat)
    with pytest.raises(ValueError, match="edge_feat is missing"):
        model(name)(graph, feat, pos)
    with pytest.raises(ValueError, match="num_layers"):
        BACKBONES[name](IN, HIDDEN, 0)


def test_an_unknown_model_lists_the_known_ones():
    with pytest.raises(ValueError, match="egnn, schnet, dimenet, painn, gvp, tfn, mace, mpnn"):
        backbone_class("nequip")
