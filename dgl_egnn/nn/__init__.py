"""DGL layers and backbones.

Import this before your own ``import dgl``: it makes DGL 2.x load beside a current torch.
"""

from dgl_egnn.nn._dimenet import DimeNet, DimeNetConv
from dgl_egnn.nn._egnn import EGNN
from dgl_egnn.nn._egnn_conv import EGNNConv
from dgl_egnn.nn._gvp import GVP, GVPConv
from dgl_egnn.nn._mace import MACE, MACEConv
from dgl_egnn.nn._mpnn import MPNN, MPNNConv
from dgl_egnn.nn._painn import PaiNN, PaiNNConv
from dgl_egnn.nn._schnet import SchNet, SchNetConv
from dgl_egnn.nn._tfn import TFN, TFNConv

__all__ = [
    "DimeNet",
    "DimeNetConv",
    "EGNN",
    "EGNNConv",
    "GVP",
    "GVPConv",
    "MACE",
    "MACEConv",
    "MPNN",
    "MPNNConv",
    "PaiNN",
    "PaiNNConv",
    "SchNet",
    "SchNetConv",
    "TFN",
    "TFNConv",
]
