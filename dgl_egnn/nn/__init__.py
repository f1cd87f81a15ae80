"""DGL layers and backbones.

Import this before your own ``import dgl``: it makes DGL 2.x load beside a current torch.
"""

from dgl_egnn.nn._egnn import EGNN
from dgl_egnn.nn._egnn_conv import EGNNConv

__all__ = ["EGNN", "EGNNConv"]
