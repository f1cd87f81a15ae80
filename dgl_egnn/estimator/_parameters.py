"""An estimator's parameters as JSON, and back."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from dgl_egnn.featurize.featurizer import MoleculeFeaturizer


def to_json(value: Any) -> Any:
    """Containers are tagged, so that tuples and keys that are not text survive."""
    if isinstance(value, MoleculeFeaturizer):
        return {"featurizer": to_json(value.get_params())}
    if isinstance(value, Mapping):
        return {"dict": [[to_json(key), to_json(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": [to_json(item) for item in value]}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # Its state has moved on, so it could not repeat the fit.
    if isinstance(value, os.PathLike | torch.device):
        return str(value)
    return value.item() if isinstance(value, np.generic) else value


def from_json(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "featurizer":
        return MoleculeFeaturizer(**from_json(content))
    if tag == "dict":
        return {from_json(key): from_json(item) for key, item in content}
    return {"list": list, "tuple": tuple}[tag](from_json(item) for item in content)
