"""The values of ``model=``.

Every backbone is built as ``Class(in_size, hidden_size, num_layers, edge_feat_size, **options)``.
"""

from dgl_egnn.nn._base import Backbone
from dgl_egnn.nn._egnn import EGNN

BACKBONES: dict[str, type[Backbone]] = {"egnn": EGNN}


def backbone_class(name: str) -> type[Backbone]:
    if not isinstance(name, str) or name not in BACKBONES:
        raise ValueError(f"model={name!r} is unknown; choose from {', '.join(BACKBONES)}")
    return BACKBONES[name]
