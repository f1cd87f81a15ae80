"""From molecules to graphs. Private: the public names are in ``dgl_egnn.adapters``."""
