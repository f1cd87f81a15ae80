import json
from pathlib import Path

import pytest
import torch
from torch import nn

from dgl_egnn.expressivity import (
    Training,
    body_order_experiment,
    body_order_stars,
    depth_experiment,
    feature_gap,
    k_chains,
    rotated_stars,
    rotation_experiment,
    trained_accuracy,
)
from dgl_egnn.expressivity._tables import CELLS
from dgl_egnn.gwl import distinguishes
from dgl_egnn.nn import EGNN, GVP, TFN, SchNet

FILE = Path(__file__).parents[1] / "data" / "expressivity_pairs.json"
PAIRS = {pair["name"]: pair for pair in json.loads(FILE.read_text())["pairs"]}
GENERATED = [
    *((f"kchain_{k}", k_chains, k) for k in (2, 3, 4, 5, 8)),
    *((f"rotsym_{n}", rotated_stars, n) for n in (2, 3, 5, 10)),
    *((f"body{k}", body_order_stars, k) for k in (2, 3, 4)),
]


class Moments(nn.Module):
    """A user's module: each node's position, to the first and second power."""

    def __init__(self, in_size):
        super().__init__()
        self.scale = nn.Linear(in_size, 1)

    def forward(self, graph, feat, pos):
        return self.scale(feat) * torch.cat([pos, (pos[:, None] * pos[..., None]).flatten(1)], 1)


@pytest.mark.parametrize("cell", CELLS, ids=lambda cell: f"{cell.table}-{cell.row}-{cell.column}")
def test_every_forced_cell(cell):
    if cell.model in ("tfn", "mace"):
        pytest.importorskip("e3nn")
    gap = cell.measure(width=8)
    assert gap > 1e-7 if cell.separable else gap < 1e-10


@pytest.mark.parametrize("kind", [EGNN, GVP, TFN])
def test_two_equivariant_layers_separate_every_body_order_pair(kind):
    if kind is TFN:
        pytest.importorskip("e3nn")
    assert min(body_order_experiment(lambda size: kind(size, 8, 2)).values()) > 1e-7


def test_a_norm_nonlinearity_saves_tfn_a_layer():
    pytest.importorskip("e3nn")
    gaps = depth_experiment(lambda size, n: TFN(size, 8, n, nonlinearity="norm"), depths=(3, 4))
    assert gaps[3] < 1e-10 and gaps[4] > 1e-7


@pytest.mark.parametrize(("name", "generate", "size"), GENERATED)
def test_generators_reproduce_the_checked_pairs(name, generate, size):
    for graph, side in zip(generate(size), "ab", strict=True):
        given = PAIRS[name][side]
        assert graph.ndata["z"].tolist() == given["types"]
        expected = torch.tensor(given["coordinates"], dtype=torch.float64)
        torch.testing.assert_close(graph.ndata["pos"], expected)
        edges = given["edges"] + [edge[::-1] for edge in given["edges"]]
        assert sorted(torch.stack(graph.edges(), dim=1).tolist()) == sorted(edges)


@pytest.mark.parametrize("k", [6, 13])
def test_longer_chains_need_half_their_length_in_rounds(k):
    assert distinguishes(*k_chains(k)) == k // 2 + 1


def test_a_users_module_with_and_without_training():
    state = torch.get_rng_state()
    gaps = rotation_experiment(Moments, folds=(2, 7))
    assert gaps[2] > 0.1 and gaps[7] < 1e-10
    training = Training(repeats=2, epochs=30, learning_rate=0.1)
    assert rotation_experiment(Moments, folds=(2, 7), training=training) == {2: 100, 7: 50}
    assert torch.equal(torch.get_rng_state(), state)


def test_training_cannot_teach_schnet_an_angle():
    training = Training(repeats=2, epochs=5, learning_rate=0.01)
    assert trained_accuracy(lambda n: SchNet(n, 8, 1), body_order_stars(2), training) == [50, 50]


def test_bad_requests_are_refused():
    with pytest.raises(ValueError, match="k must be"):
        k_chains(1)
    with pytest.raises(ValueError, match="2, 3 or 4"):
        body_order_stars(5)
    with pytest.raises(ValueError, match="repeats"):
        Training(repeats=0)

    class Broken(Moments):
        def forward(self, graph, feat, pos):
            return pos / pos

    with pytest.raises(ValueError, match="not finite"):
        feature_gap(Broken, k_chains(2))
