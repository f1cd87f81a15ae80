import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dgl_egnn import EGNNClassifier, EGNNRegressor, MoleculeFeaturizer
from dgl_egnn.adapters import DataWarning, ScaffoldKFold


@pytest.mark.parametrize("kind", [EGNNRegressor, EGNNClassifier])
def test_parameters_are_stored_as_given(kind, smiles, tiny):
    marked = {name: object() for name in inspect.signature(kind).parameters}
    assert kind(**marked).get_params(deep=False) == marked
    assert is_classifier(kind()) != is_regressor(kind())
    model = kind(**tiny, featurizer=MoleculeFeaturizer()).set_params(featurizer__cutoff=3.0)
    before = repr(model.get_params())
    model.fit(smiles[:10], [0, 1] * 5)
    assert repr(model.get_params()) == before and not hasattr(model.featurizer, "hydrogens_")
    assert model._state.settings.cutoff == 3.0
    for call in ("predict", "transform", "explain", "save"):
        with pytest.raises(NotFittedError):
            getattr(clone(model), call)(["C"])


def test_the_classifier_has_the_regressors_defaults():
    assert EGNNClassifier().get_params() == EGNNRegressor().get_params() | {"class_weight": None}


def test_pickling_and_refitting(regressor, smiles, logp):
    copy = pickle.loads(pickle.dumps(regressor))
    np.testing.assert_array_equal(copy.predict(smiles[:5]), regressor.predict(smiles[:5]))
    fresh = clone(copy.set_params(epochs=1))
    refitted, first = (m.fit(smiles[:9], logp[:9]).predict(smiles[:5]) for m in (copy, fresh))
    np.testing.assert_array_equal(refitted, first)


def test_containers(regressor, smiles):
    few, expected = smiles[:3], regressor.predict(smiles[:3])
    series = pd.Series(few, index=[7, 3, 5])
    for X in (tuple(few), np.array(few), np.array(few)[:, None], series, series.to_frame()):
        np.testing.assert_array_equal(regressor.predict(X), expected)
    with pytest.raises(TypeError, match="put a single molecule in a list"):
        regressor.predict("CCO")


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_column_transformer(output, smiles, logp, tiny):
    frame = pd.DataFrame({"smiles": smiles[:30], "T": np.arange(30.0), "note": "unused"})
    steps = [("T", StandardScaler(), ["T"]), ("graph", MoleculeFeaturizer(), "smiles")]
    columns = ColumnTransformer(steps).set_output(transform=output)
    piped = make_pipeline(columns, EGNNRegressor(**tiny)).fit(frame, logp[:30])
    direct = EGNNRegressor(**tiny).fit(frame[["smiles", "T"]], logp[:30])
    np.testing.assert_allclose(piped.predict(frame), direct.predict(frame.iloc[:, :2]), atol=1e-3)


def test_embeddings_feed_another_model(featurized, logp, tiny):
    pipeline = make_pipeline(EGNNRegressor(**tiny), StandardScaler(), Ridge()).fit(featurized, logp)
    assert pipeline[0].transform(featurized).shape == (120, 16)
    assert pipeline.score(featurized, logp) > 0.7


def test_searches_in_parallel(smiles, featurized, logp, tiny):
    grid = {"hidden_dim": np.array([4, 8]), "reg_strength": np.array([1e-3])}
    search = GridSearchCV(EGNNRegressor(**tiny), grid, cv=ScaffoldKFold(2), n_jobs=2)
    search.fit(featurized, logp)
    serial = cross_val_score(search.best_estimator_, smiles, logp, cv=ScaffoldKFold(2))
    assert serial.mean() == pytest.approx(search.best_score_, abs=1e-3)
    areas = cross_val_score(
        EGNNClassifier(**tiny), featurized, logp > 1, scoring="roc_auc", n_jobs=2
    )
    assert areas.mean() > 0.6


def test_scaffold_folds(smiles):
    with pytest.warns(DataWarning, match="row 120: no scaffold"):
        folds = list(ScaffoldKFold(3, random_state=0).split([*smiles, "C1CC"]))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(120))
    for train, test in folds:
        sides = [{MurckoScaffoldSmiles(smiles[i]) for i in rows} for rows in (train[:-1], test)]
        assert len(test) == 40 and train[-1] == 120 and not sides[0] & sides[1]
