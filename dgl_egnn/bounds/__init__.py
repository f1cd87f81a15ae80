"""Guarantees on a model's error. The estimators' methods return these types."""

from dgl_egnn.bounds._bound import Bound, Matrix
from dgl_egnn.bounds._certificate import Certificate
from dgl_egnn.bounds._modules import module_bound

__all__ = ["Bound", "Certificate", "Matrix", "module_bound"]
