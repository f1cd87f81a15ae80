"""3D equivariant graph networks for molecules, with guarantees on their error."""

import importlib
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dgl_egnn.adapters import MoleculeFeaturizer, Structure
    from dgl_egnn.estimator import EGNNClassifier, EGNNRegressor, load

__version__ = "0.1.0"
__all__ = ["EGNNClassifier", "EGNNRegressor", "MoleculeFeaturizer", "Structure", "load"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `--help` is instant and `dgl_egnn.nn` needs no RDKit.
    if not name.startswith("_") and name.isidentifier() and find_spec(f"dgl_egnn.{name}"):
        return importlib.import_module(f"dgl_egnn.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'dgl_egnn' has no attribute {name!r}")
    home = "adapters" if name in ("MoleculeFeaturizer", "Structure") else "estimator"
    return getattr(importlib.import_module(f"dgl_egnn.{home}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
