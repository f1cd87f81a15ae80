import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import get_scorer, roc_auc_score

from dgl_egnn import EGNNClassifier, load
from dgl_egnn.adapters import DataWarning


@pytest.fixture
def params(tiny):
    return tiny | {"epochs": 25}


@pytest.mark.parametrize("classes", [[False, True], [-1, 1], ["high", "low", "mid"], [3.0, 5.0]])
def test_labels_come_back_as_given(classes, featurized, logp, params, tmp_path):
    edges = np.quantile(logp, np.linspace(0, 1, len(classes) + 1)[1:-1])
    y = np.array(classes)[np.searchsorted(edges, logp)]
    EGNNClassifier(**params).fit(featurized, y).save(tmp_path / "m")
    model = load(tmp_path / "m")
    predicted, chances = model.predict(featurized), model.predict_proba(featurized)
    assert model.classes_.tolist() == classes and predicted.dtype.kind == y.dtype.kind
    assert model.score(featurized, y) == np.mean(predicted == y) > 0.85
    np.testing.assert_allclose(chances.sum(1), 1)
    np.testing.assert_array_equal(model.classes_[chances.argmax(1)], predicted)


def test_multilabel_with_missing_labels(featurized, smiles, logp, params):
    truth = pd.DataFrame({"oily": logp > 1, "aromatic": ["c" in text for text in smiles]})
    y = truth.astype("Int64")
    y.loc[::3, "aromatic"] = pd.NA
    model = EGNNClassifier(**params).fit(featurized, y)
    assert model.predict_proba(featurized).shape == (120, 2)
    assert np.mean(model.predict(featurized)[::3, 1] == truth["aromatic"][::3]) > 0.9
    full = truth.astype(int)
    expected = roc_auc_score(full, model.predict_proba(featurized))
    assert get_scorer("roc_auc")(model, featurized, full) == expected
    assert len(model.predict_set(featurized[:1], 0.5)[0]) == 2


def test_class_weights_move_the_probabilities(featurized, tiny):
    X, y = np.concatenate([featurized[:1]] * 40), ["common"] * 36 + ["rare"] * 4
    found = [
        EGNNClassifier(**tiny | {"epochs": 150}, batch_size=40, class_weight=weight)
        .fit(X, y)
        .predict_proba(X[:1])[0, 1]
        for weight in (None, "balanced", {"rare": 81})
    ]
    assert found == pytest.approx([0.1, 0.5, 0.9], abs=0.08)


def test_invalid_rows_and_labels(smiles, tiny):
    model = EGNNClassifier(**tiny, on_invalid="nan").fit(smiles[:20], ["a", "b"] * 10)
    with pytest.warns(DataWarning):
        label, missing = model.predict(["CCO", "?"])
        assert np.isnan(model.predict_proba(["?"])).all() and model.predict_set(["?"], 0.5) == [
            None
        ]
    assert label in "ab" and np.isnan(missing)
    for y, message in [
        ([0.5, 1], "need EGNNRegressor"),
        ([1, 1], "two classes"),
        ([1, "a"], "mixes"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(smiles[:2], y)
