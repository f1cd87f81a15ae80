"""The bound of an estimator's model, whose labels are mapped to [0, 1]."""

import math
from functools import reduce
from operator import add

import numpy as np
import torch

from dgl_egnn.bounds._bound import Bound, Matrix, assemble, closed_form_log_lipschitz
from dgl_egnn.bounds._propagation import (
    NoBound,
    Propagator,
    assumptions,
    augmented,
    describe,
    epsilon_of,
    is_paper_backbone,
)
from dgl_egnn.bounds._rules import Pair
from dgl_egnn.fitted.model import Model
from dgl_egnn.fitted.state import Limits
from dgl_egnn.graph.packed import Packed
from dgl_egnn.nn._head import FINGERPRINT_SCALE, SUM_SCALE, Standardize, squash
from dgl_egnn.nn._network import Network

_LOSSES = {
    "regression": "min(1, (error / range of the training targets)²), averaged over targets",
    "multiclass": "half the Brier score, ½ ‖probabilities − one-hot label‖²",
    "multilabel": "the Brier score (probability − label)², averaged over labels",
}


def measure_limits(data: Packed) -> Limits:
    degree, beta = 1, 1.0
    for chunk in data.chunks():
        for conformer in range(data.num_conformers[chunk].max()):
            batch = data.batch(chunk, conformer)
            rows = [batch.feat, batch.edge_feat, batch.edges.vectors(batch.pos), batch.extras]
            rows += [squash(batch.descriptors), batch.fingerprint.log1p()]
            beta = max(beta, *(float(r.double().norm(dim=1).max()) for r in rows if len(r)))
            degree = max(degree, int(batch.edges.degree.max()))
    return Limits(degree, beta, int(data.sizes.max()))


def risk(task: str, predicted: np.ndarray, y: np.ndarray, label_range: np.ndarray) -> float:
    """The mean of the loss that the bound speaks of."""
    if len(y) == 0:
        return math.nan
    if task == "multiclass":
        truth = y == np.arange(predicted.shape[1])  # No column, for a class never trained on.
        return float(np.mean(np.square(predicted - truth).sum(1) + ~truth.any(1)) / 2)
    width = _width(label_range) if task == "regression" else 1.0
    return float(np.nanmean(np.square((predicted - y) / width).clip(max=1), axis=1).mean())


def _width(label_range: np.ndarray) -> np.ndarray:
    width = label_range[1] - label_range[0]
    return np.where(width > 0, width, 1.0)


def model_bound(
    model: Model, limits: Limits, label_range: np.ndarray, m: int, train_risk: float, delta: float
) -> Bound:
    matrices, output = propagate(model, limits, label_range)
    log_lipschitz, method = output.log_slope, "propagated"
    epsilon = epsilon_of(model.members[0].backbone)
    if epsilon is not None and _is_paper_model(model):
        matrices, method = _with_scaling_folded_in(model, matrices, label_range), "closed form"
        log_lipschitz = closed_form_log_lipschitz(matrices, limits.degree, limits.beta, epsilon)
    labels = "their elements, and their labels' range, are those of the training set"
    return assemble(
        matrices,
        log_lipschitz,
        m=m,
        delta=delta,
        degree=limits.degree,
        beta=limits.beta,
        epsilon=epsilon,
        empirical_risk=train_risk,
        assumptions=(*assumptions(limits), labels),
        method=method,
        loss=_LOSSES[model.task],
    )


def propagate(model: Model, limits: Limits, label_range: np.ndarray) -> tuple[list[Matrix], Pair]:
    """All fitted matrices, and the pair of the prediction in units of the labels' range."""
    matrices, outputs = [], []
    for index, member in enumerate(model.members):
        p = Propagator(member, limits, f"member{index}." if len(model.members) > 1 else "")
        outputs.append(_network(p, member, model.architecture.num_layers))
        matrices += p.finish()
    output = reduce(add, outputs).times(1 / len(outputs))
    if model.task == "multilabel":
        return matrices, output.through(math.sqrt(model.architecture.outputs), 1 / 4)
    if model.task == "multiclass":  # Softmax has slope ½, and the loss is that of p / √2.
        return matrices, output.through(1.0, 1 / (2 * math.sqrt(2)))
    scaling, low = model.scaling, label_range[0]
    columns = [np.diag(scaling.scale), (scaling.shift - low)[:, None]]
    if scaling.reference.any():
        columns.insert(1, scaling.reference.T)
        output = output + Pair.constant(limits.atoms)
    values = torch.tensor(np.hstack(columns) / _width(label_range)[:, None])
    matrices.append(describe("target scaling", "out", model.architecture.num_layers, 1, values))
    return matrices, output.affine(matrices[-1].norm)


def _network(p: Propagator, network: Network, depth: int) -> Pair:
    head, h, atoms = network.head, p.backbone(network.backbone), p.limits.atoms
    if head.readout == "dipole":
        raise NoBound("bound() has no rule for the dipole readout's positions; use certify()")

    def standardized(name: str, step: Standardize) -> Pair:  # Clipping only shrinks both limits.
        if not len(step.gain):
            return Pair.constant(0.0)
        gain, centre = step.gain.cpu().double(), step.centre.cpu().double()
        values = torch.cat([gain.diag(), -(gain * centre)[:, None]], dim=1)
        return p.matrix(f"head.{name}", "out", depth, 1, values, p.input)

    extras = standardized("extras", head.extras)
    if head.readout == "atomwise":
        return p.apply(head.phi_out, h + extras).times(atoms)
    pooled = h.times({"mean": 1, "sum": atoms, "both": 1 + atoms * SUM_SCALE}[head.readout])
    if head.table is None:
        return p.apply(head.phi_out, pooled + extras)
    descriptors = standardized("descriptors", head.descriptors)
    graph = p.apply(head.phi_out, pooled + extras)
    table = p.apply(head.table, descriptors + p.input.times(FINGERPRINT_SCALE) + extras)
    return graph.times(1 - head.table_share) + table.times(head.table_share)


def _is_paper_model(model: Model) -> bool:
    first = model.members[0]
    plain = model.architecture.readout == "mean" and model.architecture.extra_size == 0
    alone = len(model.members) == 1 and first.head.table is None
    unscaled = model.task == "regression" and not model.scaling.reference.any()
    return plain and alone and unscaled and is_paper_backbone(first.backbone)


def _with_scaling_folded_in(
    model: Model, matrices: list[Matrix], label_range: np.ndarray
) -> list[Matrix]:
    """The paper's model has no target scaling, so it becomes part of the last matrix."""
    *earlier, last, _ = matrices
    final = model.members[0].head.phi_out[-1]
    assert isinstance(final, torch.nn.Linear)
    values = augmented(final).numpy() * model.scaling.scale[:, None]
    values[:, -1] += model.scaling.shift - label_range[0]
    folded = torch.tensor(values / _width(label_range)[:, None])
    return [*earlier, describe(last.name, last.role, last.layer, last.weight, folded)]
