"""The values of ``model=``.

Every backbone is built as ``Class(in_size, hidden_size, num_layers, edge_feat_size, **options)``.
"""

from dgl_egnn.nn._base import Backbone
from dgl_egnn.nn._dimenet import DimeNet
from dgl_egnn.nn._egnn import EGNN
from dgl_egnn.nn._gvp import GVP
from dgl_egnn.nn._mace import MACE
from dgl_egnn.nn._mpnn import MPNN
from dgl_egnn.nn._painn import PaiNN
from dgl_egnn.nn._schnet import SchNet
from dgl_egnn.nn._tfn import TFN

BACKBONES: dict[str, type[Backbone]] = {
    "egnn": EGNN,
    "schnet": SchNet,
    "dimenet": DimeNet,
    "painn": PaiNN,
    "gvp": GVP,
    "tfn": TFN,
    "mace": MACE,
    "mpnn": MPNN,
}


def backbone_class(name: str) -> type[Backbone]:
    if not isinstance(name, str) or name not in BACKBONES:
        raise ValueError(f"model={name!r} is unknown; choose from {', '.join(BACKBONES)}")
    return BACKBONES[name]
