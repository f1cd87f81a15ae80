import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from dgl_egnn_adapters.cache import ConformerCache
from dgl_egnn_adapters.conformers import Conformers
from dgl_egnn_adapters.convert import from_smiles
from dgl_egnn_adapters.prepare import prepare


def run(smiles, cache, hydrogens=True, **settings):
    return prepare(from_smiles(smiles), hydrogens=hydrogens, bonds=True, cache=cache, **settings)


def test_a_hit_equals_a_fresh_result_for_any_spelling(tmp_path, monkeypatch):
    cache = ConformerCache(tmp_path / "new")
    run("CC1(C)[C@H]2CC[C@@]1(C)C(=O)C2.O", cache)
    respelt = "O.CC1(C)[C@H]2CC[C@@]1(C)C(C2)=O"
    fresh = run(respelt, None)
    monkeypatch.delattr("dgl_egnn_adapters.prepare.generate")
    hit = run(respelt, pickle.loads(pickle.dumps(cache)))
    np.testing.assert_array_equal(hit.pos, fresh.pos)
    np.testing.assert_array_equal(hit.source_index, fresh.source_index)
    assert hit.notes and (hit.step, hit.notes) == (fresh.step, fresh.notes)


def test_settings_have_their_own_entries(tmp_path):
    cache = ConformerCache(tmp_path)
    fast = {"conformers": "fast"}
    for settings in ({}, {"seed": 1}, {"n_conformers": 2}, fast, {**fast, "hydrogens": False}):
        cached, fresh = run("CCCO", cache, **settings), run("CCCO", None, **settings)
        np.testing.assert_array_equal(cached.pos, fresh.pos)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-8], lambda b: b[:-1] + bytes([b[-1] ^ 1])]
)
def test_a_damaged_entry_is_made_again(tmp_path, damage):
    cache = ConformerCache(tmp_path)
    first = run("CCO", cache)
    (entry,) = tmp_path.rglob("*.conf")
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    np.testing.assert_array_equal(run("CCO", cache).pos, first.pos)
    assert entry.read_bytes() == whole


def test_writers_of_one_entry_never_hide_it_from_readers(tmp_path):
    cache = ConformerCache(tmp_path)
    entry = Conformers(np.arange(3000.0).reshape(1, -1, 3), "ETKDG, MMFF")

    def write_then_read(_):
        cache.put("key", entry)
        return cache.get("key")

    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(e.pos, entry.pos) for e in pool.map(write_then_read, range(60)))
    assert not list(tmp_path.rglob("*.tmp"))


def test_an_unwritable_folder_only_warns(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="cannot write the conformer cache"):
        assert run("CO", ConformerCache(tmp_path / "file")).pos.shape == (1, 6, 3)
