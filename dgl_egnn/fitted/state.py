"""Everything that a fitted estimator knows. A model file holds exactly this."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dgl_egnn.featurize.settings import Settings
from dgl_egnn.fitted.model import Model


@dataclass
class Schema:
    """How X and y looked.

    Attributes:
        target_names: None if y had none.
        flat: whether y had one dimension.
        classes: for a classifier, the sorted labels.
        trained_classes: the positions in ``classes`` that the network has outputs for. A class
            that only held-out molecules have must not shape the network.
    """

    target_names: list[str] | None
    flat: bool
    classes: list[Any] | None = None
    trained_classes: list[int] | None = None
    column_names: list[str] | None = None
    extra_names: list[str] | None = None


@dataclass
class Limits:
    """The extremes of the training inputs, which the bound assumes of new ones too."""

    degree: int
    beta: float
    atoms: int


@dataclass
class Evidence:
    """What the guarantees need of the data, so that they work after loading.

    Attributes:
        m: molecules trained on.
        empirical_risk: their mean loss, in the bound's sense.
        label_range: (3, T) the lowest and highest training target, and their standard deviation.
        trained_keys: sorted hashes of all that any fit has trained on.
        by_geometry: whether the data were frames of few compounds, so that geometries rather
            than compounds count as duplicates.
        held_out_rows: the rows of X that were set aside.
        held_out_y, held_out_predicted: for one row of each compound among them.
        reference: (r, size) embeddings of training molecules, for the applicability score.
        isolation: (r,) sorted distances of those from their nearest others.
        centres: (members, size) the mean input of each head, the baseline of explanations.
    """

    m: int
    empirical_risk: float
    limits: Limits
    by_geometry: bool
    label_range: np.ndarray
    trained_keys: np.ndarray
    held_out_rows: np.ndarray
    held_out_y: np.ndarray
    held_out_predicted: np.ndarray
    reference: np.ndarray
    isolation: np.ndarray
    centres: np.ndarray


@dataclass
class State:
    model: Model
    settings: Settings
    schema: Schema
    evidence: Evidence
    history: list[dict[str, float]]
    conformer_steps: dict[str, list[int]]
