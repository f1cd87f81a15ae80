"""The scikit-learn estimators."""

from dgl_egnn.estimator._classifier import EGNNClassifier
from dgl_egnn.estimator._explanation import Explanation
from dgl_egnn.estimator._loading import load
from dgl_egnn.estimator._regressor import EGNNRegressor

__all__ = ["EGNNClassifier", "EGNNRegressor", "Explanation", "load"]
