"""What a fit keeps of the model that it continues from."""

from dataclasses import replace
from typing import Any

import numpy as np

from dgl_egnn.fitted.scaling import Scaling
from dgl_egnn.fitted.state import Schema, State
from dgl_egnn.nn._network import Architecture


def architecture(earlier: State, wanted: Architecture, params: dict[str, Any]) -> Architecture:
    """The earlier one, with new inputs and outputs. A parameter that contradicts it is refused."""
    old = earlier.model.architecture
    sizes = {"hidden_dim": "hidden_size", "num_layers": "num_layers", "readout": "readout"}
    pairs = {k: (getattr(wanted, v), getattr(old, v)) for k, v in sizes.items() if params[k]}
    if params["model"] != "egnn":
        pairs["model"] = (params["model"], old.model)
    for key, value in (params["model_params"] or {}).items():
        pairs[key] = (value, (old.backbone_options | old.head_options).get(key, value))
    for name, (new, kept) in pairs.items():
        if not np.array_equal(new, kept):
            raise ValueError(f"warm_start keeps the earlier {name}={kept!r}, not {new!r}")
    return replace(old, in_size=wanted.in_size, outputs=wanted.outputs)


def same_targets(earlier: State, schema: Schema, task: str, outputs: int) -> bool:
    old, model = earlier.schema, earlier.model
    renamed = old.target_names and schema.target_names not in (None, old.target_names)
    before = (model.task, model.architecture.outputs, old.classes, old.trained_classes)
    return not renamed and before == (task, outputs, schema.classes, schema.trained_classes)


def scaling(earlier: State, fresh: Scaling, y: np.ndarray, counts: np.ndarray) -> Scaling:
    """The earlier one, which keeps the earlier predictions, unless y is in other units."""
    old = earlier.model.scaling
    new_elements = len(fresh.reference) - len(old.reference)
    old = replace(old, reference=np.pad(old.reference, [(0, new_elements), (0, 0)]))
    size = np.sqrt(np.nanmean(old.to_outputs(y, counts) ** 2, axis=0))
    return old if ((size > 0.1) & (size < 5)).all() else fresh
