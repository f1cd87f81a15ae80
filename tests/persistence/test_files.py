import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open

from dgl_egnn import EGNNRegressor, MoleculeFeaturizer, load
from dgl_egnn.persistence import container, model_file


@pytest.fixture(scope="module")
def saved(regressor, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "m.egnn"
    regressor.save(path)
    return path


def test_a_reloaded_model_is_the_same(regressor, saved, featurized):
    state = torch.get_rng_state()
    loaded = load(saved)
    assert torch.equal(state, torch.get_rng_state())
    for method in ("predict", "predict_interval", "transform", "applicability"):
        np.testing.assert_array_equal(
            *(getattr(m, method)(featurized) for m in (loaded, regressor))
        )
    assert loaded.bound() == regressor.bound() and loaded.certify() == regressor.certify()
    assert loaded.get_params() == regressor.get_params() and loaded.history_ == regressor.history_
    with safe_open(saved, "np") as file:
        assert file.metadata()["format_version"] == "1"


def test_a_file_names_no_folder_to_write_to(smiles, logp, tiny, tmp_path):
    featurizer = MoleculeFeaturizer(cache_dir=tmp_path / "cache", geometry=("size",))
    model = EGNNRegressor(**tiny, featurizer=featurizer, checkpoint_dir=tmp_path / "steps")
    model.fit(smiles[:5], logp[:5]).save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert any((tmp_path / "cache").iterdir()) and loaded.featurizer.geometry == ("size",)
    assert loaded.checkpoint_dir is None and loaded.featurizer.cache_dir is None


@settings(max_examples=60)
@given(place=st.floats(0, 0.9999), flip=st.integers(1, 255), cut=st.booleans())
def test_damage_is_noticed_or_harmless(saved, place, flip, cut):
    whole = saved.read_bytes()
    data, at = bytearray(whole), int(place**3 * len(whole))  # Mostly in the header.
    data[at] ^= flip
    try:
        header, arrays = container.unpack("model", bytes(data[:at] if cut else data), "m.egnn")
    except container.ModelFileError as error:
        assert "m.egnn" in str(error)
    else:
        np.testing.assert_equal((header, arrays), container.unpack("model", whole, ""))


def test_foreign_newer_and_inconsistent_files(saved, tmp_path, monkeypatch):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    path = tmp_path / "other"
    path.write_bytes(pickle.dumps(Payload()))
    with pytest.raises(ValueError, match="not a dgl-egnn model"):
        load(path)
    assert not (tmp_path / "ran").exists()
    header, arrays = container.unpack("model", saved.read_bytes(), "")
    for key in ("hidden_size", "num_layers"):
        huge = json.loads(json.dumps(header))
        huge["architecture"][key] = 10**9
        with pytest.raises(ValueError, match="than it has weights for"):
            model_file.decode(container.pack("model", huge, arrays), "m")
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", 99)
        path.write_bytes(container.pack("model", header, arrays))
    with pytest.raises(ValueError, match="format version 99.*upgrade dgl-egnn"):
        load(path)


def test_a_failed_save_leaves_the_old_file(regressor, tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    (tmp_path / "m").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        regressor.save(tmp_path / "m")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
