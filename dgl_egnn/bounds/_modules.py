"""The bound of a backbone and head trained outside the estimator."""

import math
from collections.abc import Iterable
from typing import Any

from torch import nn

from dgl_egnn._checks import check_choice
from dgl_egnn._dgl import DGLGraph
from dgl_egnn.bounds._bound import Bound, assemble, closed_form_log_lipschitz
from dgl_egnn.bounds._propagation import Propagator, assumptions, epsilon_of, is_paper_backbone
from dgl_egnn.fitted.state import Limits
from dgl_egnn.graph.edges import as_edges


def module_bound(
    backbone: nn.Module,
    head: nn.Module,
    graphs: Iterable[Any],
    *,
    readout: str = "mean",
    delta: float = 0.05,
    empirical_risk: float = math.nan,
) -> Bound:
    """Bound ``head(readout(backbone(graph, feat, pos, edge_feat)))`` for labels in [0, 1].

    Args:
        backbone: an EGNN, SchNet or MPNN from ``dgl_egnn.nn``.
        head: a ``Linear``, or a ``Sequential`` of those, SiLU, ReLU, Tanh and Dropout.
        graphs: the training graphs, single or batched, with ``ndata["feat"]``, ``ndata["pos"]``,
            and ``edata["feat"]`` if the backbone takes edge features.
        readout: "mean" or "sum" over nodes.
        empirical_risk: the training loss min(1, error²), if you have it.

    Raises:
        NotImplementedError: naming a step that has no rule.
    """
    check_choice("readout", readout, ("mean", "sum"))
    m, degree, beta, atoms = 0, 1, 1.0, 1
    for graph in [graphs] if isinstance(graphs, DGLGraph) else graphs:
        edges = as_edges(graph, graph.device)
        rows = [graph.ndata["feat"], edges.vectors(graph.ndata["pos"])]
        if getattr(backbone, "edge_feat_size", 0):
            rows.append(graph.edata["feat"])
        beta = max(beta, *(float(r.detach().double().norm(dim=1).max()) for r in rows if len(r)))
        degree = max(degree, int(edges.degree.max()))
        m, atoms = m + graph.batch_size, max(atoms, int(graph.batch_num_nodes().max()))
    if m == 0:
        raise ValueError("graphs is empty")
    limits = Limits(degree, beta, atoms)
    p = Propagator(nn.ModuleDict({"backbone": backbone, "head": head}), limits)
    output = p.apply(head, p.backbone(backbone).times(atoms if readout == "sum" else 1))
    matrices, epsilon = p.finish(), epsilon_of(backbone)
    log_lipschitz, method = output.log_slope, "propagated"
    plain_head = isinstance(head, nn.Sequential) and [type(step) for step in head] == [
        nn.Linear,
        nn.SiLU,
        nn.Linear,
    ]
    if readout == "mean" and plain_head and epsilon is not None and is_paper_backbone(backbone):
        log_lipschitz = closed_form_log_lipschitz(matrices, degree, beta, epsilon)
        method = "closed form"
    return assemble(
        matrices,
        log_lipschitz,
        m=m,
        delta=delta,
        degree=degree,
        beta=beta,
        epsilon=epsilon,
        empirical_risk=empirical_risk,
        assumptions=(*assumptions(limits), "the labels lie in [0, 1]"),
        method=method,
        loss="min(1, error²)",
    )
