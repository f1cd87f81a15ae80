import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def outside_data():
    """The folder that holds `benchmarks/` and `formats/`, which are not ours to ship."""
    folder = os.environ.get("DGL_EGNN_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set DGL_EGNN_DATA to the folder of outside data")
    return Path(folder)


@pytest.fixture(scope="session")
def smiles():
    """120 small, distinct molecules."""
    cores = ["CC", "CCCC", "CC(C)C", "CCCCCC", "C1CC1", "C1CCCC1", "c1ccccc1", "c1ccncc1"]
    cores += ["c1ccoc1", "C1CCOCC1", "c1ccsc1", "C1CCNCC1"]
    groups = ["O", "N", "F", "Cl", "C#N", "C(=O)O", "C(=O)N", "OC", "C=O", "S"]
    return [core + group for group in groups for core in cores]


@pytest.fixture(scope="session")
def logp(smiles):
    import numpy as np
    from rdkit import Chem
    from rdkit.Chem import Crippen

    return np.array([Crippen.MolLogP(Chem.MolFromSmiles(text)) for text in smiles])


@pytest.fixture(scope="session")
def featurized(smiles):
    from dgl_egnn import MoleculeFeaturizer

    return MoleculeFeaturizer().fit_transform(smiles)


@pytest.fixture(scope="session")
def tiny():
    """Parameters for a fit that takes a moment."""
    sizes = {"hidden_dim": 8, "num_layers": 2, "model_params": {"table_size": 8}}
    return sizes | {"epochs": 2, "learning_rate": 0.01, "random_state": 0}


@pytest.fixture(scope="session")
def regressor(featurized, logp):
    """A small model that has learnt logP. Tests must not change it."""
    from dgl_egnn import EGNNRegressor

    model = EGNNRegressor(hidden_dim=16, num_layers=2, epochs=25, model_params={"table_size": 32})
    return model.set_params(random_state=0, validation_fraction=0.25).fit(featurized, logp)
