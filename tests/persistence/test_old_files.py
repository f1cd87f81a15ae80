"""Files saved by earlier versions. Never make them again: a failure is a broken promise."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from rdkit import Chem

from dgl_egnn import EGNNClassifier, EGNNRegressor, MoleculeFeaturizer, load
from dgl_egnn.persistence.container import FORMAT_VERSION
from dgl_egnn.training.loop import Trainer

DATA = Path(__file__).parents[1] / "data"
VERSIONS = range(1, FORMAT_VERSION + 1)


def contents(version):
    folder = DATA / f"format-{version}"
    molecules = list(Chem.SDMolSupplier(str(folder / "molecules.sdf"), removeHs=False))
    return folder, molecules, json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("version", VERSIONS)
def test_models_predict_the_same(version):
    folder, molecules, expected = contents(version)
    assert {path.stem for path in folder.glob("*.egnn")} == set(expected["models"])
    for name, known in expected["models"].items():
        model = load(folder / f"{name}.egnn")
        predict = model.predict_proba if isinstance(model, EGNNClassifier) else model.predict
        np.testing.assert_allclose(
            predict(molecules), known["predictions"], atol=2e-5, err_msg=name
        )
        np.testing.assert_allclose(model.certify().upper, known["certificate"], rtol=1e-6)


@pytest.mark.parametrize("version", VERSIONS)
def test_checkpoints_resume(version, tmp_path, monkeypatch):
    folder, molecules, expected = contents(version)
    known = expected["checkpoint"]
    shutil.copy(next(folder.glob("*.ckpt")), tmp_path)
    epochs, real = [], Trainer.run_epoch
    monkeypatch.setattr(Trainer, "run_epoch", lambda t: (epochs.append(t.epoch), real(t))[1])
    featurizer = MoleculeFeaturizer(**known["featurizer"])
    model = EGNNRegressor(**known["params"], featurizer=featurizer, checkpoint_dir=tmp_path)
    model.fit(molecules, known["y"])
    assert epochs == [2]
    np.testing.assert_allclose(model.predict(molecules), known["predictions"], atol=1e-3)
