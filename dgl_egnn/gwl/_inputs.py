"""Read two graphs or molecules, and refuse those on which the tests would be wrong."""

from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree

from dgl_egnn._dgl import DGLGraph
from dgl_egnn.gwl._congruence import Matcher
from dgl_egnn.gwl._graph import GeometricGraph

Pair = tuple[GeometricGraph, GeometricGraph]


def read_pair(
    a: Any, b: Any, group: str, tolerance: float | None, *, geometric: bool = True
) -> tuple[Pair, Matcher]:
    """Both inputs, and the comparison that suits their precision."""
    if group not in ("O3", "SO3"):
        raise ValueError(f"group must be 'O3' or 'SO3', not {group!r}")
    if tolerance is None:
        tolerance = 1e-4 if _is_coarse(a) or _is_coarse(b) else 1e-6
    elif not isinstance(tolerance, int | float) or not 0 < tolerance < np.inf:
        raise ValueError(f"tolerance must be a positive number, not {tolerance!r}")
    graphs = []
    for name, given in (("a", a), ("b", b)):
        try:
            is_graph = isinstance(given, DGLGraph)
            graph = _from_dgl(given, geometric) if is_graph else _from_molecule(given)
            if geometric:
                _check_positions(graph, tolerance)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from error
        graphs.append(graph)
    first, second = graphs
    if geometric and first.arrows.shape[1] != second.arrows.shape[1]:
        counts = " and ".join(str(graph.arrows.shape[1] - 1) for graph in graphs)
        raise ValueError(f"a and b must have equally many vectors on each node, not {counts}")
    return (first, second), Matcher(group == "SO3", tolerance)


def check_count(name: str, value: Any, minimum: int) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}")


def _is_coarse(given: Any) -> bool:
    data = given.ndata if isinstance(given, DGLGraph) and given.is_homogeneous else {}
    return any(data[key].dtype != torch.float64 for key in ("pos", "vec") if key in data)


def _from_dgl(graph: Any, geometric: bool) -> GeometricGraph:
    if not graph.is_homogeneous or graph.is_block or graph.batch_size != 1:
        raise ValueError("needs one homogeneous graph, not a batch, block or heterograph")
    count = graph.num_nodes()
    if count == 0:
        raise ValueError("the graph has no nodes")
    if "offset" in graph.edata and graph.edata["offset"].any():
        raise ValueError("the tests cannot handle periodic images")
    for key in ("z", "pos") if geometric else ("z",):
        if key not in graph.ndata:
            raise ValueError(f"ndata[{key!r}] is missing")
    types = graph.ndata["z"].detach().cpu().numpy()
    if types.size != count or not np.array_equal(types, np.round(types)):
        raise ValueError("ndata['z'] must hold one integer for each node")
    arrows = torch.zeros(count, 3, 1)
    if geometric:
        pos, vectors = graph.ndata["pos"], graph.ndata.get("vec")
        if pos.shape != (count, 3):
            raise ValueError(f"ndata['pos'] has shape {tuple(pos.shape)}, not ({count}, 3)")
        arrows = pos.double().unsqueeze(2)
        if vectors is not None:
            if vectors.ndim > 3 or vectors.shape[:2] != (count, 3):
                raise ValueError(f"ndata['vec'] must have shape ({count}, 3) or ({count}, 3, C)")
            arrows = torch.cat([arrows, vectors.double().reshape(count, 3, -1)], dim=2)
    ends = torch.stack(graph.edges(), dim=1).cpu().numpy()
    return _assemble(types, arrows.detach().cpu().numpy().transpose(0, 2, 1), ends)


def _from_molecule(given: Any) -> GeometricGraph:
    from dgl_egnn_adapters.convert import as_structure
    from dgl_egnn_adapters.prepare import prepare

    structure = as_structure(given)
    if structure.periodic:
        raise ValueError("the tests cannot handle a periodic cell")
    prepared = prepare(structure, hydrogens=True, bonds=True)
    bonds = [] if prepared.mol is None else prepared.mol.GetBonds()
    ends = np.array([(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in bonds])
    return _assemble(prepared.z, prepared.pos[0][:, None], ends)


def _assemble(types: np.ndarray, arrows: np.ndarray, ends: np.ndarray) -> GeometricGraph:
    ends = np.sort(ends.reshape(-1, 2).astype(np.int64), axis=1)
    edges = np.unique(ends[ends[:, 0] != ends[:, 1]], axis=0)
    return GeometricGraph(types.ravel().astype(np.int64), arrows, edges)


def _check_positions(graph: GeometricGraph, tolerance: float) -> None:
    finite = np.isfinite(graph.arrows).all(axis=(1, 2))
    if not finite.all():
        raise ValueError(f"node {finite.argmin()} has a non-finite position or vector")
    # A ball stands for GWL's nested object only if a position identifies its node.
    if close := KDTree(graph.arrows[:, 0]).query_pairs(2 * tolerance):
        u, v = min(close)
        raise ValueError(f"nodes {u} and {v} coincide within the tolerance of {tolerance:g}")
