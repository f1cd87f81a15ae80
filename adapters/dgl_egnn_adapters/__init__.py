"""The chemistry behind dgl-egnn, on NumPy and RDKit alone, so that workers start fast.

This package is private. Its public face is ``dgl_egnn.adapters``.
"""
