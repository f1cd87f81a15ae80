"""The symmetry checks must fail on modules that break each symmetry."""

import pytest
import torch

from dgl_egnn._dgl import dgl
from dgl_egnn.nn import EGNNConv
from dgl_egnn.testing import (
    assert_batch_independent,
    assert_equivariant,
    assert_permutation_equivariant,
)

CHECKS = [assert_equivariant, assert_permutation_equivariant, assert_batch_independent]


@pytest.fixture
def inputs():
    torch.manual_seed(0)
    return dgl.graph(([0, 1, 2, 3], [1, 2, 3, 0])), torch.randn(4, 2), torch.randn(4, 3)


def volume(graph, feat, pos):
    return (pos[1:] - pos[0]).det() * feat


def test_positions_are_told_from_vectors(inputs):
    layer = EGNNConv(2, 8, 8)
    assert_equivariant(layer, *inputs, outputs=("scalar", "position"))
    with pytest.raises(AssertionError, match="output 1 .* translation"):
        assert_equivariant(layer, *inputs, outputs=("scalar", "vector"))
    with pytest.raises(ValueError, match="gave 2 outputs"):
        assert_equivariant(layer, *inputs)


def test_a_chiral_module_passes_only_under_so3(inputs):
    assert_equivariant(volume, *inputs, group="SO3")
    with pytest.raises(AssertionError, match="reflection"):
        assert_equivariant(volume, *inputs)


@pytest.mark.parametrize(
    ("check", "module", "cause"),
    [
        (assert_equivariant, lambda g, feat, pos: pos - pos.mean(0), "rotation"),
        (assert_permutation_equivariant, lambda g, feat, pos: feat.cumsum(0), "renumbering"),
        (assert_batch_independent, lambda g, feat, pos: feat - feat.mean(0), "batching"),
        (assert_batch_independent, lambda g, feat, pos: pos - pos.mean(0), "batching"),
    ],
)
def test_a_broken_symmetry_is_named(check, module, cause, inputs):
    with pytest.raises(AssertionError, match=cause):
        check(module, *inputs)


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize(("value", "cause"), [(0.0, "zero"), (float("nan"), "not finite")])
def test_empty_passes_are_failures(check, value, cause, inputs):
    with pytest.raises(AssertionError, match=cause):
        check(lambda graph, feat, pos: feat * value, *inputs)
