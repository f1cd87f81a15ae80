import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from rdkit import Chem
from rdkit.Chem import AllChem

from dgl_egnn import EGNNRegressor, MoleculeFeaturizer, Structure
from dgl_egnn.adapters import DataWarning, to_graph
from dgl_egnn.kernels import _library, backend

AWKWARD = list(csv.DictReader((Path(__file__).parents[1] / "data/awkward_molecules.csv").open()))


def embedded(text):
    mol = Chem.AddHs(Chem.MolFromSmiles(text))
    AllChem.EmbedMolecule(mol, randomSeed=1)
    AllChem.MMFFOptimizeMolecule(mol)
    return mol


def test_it_learns(regressor, featurized, logp):
    held = regressor.held_out_
    assert regressor.score(featurized[held], logp[held]) > 0.9
    losses = [row["train_loss"] for row in regressor.history_]
    assert len(losses) == 25 and losses[-1] < 0.3 * losses[0]


def test_the_default_runs_on_the_kernel_and_repeats(smiles, logp, monkeypatch):
    calls, run = set(), _library.run
    monkeypatch.setattr(_library, "run", lambda *a, **k: (calls.add(a[:2]), run(*a, **k)))
    state = torch.get_rng_state()
    a, b, c = (
        EGNNRegressor(epochs=2, random_state=seed).fit(smiles[:20], logp[:20]).predict(smiles[:5])
        for seed in (0, 0, 1)
    )
    assert calls == {(backend(), False), (backend(), True)} or backend() == "reference"
    assert a.shape == (5,) and (a == b).all() and (a != c).all()
    assert torch.equal(state, torch.get_rng_state())


def test_spelling_batch_and_workers_do_not_matter(regressor, smiles):
    spellings = ["OCCCCCN", "C(CCO)CCN", " [H]OCCCCCN ", Chem.MolFromSmiles("NCCCCCO")]
    alone = regressor.predict(spellings[:1])[0]
    np.testing.assert_allclose(regressor.predict([*smiles[:9], *spellings])[9:], alone, atol=1e-5)
    parallel = MoleculeFeaturizer(n_jobs=2).fit_transform(smiles[:70])
    np.testing.assert_array_equal(regressor.predict(parallel), regressor.predict(smiles[:70]))


def test_every_kind_of_molecule_and_every_symmetry(regressor):
    ase = pytest.importorskip("ase")
    mol = embedded("OC(=O)c1ccncc1")
    z, pos = [a.GetAtomicNum() for a in mol.GetAtoms()], mol.GetConformer().GetPositions()
    order = np.random.default_rng(0).permutation(len(z))
    mirror = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    mirror *= -np.linalg.det(mirror)
    moved = Structure(np.array(z)[order], pos[order] @ mirror + 1000)
    with pytest.warns(DataWarning, match="rows 3, 4: bonds were perceived"):
        values = regressor.predict(
            [mol, Chem.RemoveHs(mol), to_graph(mol), ase.Atoms(z, pos), moved]
        )
    np.testing.assert_allclose(values, values[0], atol=1e-4)
    stretched = Structure(z, 1.1 * pos, mol=mol)
    assert abs(regressor.predict([stretched])[0] - values[0]) > 1e-4


@pytest.mark.filterwarnings("ignore::dgl_egnn.adapters.DataWarning")
def test_awkward_molecules(tiny):
    X = [row["smiles"] for row in AWKWARD]
    model = EGNNRegressor(**tiny, on_invalid="nan").fit(X, np.arange(len(X)))
    for row, value in zip(AWKWARD, model.predict(X), strict=True):
        assert row["expected"] == "either" or np.isfinite(value) == (row["expected"] == "predict")
    for row in (row for row in AWKWARD if row["expected"] == "reject"):
        with pytest.raises(ValueError, match=r"row 1 \("):
            model.set_params(on_invalid="raise").predict(["CC", row["smiles"]])


def test_invalid_rows_keep_their_places(smiles, logp, tiny):
    X, y = ["C1CC", *smiles[:20], None], [99, *logp[:20], 99]
    with pytest.raises(ValueError, match=r"row 0 \('C1CC'\): .*unclosed ring.*row 21"):
        EGNNRegressor(**tiny).fit(X, y)
    tiny = tiny | {"validation_fraction": 0, "on_invalid": "nan"}
    with pytest.warns(DataWarning, match="2 of 22 rows are unusable"):
        model = EGNNRegressor(**tiny).fit(X, y)
        predicted = model.predict(X)
    expected = EGNNRegressor(**tiny).fit(X[1:-1], y[1:-1]).predict(X[1:-1])
    np.testing.assert_array_equal(predicted, [np.nan, *expected, np.nan])
    with pytest.warns(DataWarning):
        assert np.isnan(model.predict(["?"])).all() and np.isnan(model.transform(["?"])).all()
    assert model.predict([]).shape == (0,)


def test_missing_coordinates_are_noted(tiny):
    model = EGNNRegressor(**tiny).fit([embedded("CCO"), embedded("CCCO")], [1, 2])
    with pytest.warns(DataWarning, match="row 0: the model was trained on given coordinates"):
        model.predict(["CO"])


def test_an_unseen_element_is_named(regressor):
    with pytest.warns(DataWarning, match="row 1: the element Br was never seen"):
        assert regressor.applicability(["CCO", "CCBr"])[1] == 0


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (["C", "CC"], [1], "X has 2 rows, but y has 1"),
        (["C", "CC"], [1, np.inf], "row 1 of y: the target inf"),
        (["C", "CC"], [1, ">10"], "row 1 of y: '>10' is not a number"),
        (["C", Structure([8], [[0, np.nan, 0]])], [1, 2], "row 1 .*non-finite coordinates"),
        ([["C", 1], ["CC", np.nan]], [1, 2], "row 1 .*column 1 of X is nan"),
        ([["C", "a"], ["CC", "b"]], [1, 2], "one column of molecules"),
        ([], [], "X is empty"),
    ],
)
def test_bad_data_is_named(X, y, message):
    with pytest.raises(ValueError, match=message):
        EGNNRegressor().fit(X, y)


@pytest.mark.parametrize(
    "params",
    [
        {"model": "transformer"},
        {"hidden_dim": 0},
        {"epochs": 2.5},
        {"readout": "max"},
        {"regularizer": "l2"},
        {"reg_strength": -1},
        {"learning_rate": float("nan")},
        {"validation_fraction": 1},
        {"on_invalid": "drop"},
        {"model_params": {"epsilom": 1}},
        {"train_params": {"momentum": 1}},
        {"random_state": "x"},
        {"device": "abacus"},
        {"featurizer": "fast"},
        {"warm_start": 3},
    ],
    ids=str,
)
def test_a_wrong_parameter_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        EGNNRegressor(**params).fit(["C", "CC"], [1, 2])


def test_divergence_stops_with_advice(smiles, logp):
    model = EGNNRegressor.paper(learning_rate=1e8, epochs=5, random_state=0)
    with pytest.raises(FloatingPointError, match="non-finite in epoch .* Lower learning_rate"):
        model.fit(smiles[:10], logp[:10])


def test_several_targets_with_missing_labels(featurized, logp, tiny):
    y = pd.DataFrame({"a": logp, "b": 500 - 100 * logp})
    y.loc[::2, "b"] = y.loc[0, "a"] = np.nan
    with pytest.warns(DataWarning, match="row 0: no label"):
        model = EGNNRegressor(**tiny | {"epochs": 25}).fit(featurized, y)
    assert model.target_names_ == ["a", "b"]
    assert np.corrcoef(model.predict(featurized)[::2, 1], logp[::2])[0, 1] < -0.9
    assert model.score(featurized, y[["b", "a"]]) == model.score(featurized, y) > 0.8


def test_sample_weights_decide_between_conflicting_labels(featurized, tiny):
    X, y = np.concatenate([featurized[:16]] * 2), np.repeat([0.0, 1.0], 16)
    model = EGNNRegressor(**tiny | {"epochs": 60})
    assert model.fit(X, y, np.repeat([1, 20], 16)).predict(X).mean() > 0.85
    assert model.fit(X, y, np.repeat([20, 1], 16)).predict(X).mean() < 0.15
    with pytest.raises(ValueError, match="row 31: sample_weight is -1"):
        model.fit(X, y, [1] * 31 + [-1])


def test_extra_columns(featurized, logp, tiny):
    kelvin, ph = np.random.default_rng(0).uniform([280, 2], [380, 9], (120, 2)).T
    X = pd.DataFrame({"T": kelvin, "molecule": featurized[:, 0], "pH": ph})
    model = EGNNRegressor(**tiny | {"epochs": 40, "model_params": {"table_size": 32}})
    model.fit(X, logp + (kelvin - 330) / 10)
    effect = model.predict(X.assign(T=350)) - model.predict(X.assign(T=310))
    assert effect.mean() == pytest.approx(4, abs=1)
    np.testing.assert_array_equal(model.predict(X[["pH", "T", "molecule"]]), model.predict(X))
    with pytest.raises(ValueError, match=r"fitted with the columns \['T', 'pH'\]"):
        model.predict(["CCO"])


def test_large_extensive_targets_keep_their_precision(smiles, tiny):
    featurizer = MoleculeFeaturizer(features="element", hydrogens=True, conformers="fast")
    X = featurizer.fit_transform(smiles)
    y = np.array([-(1000 * m.z + 0.123 * m.z**2).sum() for m in X[:, 0]])
    assert np.abs(EGNNRegressor(**tiny).fit(X, y).predict(X) - y).max() < 1e-4


def test_ensembles_and_conformers_are_means(smiles, logp, tiny):
    featurizer = MoleculeFeaturizer(n_conformers=3)
    model = EGNNRegressor(**tiny, n_ensemble=2, featurizer=featurizer).fit(smiles[:20], logp[:20])
    X = featurizer.fit_transform(["OCCCCCCO"])
    mean, spread = model.predict(X, return_std=True)
    inner = model._state.model
    data = inner.pack(X[:, 0], np.zeros((1, 0)))
    batches = [data.batch(np.array([0]), conformer) for conformer in range(3)]
    raw = np.array([[m.head.mix(m(b)).item() for b in batches] for m in inner.members])
    values = inner.scaling.to_targets(raw.mean(1, keepdims=True), data.counts)
    assert np.ptp(raw, axis=1).min() > 0
    first = inner.scaling.to_targets(raw[:, :1], data.counts).mean()
    assert model.predict(["OCCCCCCO"], n_conformers=1)[0] == pytest.approx(first, abs=1e-6)
    assert (mean[0], spread[0]) == pytest.approx((values.mean(), values.std(ddof=1)), abs=1e-5)


def test_applicability_flags_strangers(regressor, featurized):
    assert np.mean(regressor.applicability(featurized[regressor.held_out_]) < 0.05) < 0.35
    strangers = ["c1ccc2cc3ccccc3cc2c1", "OCC(O)C(O)C(O)C(O)C(O)CO", "C" * 25]
    assert (regressor.applicability(strangers) < 0.05).all()


@pytest.mark.parametrize("name", ["schnet", "dimenet", "painn", "gvp", "tfn", "mace", "mpnn"])
def test_every_model_fits_saves_and_certifies(name, smiles, logp, tiny, tmp_path):
    from dgl_egnn import load

    model = EGNNRegressor(name, **tiny, reg_strength=0.01).fit(smiles[:30], logp[:30])
    model.save(tmp_path / "m")
    np.testing.assert_array_equal(
        load(tmp_path / "m").predict(smiles[:5]), model.predict(smiles[:5])
    )
    assert model.certify().n == 3 and model.history_[-1]["penalty"] > 0
    if name in ("schnet", "mpnn"):
        assert model.bound().vacuous
    else:
        with pytest.raises(NotImplementedError, match="no rule for"):
            model.bound()
