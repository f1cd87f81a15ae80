"""The three expressivity experiments of Joshi et al. 2023, for our models or your own.

A module under test is called as ``module(graph, feat, pos)``, with one-hot node types as
``feat``, and returns one row of features for each node.
"""

from dgl_egnn.expressivity._experiments import (
    body_order_experiment,
    depth_experiment,
    rotation_experiment,
)
from dgl_egnn.expressivity._measures import Training, feature_gap, trained_accuracy
from dgl_egnn.expressivity._pairs import body_order_stars, k_chains, rotated_stars

__all__ = [
    "Training",
    "body_order_experiment",
    "body_order_stars",
    "depth_experiment",
    "feature_gap",
    "k_chains",
    "rotated_stars",
    "rotation_experiment",
    "trained_accuracy",
]
