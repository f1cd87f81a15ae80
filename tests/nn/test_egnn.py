import subprocess
import sys

import pytest
import torch

from dgl_egnn._dgl import dgl
from dgl_egnn.nn import EGNN, EGNNConv


@pytest.fixture(params=["", "reference"], ids=["fused", "reference"], autouse=True)
def kernel(request, monkeypatch):
    monkeypatch.setenv("DGL_EGNN_KERNEL", request.param)
    torch.manual_seed(0)


def layer(**options):
    conv = EGNNConv(4, 12, 4, **options)
    if conv.phi_z is not None:
        torch.nn.init.normal_(conv.phi_z[2].weight)
    return conv


def random_graph(nodes=9, edges=30, **options):
    return dgl.graph(tuple(torch.randint(nodes - 1, (2, edges))), num_nodes=nodes, **options)


def by_the_equations(conv, graph, h, x, a):
    """One edge at a time."""
    hs, xs = [], []
    for v in range(graph.num_nodes()):
        total, steps = torch.zeros(conv.hidden_size), []
        for edge, (u, end) in enumerate(zip(*graph.edges(), strict=True)):
            if end == v:
                r = x[v] - x[u]
                d = r.norm()[None]
                message = conv.phi_mu(torch.cat([h[u], h[v], d, a[edge]]))
                total = total + message
                steps.append(
                    r / (1 if conv.epsilon is None else d + conv.epsilon) * conv.phi_z(message)
                )
        hs.append(conv.phi_h(torch.cat([h[v], total])))
        xs.append(x[v] + (torch.stack(steps).mean(0) if steps else 0))
    return torch.stack(hs), torch.stack(xs)


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
@pytest.mark.parametrize(("epsilon", "dim", "edges"), [(1.0, 3, 30), (None, 2, 30), (0.2, 5, 0)])
def test_matches_the_papers_equations(idtype, epsilon, dim, edges):
    conv, graph = layer(edge_feat_size=2, epsilon=epsilon), random_graph(edges=edges, idtype=idtype)
    h, x, a = torch.randn(9, 4), torch.randn(9, dim), torch.randn(edges, 2)
    torch.testing.assert_close(conv(graph, h, x, a), by_the_equations(conv, graph, h, x, a))


def test_matches_dgls_layer_with_copied_weights():
    theirs, ours = dgl.nn.EGNNConv(4, 12, 4), layer(squared_distance=True, epsilon=1e-12)
    ours.phi_mu.load_state_dict(theirs.edge_mlp.state_dict())
    ours.phi_z.load_state_dict(theirs.coord_mlp.state_dict())
    ours.phi_h.load_state_dict(theirs.node_mlp.state_dict())
    graph, h, x = dgl.remove_self_loop(random_graph()), torch.randn(9, 4), torch.randn(9, 3)
    (h_ours, x_ours), (h_theirs, x_theirs) = ours(graph, h, x), theirs(graph, h, x)
    torch.testing.assert_close(h_ours, h_theirs)
    torch.testing.assert_close(x_ours - x, x - x_theirs)  # DGL's code reverses the vector.


@pytest.mark.parametrize("options", [{}, {"num_radial": 5, "cutoff": 3.0, "residual": True}])
@pytest.mark.parametrize("mirror", [1, -1])
def test_rotation_reflection_translation_and_permutation(options, mirror):
    conv, graph, h, x = layer(**options), random_graph(), torch.randn(9, 4), torch.randn(9, 3)
    q = torch.linalg.qr(torch.randn(3, 3)).Q
    q, shift, order = q * q.det() * mirror, torch.randn(3), torch.randperm(9)
    renumbered = dgl.graph(tuple(order.argsort()[ends] for ends in graph.edges()), num_nodes=9)
    h_out, x_out = conv(graph, h, x)
    assert (x_out - x).abs().max() > 1e-3
    moved = conv(renumbered, h[order], x[order] @ q + shift)
    torch.testing.assert_close(moved, (h_out[order], x_out[order] @ q + shift))


def test_independent_of_the_batch():
    model, graphs = EGNN(4, 16, 3), [random_graph(n, 4 * n) for n in (3, 100, 7)]
    h, x = ([torch.randn(g.num_nodes(), k) for g in graphs] for k in (4, 3))
    apart = torch.cat([model(*one) for one in zip(graphs, h, x, strict=True)])
    torch.testing.assert_close(model(dgl.batch(graphs), torch.cat(h), torch.cat(x)), apart)


def test_blocks_give_the_destination_rows():
    conv, graph, h, x = layer(), random_graph(), torch.randn(9, 4), torch.randn(9, 3)
    wanted = torch.tensor([5, 2])
    block = dgl.to_block(dgl.in_subgraph(graph, wanted), wanted)
    sources = block.srcdata[dgl.NID]
    expected = tuple(out[wanted] for out in conv(graph, h, x))
    torch.testing.assert_close(conv(block, h[sources], x[sources]), expected)
    pairs = (h[sources], h[wanted]), (x[sources], x[wanted])
    torch.testing.assert_close(conv(block, *pairs), expected)


@pytest.mark.parametrize("options", [{}, {"epsilon": None}, {"num_radial": 4, "cutoff": 2.0}])
def test_finite_gradients_at_coincident_atoms(options):
    conv, x = layer(**options), torch.zeros(9, 3, requires_grad=True)
    h_out, x_out = conv(random_graph(), torch.randn(9, 4), x)
    (h_out.square().sum() + (x_out * torch.randn(9, 3)).sum()).backward()
    assert all(t.grad.isfinite().all() for t in [x, *conv.parameters()])


def test_the_graph_is_untouched_and_may_change_between_calls():
    conv, graph, h, x = layer(), random_graph(), torch.randn(9, 4), torch.randn(9, 3)
    graph.ndata["h"], kept = h, (h.clone(), x.clone())
    with torch.inference_mode():
        conv(graph, h, x)
    conv(graph, h, x)[1].sum().backward()
    assert list(graph.ndata) == ["h"] and not graph.edata
    torch.testing.assert_close((h, x), kept, rtol=0, atol=0)
    graph.add_edges(0, 8)
    torch.testing.assert_close(conv(graph, h, x), conv(dgl.graph(graph.edges()), h, x))


def test_an_edge_at_the_cutoff_changes_nothing():
    conv, h = layer(cutoff=2.0), torch.randn(3, 4)
    x = torch.tensor([[0.0, 0, 0], [1, 0, 0], [0, 1.9999, 0]])
    near, both = dgl.graph(([1], [0]), num_nodes=3), dgl.graph(([1, 2], [0, 0]))
    torch.testing.assert_close(conv(near, h, x), conv(both, h, x))


def test_bad_input_is_named():
    graph, h, x = random_graph(), torch.randn(9, 4), torch.randn(9, 3)
    with pytest.raises(ValueError, match=r"node_feat has shape \(8, 4\)"):
        layer()(graph, h[:8], x)
    with pytest.raises(ValueError, match="edge_feat is missing"):
        layer(edge_feat_size=2)(graph, h, x)
    with pytest.raises(ValueError, match="epsilon must be a positive"):
        layer(epsilon=0)


def test_imports_are_light_and_leave_dgl_usable(request):
    if request.node.callspec.id == "reference":
        pytest.skip("does not depend on the kernel")
    script = """
import sys
import dgl_egnn.cli
assert "torch" not in sys.modules
try:
    import dgl  # This fails with DGL 2.x and a current torch.
except Exception:
    pass
import dgl_egnn.nn, dgl_egnn.spectral
assert not {"rdkit", "sklearn"} & set(sys.modules)
import dgl, dgl.nn
assert dgl.graph(([0], [1])).num_edges() == 1
"""
    subprocess.run([sys.executable, "-P", "-c", script], check=True)
