import pytest
import torch

from dgl_egnn.graph.edges import Edges
from dgl_egnn.graph.triplets import Triplets


@pytest.mark.parametrize(("nodes", "count"), [(0, 0), (3, 0), (2, 1), (6, 9), (9, 40)])
def test_sums_match_a_loop_on_directed_multigraphs(nodes, count):
    torch.manual_seed(count)
    src, dst = torch.randint(max(nodes, 1), (2, count))
    triplets = Triplets(Edges(src, dst, nodes))
    paths = [(a, b) for a in range(count) for b in range(count) if dst[a] == src[b]]
    found = list(zip(triplets.first.tolist(), triplets.second.tolist(), strict=True))
    assert sorted(found) == paths
    assert triplets.onward.tolist() == [bool(src[a] != dst[b]) for a, b in found]
    weights, values = torch.randn(len(paths), 2), torch.randn(count, 2, 3)
    expected = torch.zeros(count, 3)
    for weight, (a, b) in zip(weights, found, strict=True):
        expected[b] += weight @ values[a]
    torch.testing.assert_close(triplets.sum(weights, values), expected)


def test_a_step_to_the_next_periodic_image_is_no_return():
    loops = torch.zeros(2, dtype=torch.int64)
    triplets = Triplets(Edges(loops, loops, 1, offset=torch.tensor([[2.0, 0, 0], [-2.0, 0, 0]])))
    assert len(triplets.first) == 4
    assert torch.equal(triplets.onward, triplets.first == triplets.second)
