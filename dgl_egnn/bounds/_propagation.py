"""The Lipschitz constant of a network in its weights, found by following its forward pass."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from dgl_egnn.bounds._bound import K_PSI, Matrix
from dgl_egnn.bounds._rules import Pair
from dgl_egnn.fitted.state import Limits
from dgl_egnn.nn import EGNN, MPNN, SchNet
from dgl_egnn.nn._radial import GaussianBasis
from dgl_egnn.nn._schnet import ShiftedSoftplus
from dgl_egnn.spectral._matrices import exact_norm, find_weights

# With t = d / spacing: Σ exp(−(t − k)²) ≤ 1.773 and Σ (t − k)² exp(−(t − k)²) ≤ 0.888.
GAUSSIAN_NORM, GAUSSIAN_SLOPE = 1.34, 0.95


class NoBound(NotImplementedError, ValueError):
    """The model has a step for which no rule has been derived."""


def augmented(linear: nn.Linear) -> Tensor:
    weight = linear.weight.detach().cpu().double()
    if linear.bias is None:
        return weight
    return torch.cat([weight, linear.bias.detach().cpu().double()[:, None]], dim=1)


def describe(name: str, role: str, layer: int, weight: int, values: Tensor) -> Matrix:
    rows, columns = values.shape
    sizes = float(values.norm()), float(values.norm(dim=1).sum())
    return Matrix(name, role, layer, (rows, columns), exact_norm(values), weight, *sizes)


class Propagator:
    """Applies the rules to one network, and lists the matrices that it meets on the way."""

    def __init__(self, network: nn.Module, limits: Limits, prefix: str = "") -> None:
        self.limits, self.prefix = limits, prefix
        self.input = Pair.constant(limits.beta)
        self.matrices: list[Matrix] = []
        self._network = network
        self._weights = {id(weight.module): weight for weight in find_weights(network)}
        self._used: set[int] = set()

    def matrix(
        self, name: str, role: str, layer: int, weight: int, values: Tensor, x: Pair
    ) -> Pair:
        self.matrices.append(describe(self.prefix + name, role, layer, weight, values))
        return x.affine(self.matrices[-1].norm)

    def apply(self, step: nn.Module, x: Pair) -> Pair:
        """An affine map, an activation, or a sequence of them."""
        if type(step) is nn.Sequential:
            for part in step:
                x = self.apply(part, x)
            return x
        if type(step) is nn.Linear:
            if id(step) in self._used:
                return x.affine(exact_norm(augmented(step)))
            self._used.add(id(step))
            w = self._weights[id(step)]
            return self.matrix(w.name, w.role, w.layer, w.coefficient, augmented(step), x)
        if type(step) is nn.SiLU:
            return x.times(K_PSI)
        if type(step) in (ShiftedSoftplus, nn.ReLU, nn.Tanh, nn.Identity, nn.Dropout):
            return x
        raise NoBound(f"bound() has no rule for the step {type(step).__name__}; use certify()")

    def backbone(self, backbone: nn.Module) -> Pair:
        """The pair of one node's output features."""
        kind = type(backbone)
        if kind not in _BACKBONES:
            step = _MISSING.get(kind.__name__, "forward pass")
            raise NoBound(
                f"bound() has no rule for {kind.__name__}'s {step}; certify() works for every model"
            )
        return _BACKBONES[kind](self, backbone)

    def finish(self) -> list[Matrix]:
        """The matrices, once it is sure that no parameter escaped them."""
        for name, module in self._network.named_modules():
            if id(module) not in self._used and any(True for _ in module.parameters(recurse=False)):
                raise NoBound(f"bound() has no rule for the parameters of {name}")
        return self.matrices

    def edge_inputs(self, length: Pair, radial: GaussianBasis | None, edge_features: int) -> Pair:
        if radial is not None:
            length = length.through(GAUSSIAN_NORM, GAUSSIAN_SLOPE / radial.spacing)
        return length + self.input if edge_features else length


def _egnn(p: Propagator, model: Any) -> Pair:
    """Edge vectors are followed rather than positions. The envelope is a constant of at most 1."""
    h = p.input if model.embed is None else p.apply(model.embed, p.input)
    vector = p.input
    layers: Iterable[Any] = model.layers
    for layer in layers:
        seen = h
        if layer.normalize:
            # x / √(mean x² + guard) has norm below √size, and slope at most 1 / √guard.
            seen = h.through(math.sqrt(layer.in_size), layer.NORM_GUARD**-0.5)
        length = vector * vector if layer.distance == "squared" else vector
        edge = p.edge_inputs(length, layer.radial, layer.edge_feat_size)
        message = p.apply(layer.phi_mu, seen + seen + edge)
        if layer.phi_z is not None:
            unit = vector if layer.epsilon is None else vector.through(1.0, 1 / layer.epsilon)
            vector = vector + (unit * p.apply(layer.phi_z, message)).times(2)
        out = p.apply(layer.phi_h, seen + message.times(p.limits.degree * layer.message_scale))
        h = h + out if layer.residual else out
    return h


def _schnet(p: Propagator, model: Any) -> Pair:
    h = p.apply(model.embed, p.input)
    for layer in model.layers:
        edge = p.edge_inputs(
            p.input, GaussianBasis(layer.num_radial, layer.cutoff), layer.edge_feat_size
        )
        message = p.apply(layer.source, h) * p.apply(layer.phi_filter, edge)
        h = h + p.apply(layer.phi_h, message.times(p.limits.degree))
    return h


def _mpnn(p: Propagator, model: Any) -> Pair:
    h = p.apply(model.embed, p.input)
    for layer in model.layers:
        message = p.apply(layer.phi_mu, h + h + p.input if layer.edge_feat_size else h + h)
        h = h + p.apply(layer.phi_h, h + message.times(p.limits.degree))
    return h


_BACKBONES: dict[type, Callable[[Propagator, Any], Pair]] = {
    EGNN: _egnn,
    SchNet: _schnet,
    MPNN: _mpnn,
}
_MISSING = {
    "DimeNet": "spherical basis and its sum over triplets",
    "PaiNN": "vector channels",
    "GVP": "vector channels and their normalization",
    "TFN": "tensor product",
    "MACE": "tensor product",
}


def is_paper_backbone(backbone: Any) -> bool:
    """Whether the closed form covers it."""
    if type(backbone) is not EGNN or backbone.embed is not None:
        return False
    layers: list[Any] = list(backbone.layers)
    return all(layer.phi_z is not None for layer in layers[:-1]) and all(
        (layer.distance, layer.cutoff, layer.message_scale) == ("plain", None, 1.0)
        and not (layer.residual or layer.normalize or layer.epsilon is None)
        for layer in layers
    )


def epsilon_of(backbone: Any) -> float | None:
    first: Any = backbone.layers[0] if isinstance(backbone, EGNN) else None
    return getattr(first, "epsilon", None)


def assumptions(limits: Limits) -> tuple[str, ...]:
    return (
        "training and new molecules are drawn independently from one distribution",
        f"new molecules keep to the training set's limits: at most {limits.degree} neighbours an "
        f"atom, {limits.atoms} atoms, and {limits.beta:.4g} for edge lengths and feature norms",
        "the trained spectral norms may stand in for limits that the theorem fixes in advance",
    )
