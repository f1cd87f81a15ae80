import copy
import math

import numpy as np
import pytest
import torch
from torch import nn

from dgl_egnn import EGNNClassifier, EGNNRegressor
from dgl_egnn._dgl import dgl
from dgl_egnn.bounds import Matrix, module_bound
from dgl_egnn.bounds._bound import K_PSI, assemble, closed_form_log_lipschitz
from dgl_egnn.bounds._fitted import propagate
from dgl_egnn.bounds._propagation import GAUSSIAN_NORM, GAUSSIAN_SLOPE, Propagator, augmented
from dgl_egnn.bounds._rules import Pair
from dgl_egnn.fitted.state import Limits
from dgl_egnn.nn import EGNN, MPNN, PaiNN, SchNet
from dgl_egnn.nn._radial import GaussianBasis

NORMS = {"message": (1.5, 2), "coord": (0.5, 0.5), "node": (3, 1), "out": (2, 0.8)}


def test_the_worked_example():
    places = [(role, layer) for layer in (0, 1) for role in ("message", "coord", "node")]
    matrices = [
        Matrix("", role, layer, (16, 33), norm, 3 - layer)
        for role, layer in [*places, ("out", 2)]
        for norm in NORMS[role]
    ]
    log_k = closed_form_log_lipschitz(matrices, 28, 12, 1.0)
    rest = {"empirical_risk": 0, "assumptions": (), "method": "", "loss": ""}
    bound = assemble(matrices, log_k, m=2000, delta=0.05, degree=28, beta=12, epsilon=1, **rest)
    assert sum(w.weight * w._log_kappa for w in matrices) == pytest.approx(11.679270, abs=1e-6)
    found = (bound.log_lipschitz, float(bound), bound.complexity)
    assert found == pytest.approx((75.085109, 1223.697904, 69.872043), abs=1e-6)


def test_the_worked_example_by_propagation():
    def phi(role, x):
        for norm in NORMS[role]:
            x = x.affine(norm).times(K_PSI)
        return x

    h = vector = feature = Pair.constant(12)
    for _ in range(2):
        message = phi("message", h + h + vector + feature)
        vector = vector + (vector.through(1, 1) * phi("coord", message)).times(2)
        h = phi("node", h + message.times(28))
    assert phi("out", h).log_slope == pytest.approx(19.160961, abs=1e-6)


def test_the_constants_of_the_fixed_functions():
    t = torch.linspace(-12, 12, 20001, dtype=torch.float64)
    assert 1.099 < (nn.functional.silu(t).diff() / t.diff()).max() <= K_PSI
    basis = GaussianBasis(20, 9.5)
    values = basis(t)
    assert 0.99 < values.norm(dim=1).max() / GAUSSIAN_NORM <= 1
    slope = (values.diff(dim=0).norm(dim=1) / t.diff()).max() * basis.spacing
    assert 0.99 < slope / GAUSSIAN_SLOPE <= 1


def graph_of(nodes, scale):
    graph = dgl.graph(tuple(torch.randint(nodes, (2, 2 * nodes))), num_nodes=nodes)
    graph.ndata["feat"] = scale * torch.randn(nodes, 3).double()
    graph.ndata["pos"] = scale * torch.randn(nodes, 3).double()
    graph.edata["feat"] = scale * torch.randn(2 * nodes, 2).double()
    return graph


def linears(module):
    return [m for m in module.modules() if isinstance(m, nn.Linear)]


def distance(a, b):
    pairs = zip(linears(a), linears(b), strict=True)
    return sum(torch.linalg.matrix_norm(augmented(p) - augmented(q), 2) for p, q in pairs)


BACKBONES = [
    (EGNN, {}),
    (EGNN, {"epsilon": None}),
    (EGNN, {"epsilon": 0.1, "squared_distance": True, "residual": True}),
    (EGNN, {"num_radial": 6, "cutoff": 2.0, "normalize": True, "message_scale": 0.3}),
    (SchNet, {"num_radial": 5}),
    (MPNN, {}),
]


@pytest.mark.parametrize(("kind", "options"), BACKBONES)
def test_measured_norms_and_slopes_stay_below_the_limits(kind, options):
    """The steepest direction is found by the gradient, which is harder than a random one."""
    torch.manual_seed(0)
    closest = -math.inf
    for trial in range(12):
        backbone = kind(3, 4, 1 + trial % 3, 2, **options)
        head = nn.Sequential(nn.Linear(4, 4), nn.SiLU(), nn.Linear(4, 1))
        model = nn.Sequential(backbone, head).double()
        for parameter in model.parameters():  # Positive weights line up, as the limits assume.
            nn.init.uniform_(parameter, 0 if trial % 2 else -1, 0.3 + 0.1 * trial)
        graph, readout = graph_of(2 + trial % 4, 0.3 + trial % 2), ["mean", "sum"][trial // 6]

        def output(m, graph=graph, readout=readout):
            h = m[0](graph, graph.ndata["feat"], graph.ndata["pos"], graph.edata["feat"])
            return h, m[1](getattr(h, readout)(0))

        h, value = output(model)
        value.backward()
        moved = copy.deepcopy(model)
        for new, old in zip(moved.parameters(), model.parameters(), strict=True):
            new.data += 1e-7 * old.grad / max(p.grad.norm() for p in model.parameters())
        ratio = ((output(moved)[1] - value).abs() / distance(model, moved)).item()
        bound = module_bound(backbone, head, [graph], readout=readout)
        limits = Limits(bound.constants["D"], bound.constants["beta"], graph.num_nodes())
        p = Propagator(model, limits)
        pair = p.backbone(backbone)
        propagated = p.apply(head, pair.times(limits.atoms if readout == "sum" else 1)).log_slope
        assert h.norm(dim=1).max().log() <= pair.log_norm
        assert math.log(ratio) <= propagated <= bound.log_lipschitz + 1e-9
        closest = max(closest, math.log(ratio) - propagated)
    assert closest > -8  # The limits are near enough for a wrong rule to show.


@pytest.mark.parametrize("classify", [False, True])
def test_the_default_estimator_stays_below_its_constant(classify, featurized, logp, tiny):
    kind, y = (EGNNClassifier, logp > 1) if classify else (EGNNRegressor, logp)
    fitted = kind(**tiny, n_ensemble=2).fit(featurized, y)
    model, evidence, data = fitted._state.model, fitted._state.evidence, fitted._observer.train
    matrices, pair = propagate(model, evidence.limits, evidence.label_range)
    assert pair.log_slope == fitted.bound().log_lipschitz
    assert sum(len(linears(member)) for member in model.members) + 2 + (not classify) == len(
        matrices
    )
    moved = copy.deepcopy(model)
    for parameter in nn.ModuleList(moved.members).parameters():
        parameter.data += 1e-3 * torch.randn_like(parameter)
    change = np.abs(moved.predict(data).mean(0) - model.predict(data).mean(0)).max()
    step = distance(nn.ModuleList(model.members), nn.ModuleList(moved.members))
    assert 0 < change / step < math.exp(pair.log_slope)


def test_the_papers_model_gets_the_closed_form(smiles, logp):
    model = EGNNRegressor.paper(num_layers=2, epochs=2, track_bound=True, random_state=0)
    bound = model.fit(smiles[:40], logp[:40]).bound(delta=0.05)
    assert (bound.method, bound.m, bound.vacuous) == ("closed form", 36, True)
    assert (bound.constants["L"], bound.constants["d"], bound.constants["epsilon"]) == (12, 34, 1)
    assert [(w.role, w.weight) for w in bound.matrices[::2]] == [
        ("message", 3), ("coord", 3), ("node", 3), ("message", 2), ("node", 2), ("out", 1),
    ]  # fmt: skip
    train = np.setdiff1d(np.arange(40), model.held_out_)
    errors = (model.predict(smiles[:40]) - logp[:40]) / np.ptp(logp[train])
    risks = [np.mean(errors[rows] ** 2) for rows in (train, model.held_out_)]
    assert bound.empirical_risk == pytest.approx(risks[0], rel=1e-4)
    assert model.history_[-1]["gap"] == pytest.approx(risks[1] - risks[0], abs=1e-5)
    assert model.history_[-1]["bound"] == bound.gap < model.bound(delta=0.001).gap
    assert "guarantees nothing" in " ".join(str(bound).split())
    model.set_params(model_params={"epsilon": None}).fit(smiles[:40], logp[:40])
    assert model.bound().method == "propagated"


def test_comparison_terms():
    backbone, head = MPNN(3, 4, 1).double(), nn.Linear(4, 1)
    bound = module_bound(backbone, head, graph_of(3, 1.0))
    weights = [augmented(m).numpy() for m in [*linears(backbone), head]]
    norms = np.array([np.linalg.norm(w, 2) for w in weights])
    stable = np.sqrt(
        sum(np.linalg.norm(w) ** 2 / n**2 for w, n in zip(weights, norms, strict=True))
    )
    expected = norms.prod() * stable * np.sqrt(9 * np.log(9)) * 6 * np.sqrt(np.log(6))
    assert bound.comparison_terms()["Neyshabur et al. 2018"] == pytest.approx(np.log10(expected))


def test_a_step_without_a_rule_is_named():
    graph = graph_of(3, 1.0)
    with pytest.raises(NotImplementedError, match="LayerNorm"):
        module_bound(EGNN(3, 4, 1), nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 1)), [graph])
    with pytest.raises(NotImplementedError, match="PaiNN's vector channels"):
        module_bound(PaiNN(3, 4, 1), nn.Linear(4, 1), [graph])
