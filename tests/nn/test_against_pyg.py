"""SchNet and DimeNet++ against PyTorch Geometric's, with its weights copied into ours.

Its neighbour and triplet searches need compiled extras, so plain loops stand in for them.
"""

import pytest
import torch
from torch import nn

from dgl_egnn._dgl import dgl
from dgl_egnn.nn import DimeNet, SchNet

models = pytest.importorskip("torch_geometric.nn.models")

CUTOFF, SIZE = 3.5, 12
# Theirs keeps some constants in float32: log 2, the Gaussians' centres, the Bessel roots.
CLOSE = {"rtol": 2e-5, "atol": 2e-5}


@pytest.fixture
def molecule():
    torch.manual_seed(0)
    z = torch.tensor([6, 1, 8, 1, 7, 6, 1, 1])
    pos = 1.5 * torch.cartesian_prod(*[torch.arange(2.0)] * 3) + 0.5 * torch.randn(8, 3)
    pos[0] -= 0.8  # Puts some pairs beyond the cutoff, so that degrees differ.
    index = (torch.cdist(pos, pos) < CUTOFF).fill_diagonal_(False).nonzero().T
    assert len(index[1].bincount().unique()) > 1
    return z, pos.double().requires_grad_(), index


def copy(*pairs):
    for ours, theirs in pairs:
        ours.load_state_dict(theirs.state_dict())


def randomized(module):
    """Biases start at zero, where a misplaced one would go unnoticed."""
    for linear in module.modules():
        if isinstance(linear, nn.Linear) and linear.bias is not None:
            nn.init.normal_(linear.bias, std=0.2)
    return module.double()


def copy_embedding(ours, theirs):
    ours.load_state_dict({"weight": theirs.weight[:10].T, "bias": torch.zeros(SIZE)})


def assert_same_values_and_forces(ours, theirs, pos):
    for a, b in [(ours, theirs), [torch.autograd.grad(y.sum(), pos)[0] for y in (ours, theirs)]]:
        scale = b.abs().max()
        assert scale > 1e-3
        torch.testing.assert_close(a / scale, b / scale, **CLOSE)


def test_schnet(molecule):
    z, pos, index = molecule

    def neighbours(pos, batch):
        return index, (pos[index[0]] - pos[index[1]]).norm(dim=1)

    theirs = randomized(models.SchNet(SIZE, SIZE, 3, 20, CUTOFF, interaction_graph=neighbours))
    ours = SchNet(10, SIZE, 3, cutoff=CUTOFF, num_radial=20).double()
    copy_embedding(ours.embed, theirs.embedding)
    for layer, block in zip(ours.layers, theirs.interactions, strict=True):
        copy((layer.source, block.conv.lin1), (layer.phi_filter, block.mlp))
        copy((layer.phi_h[0], block.conv.lin2), (layer.phi_h[2], block.lin))
    h = ours(dgl.graph(tuple(index)), torch.eye(10).double()[z], pos)
    energy = theirs.lin2(theirs.act(theirs.lin1(h))).sum(0, keepdim=True)
    assert_same_values_and_forces(energy, theirs(z, pos), pos)


def looped_triplets(index, num_nodes):
    edges = list(enumerate(index.T.tolist()))
    rows = [
        (i, j, k, kj, ji)
        for ji, (j, i) in edges
        for kj, (k, middle) in edges
        if middle == j and k != i
    ]
    return index[1], index[0], *torch.tensor(rows).T


def copy_output(ours, theirs):
    maps = [step for step in ours.phi if isinstance(step, nn.Linear)]
    copy((ours.radial, theirs.lin_rbf))
    copy(*zip(maps, [theirs.lin_up, *theirs.lins, theirs.lin], strict=True))


def test_dimenet(molecule, monkeypatch):
    z, pos, index = molecule
    monkeypatch.setattr(models.dimenet, "radius_graph", lambda *args, **kwargs: index)
    monkeypatch.setattr(models.dimenet, "triplets", looped_triplets)
    # Small bases, because theirs are derived symbolically, which takes seconds.
    bases = {"num_spherical": 4, "num_radial": 2, "cutoff": CUTOFF}
    theirs = randomized(
        models.DimeNetPlusPlus(
            SIZE, SIZE, 2, 6, 5, 16, **bases, output_initializer="glorot_orthogonal"
        )
    )
    ours = DimeNet(
        10, SIZE, 2, triplet_size=6, basis_size=5, output_size=16, message_scale=1.0, **bases
    ).double()
    copy_embedding(ours.embed, theirs.emb.emb)
    copy((ours.embed_radial, theirs.emb.lin_rbf), (ours.embed_edge, theirs.emb.lin))
    outputs = [ours.embed_output, *(layer.output for layer in ours.layers)]
    for pair in zip(outputs, theirs.output_blocks, strict=True):
        copy_output(*pair)
    for layer, block in zip(ours.layers, theirs.interaction_blocks, strict=True):
        copy((layer.own, block.lin_ji), (layer.other, block.lin_kj), (layer.skip, block.lin))
        copy((layer.radial[0], block.lin_rbf1), (layer.radial[1], block.lin_rbf2))
        copy((layer.spherical[0], block.lin_sbf1), (layer.spherical[1], block.lin_sbf2))
        copy((layer.down, block.lin_down), (layer.up, block.lin_up))
        residuals = [*block.layers_before_skip, *block.layers_after_skip]
        for mine, other in zip([*layer.before, *layer.after], residuals, strict=True):
            copy((mine.first, other.lin1), (mine.second, other.lin2))
    feat = torch.eye(10).double()[z]
    out = ours(dgl.graph(tuple(index)), feat, pos) - ours.embed(feat)
    assert_same_values_and_forces(out.sum(0), theirs(z, pos), pos)
