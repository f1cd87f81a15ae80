"""A model's predictions beside measured values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import metrics

from dgl_egnn.bounds._certificate import best_constant_loss
from dgl_egnn.estimator._certifying import decisions
from dgl_egnn.estimator._rows import Rows


@dataclass
class Evaluation:
    """``y`` is (n, T) as the estimator reads it, and ``predicted`` its values or probabilities."""

    estimator: Any
    rows: Rows
    y: np.ndarray
    predicted: np.ndarray

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any) -> "Evaluation":
        rows, labels = estimator._measured(X, y)
        result = cls(estimator, rows, labels, estimator._predict(rows).mean(1))
        if not result.scored.any():
            raise ValueError("no row has both a label and a prediction")
        return result

    @property
    def classifies(self) -> bool:
        return self.estimator._state.model.task != "regression"

    @property
    def scored(self) -> np.ndarray:
        """(n, T): which cells have both a label and a prediction."""
        return ~np.isnan(self.y) & ~np.isnan(self.predicted[:, :1])

    @property
    def trained_on(self) -> np.ndarray:
        return self.rows.trained_on(self.estimator._state.evidence)

    def errors(self) -> np.ndarray:
        return self.estimator._errors(self.predicted, self.y)

    def metrics(self) -> dict[str, dict[str, float]]:
        """By target, each beside the best constant prediction's."""
        chosen = decisions(self.estimator._state, self.predicted)
        result = {}
        for column, name in enumerate(self.estimator.target_names_):
            rows = self.scored[:, column]
            y, guess = self.y[rows, column], chosen[rows, column]
            result[name] = own = {"n": float(len(y))}
            if len(y) and self.classifies:
                own["accuracy"] = float(np.mean(y == guess))
                own["constant's accuracy"] = np.unique(y, return_counts=True)[1].max() / len(y)
                chances = self.estimator._by_target(self.predicted)[rows, column]
                present = [k for k in range(chances.shape[1]) if 0 < np.mean(y == k) < 1]
                if present:
                    areas = [metrics.roc_auc_score(y == k, chances[:, k]) for k in present]
                    own["ROC AUC"] = float(np.mean(areas))
            elif len(y):
                own["RMSE"] = metrics.root_mean_squared_error(y, guess)
                own["MAE"] = metrics.mean_absolute_error(y, guess)
                if y.std() > 0:
                    own["R²"] = metrics.r2_score(y, guess)
                own["constant's MAE"] = best_constant_loss(y, float(np.ptp(y)))
        return result
