"""Our estimators on a task."""

from typing import Any

import numpy as np

from benchmarks.accuracy.tasks import Task
from dgl_egnn import EGNNClassifier, EGNNRegressor, MoleculeFeaturizer


def our_features(task: Task, **options: Any) -> tuple[np.ndarray, np.ndarray]:
    """What the default estimator computes from molecules, with nothing cached."""
    featurizer = MoleculeFeaturizer(on_invalid="nan", **options)
    return featurizer.fit_transform(task.train.molecules), featurizer.transform(task.test.molecules)


def fit_default(task: Task, X: Any, y: np.ndarray, **params: Any) -> Any:
    kind = EGNNClassifier if task.classify else EGNNRegressor
    return kind(on_invalid="nan", **params).fit(X, y[:, 0] if y.shape[1] == 1 else y)


def predictions(model: Any, X: Any, train_y: np.ndarray) -> np.ndarray:
    """(n, targets) values or probabilities. A refused molecule counts, with the training mean."""
    if isinstance(model, EGNNClassifier):
        predicted = model.predict_proba(X)[:, -train_y.shape[1] :]
    else:
        predicted = model.predict(X).reshape(len(X), -1)
    return np.where(np.isnan(predicted), np.nanmean(train_y, axis=0), predicted)
