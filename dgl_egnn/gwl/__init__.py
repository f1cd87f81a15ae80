"""Geometric Weisfeiler–Leman tests (Joshi et al. 2023): what can a model tell apart at all?

Every function compares two inputs, each of which is one of these:

- a DGLGraph with integer types in ``ndata["z"]``, (N, 3) coordinates in ``ndata["pos"]``, and
  optionally (N, 3) or (N, 3, C) vectors in ``ndata["vec"]``. Edges count as undirected.
- a SMILES, RDKit ``Mol``, ``Structure`` or ASE ``Atoms``. Its atoms, hydrogens included, are the
  nodes, and its bonds the edges. A conformer is generated where there are no coordinates.

``group`` is ``"O3"``, or ``"SO3"`` to tell mirror images apart. ``tolerance`` is the distance
below which points match: 1e-6 by default, or 1e-4 if an input is not float64. Differences close
to it may go either way.
"""

from dgl_egnn.gwl._isomorphism import isomorphic, k_hop_distinct, k_hop_identical
from dgl_egnn.gwl._refinement import colour_counts, distinguishes

__all__ = ["colour_counts", "distinguishes", "isomorphic", "k_hop_distinct", "k_hop_identical"]
