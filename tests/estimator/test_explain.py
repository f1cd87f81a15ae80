from xml.etree import ElementTree

import numpy as np
import pytest
from rdkit import Chem
from rdkit.Chem import rdMolDescriptors

from dgl_egnn import EGNNClassifier, EGNNRegressor, MoleculeFeaturizer

NEW = ["OCCCCC(=O)O", "NCc1ccccc1", "CCCCCC#N", "CC(C)CC(=O)N", "c1cc(CO)ccn1"]


@pytest.mark.parametrize("features", ["chemistry", "element"])
def test_recovers_the_atoms_shares_of_polar_surface_area(features, smiles):
    """With "element" the model is never told an atom's share, and has to find it."""
    y = [rdMolDescriptors.CalcTPSA(Chem.MolFromSmiles(text)) for text in smiles]
    featurizer = MoleculeFeaturizer(features=features)
    model = EGNNRegressor(hidden_dim=32, num_layers=2, epochs=40, featurizer=featurizer)
    explanations = model.set_params(random_state=0).fit(smiles, y).explain(NEW)
    truth = [rdMolDescriptors._CalcTPSAContribs(Chem.MolFromSmiles(text)) for text in NEW]
    correlation = np.corrcoef(np.concatenate(truth), np.concatenate(explanations))[0, 1]
    print(f"correlation with {features}: {correlation:.3f}")
    assert correlation > (0.85 if features == "chemistry" else 0.6)
    totals = [e.baseline + e.contributions.sum() for e in explanations]
    np.testing.assert_allclose(totals, model.predict(NEW), atol=1e-3)


def test_contributions_follow_the_atoms_as_written(regressor, tmp_path):
    forward, backward, explicit = regressor.explain(["OCCCN", "NCCCO", "[H]OCCCN"])
    np.testing.assert_allclose(forward, backward[::-1], atol=1e-6)
    np.testing.assert_allclose(explicit, [0, *forward], atol=1e-6)
    forward.draw(tmp_path / "picture.svg")
    circles = ElementTree.parse(tmp_path / "picture.svg").findall("{*}ellipse")
    assert len(circles) == 5


@pytest.mark.parametrize("readout", ["mean", "sum", "atomwise"])
def test_sums_hold_with_hydrogens_ensembles_and_conformers(readout, smiles, logp, tiny):
    featurizer = MoleculeFeaturizer(hydrogens=True, n_conformers=2, conformers="fast")
    model = EGNNRegressor(**tiny, n_ensemble=2, readout=readout, featurizer=featurizer)
    model.fit(smiles[:24], np.column_stack([logp[:24], -logp[:24]]))
    (explanation,) = model.explain(["OCCCN"], target="y1")
    assert len(explanation) == 5
    assert explanation.prediction == pytest.approx(model.predict(["OCCCN"])[0, 1], abs=1e-4)
    with pytest.raises(ValueError, match="target must be one of"):
        model.explain(["CCO"])


def test_a_classifier_explains_its_probability(featurized, logp, tiny):
    model = EGNNClassifier(**tiny).fit(featurized, logp > 1)
    explained = [e.prediction for e in model.explain(NEW)]
    np.testing.assert_allclose(explained, model.predict_proba(NEW)[:, 1], atol=1e-5)
