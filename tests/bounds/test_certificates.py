import math

import numpy as np
import pytest
from scipy import stats

from dgl_egnn import EGNNClassifier, EGNNRegressor, MoleculeFeaturizer, load
from dgl_egnn.bounds._certificate import best_constant_loss
from dgl_egnn.bounds._concentration import betting_upper, kl_upper
from dgl_egnn.bounds._conformal import threshold
from dgl_egnn.persistence import codec

REPEATS = 1000
NEW = ["CCCCCO", "CCCCCCCN", "Cc1ccccc1C", "OCCO", "CCOCC(=O)O", "NCCCN"]


@pytest.mark.parametrize(
    ("draw", "risk"),
    [
        (lambda rng: rng.beta(2, 12, 200), 1 / 7),
        (lambda rng: np.sort(rng.uniform(size=40)), 0.5),
        (lambda rng: np.where(rng.random(100) < 0.04, 1.0, 0.05), 0.088),  # Rare large errors.
    ],
)
def test_the_betting_limit_fails_no_more_often_than_delta(draw, risk):
    rng = np.random.default_rng(0)
    uppers = np.array([betting_upper(draw(rng), 0.1) for _ in range(REPEATS)])
    assert np.mean(uppers < risk) <= 0.1
    assert uppers.mean() < 1.8 * risk


def test_the_kl_limit_fails_no_more_often_than_delta():
    rng = np.random.default_rng(0)
    uppers = {k: kl_upper(k / 80, math.log(1 / 0.1) / 80) for k in range(81)}
    assert 0 < np.mean([uppers[k] < 0.2 for k in rng.binomial(80, 0.2, REPEATS)]) <= 0.1
    assert uppers[0] == pytest.approx(1 - 0.1 ** (1 / 80)) and uppers[80] == 1
    assert all(uppers[k] >= stats.beta.ppf(0.9, k + 1, 80 - k) - 1e-9 for k in range(80))


def test_conformal_thresholds_cover_as_promised():
    rng = np.random.default_rng(0)
    limits = [threshold(rng.uniform(size=29), 0.9) for _ in range(REPEATS)]
    assert np.mean(limits) == pytest.approx(0.9, abs=0.006)  # A uniform limit is its own coverage.
    assert threshold(np.arange(1.0, 100), 0.07) == 7
    with pytest.raises(ValueError, match="at least 19 held-out molecules, but there are 18"):
        threshold(np.ones(18), 0.95)


def test_the_best_constant_matches_a_search():
    y = np.random.default_rng(0).standard_cauchy(60)
    searched = min(np.minimum(np.abs(y - c), 1.5).mean() for c in [*y, *np.linspace(-5, 5, 999)])
    assert best_constant_loss(y, 1.5) == pytest.approx(searched)


def test_certificate_and_interval_of_a_fit(regressor, featurized, logp):
    held = regressor.held_out_
    errors = np.abs(regressor.predict(featurized[held]) - logp[held])
    certificate = regressor.certify()
    assert certificate.cap == pytest.approx(2 * np.delete(logp, held).std())
    assert certificate.empirical == pytest.approx(errors.clip(max=certificate.cap).mean(), rel=1e-4)
    assert certificate.n == 30 and certificate.model is regressor
    assert certificate.empirical < certificate.upper < certificate.baseline
    assert regressor.certify(delta=0.001).upper > certificate.upper
    assert "95% confidence" in str(certificate)
    lower, upper = regressor.predict_interval(NEW, coverage=0.8)
    np.testing.assert_allclose((upper - lower) / 2, np.sort(errors)[24], rtol=1e-3)


@pytest.mark.parametrize("classify", [False, True])
def test_held_out_labels_change_no_weight(classify, featurized, logp, tiny):
    model = EGNNClassifier(**tiny, class_weight="balanced") if classify else EGNNRegressor(**tiny)
    y = (logp > 1).astype(int) if classify else logp.copy()
    before = model.set_params(n_ensemble=2).fit(featurized, y)._state.model
    y[model.held_out_] = -70  # For the classifier, a class that sorts first.
    after = model.fit(featurized, y)._state.model
    np.testing.assert_array_equal(*(m.predict(model._observer.train) for m in (before, after)))
    for a, b in zip(before.members, after.members, strict=True):
        assert all(p.equal(q) for p, q in zip(a.parameters(), b.parameters(), strict=True))


def test_trained_molecules_are_refused_in_any_spelling(smiles, logp, tiny, tmp_path):
    model = EGNNRegressor(**tiny, validation_fraction=0).fit(smiles[:12], logp[:12])
    assert model.certify(NEW, np.ones(6)).n == 6
    with pytest.raises(ValueError, match="held no molecule out"):
        model.certify()
    with pytest.warns(UserWarning, match="row 6: repeats"):
        assert model.certify([*NEW, "OCCCCC"], np.ones(7)).n == 6
    model.save(tmp_path / "m")
    later = load(tmp_path / "m").set_params(warm_start=True, validation_fraction=0.5)
    later.fit(smiles[6:24], logp[6:24])
    assert len(later.held_out_) == 6 and later.held_out_.min() >= 6
    with pytest.raises(ValueError, match=r"row 1 .*trained on"):
        later.certify(["OCCO", "[H]OC(C)"], [1, 1])


def test_duplicates_stay_on_one_side(smiles, logp, tiny):
    model = EGNNRegressor(**tiny, validation_fraction=0.25).fit(smiles[:20] * 2, [*logp[:20]] * 2)
    np.testing.assert_array_equal(model.held_out_[:5] + 20, model.held_out_[5:])
    assert (model.certify().n, model.bound().m) == (5, 15)


def test_classifier_certificate_and_sets(featurized, logp, tiny):
    y = np.where(logp > 1, "oily", "wet")
    model = EGNNClassifier(**tiny, validation_fraction=0.3).fit(featurized, y)
    X, truth = featurized[model.held_out_], y[model.held_out_]
    certificate = model.certify()
    assert certificate.empirical == pytest.approx(np.mean(model.predict(X) != truth))
    assert certificate.upper == kl_upper(certificate.empirical, math.log(20) / 36)
    sets = model.predict_set(X, coverage=0.8)
    assert sum(label in own for label, own in zip(truth, sets, strict=True)) in (29, 30)


def test_several_targets_share_delta(featurized, logp, tiny):
    y = np.column_stack([logp, np.where(np.arange(120) % 2, np.nan, 10 * logp)])
    model = EGNNRegressor(**tiny, validation_fraction=0.3).fit(featurized, y)
    certificate, held = model.certify(cap=[1, 10]), model.held_out_
    assert certificate.n.tolist() == [36, np.sum(held % 2 == 0)]
    losses = np.abs(model._state.evidence.held_out_predicted[:, 0] - logp[held]).clip(max=1)
    assert certificate.upper[0] == betting_upper(losses, 0.025)


def test_compression_certifies_what_its_string_decodes_to(smiles, featurized, logp, tiny, tmp_path):
    for featurizer, X in [(MoleculeFeaturizer(features="element"), smiles), (None, featurized)]:
        model = EGNNRegressor(**tiny, featurizer=featurizer, validation_fraction=0).fit(X, logp)
        certificate = model.certify(method="compression")
        decoded, settings, caps = codec.decode(certificate.code + b"anything after the end")
        predicted = decoded.predict(model._observer.train)[0, :, 0]
        certificate.model.save(tmp_path / "m")
        np.testing.assert_array_equal(load(tmp_path / "m").predict(X), predicted)
        assert (settings, caps[0]) == (model._state.settings, certificate.cap)
        q = np.abs(predicted - logp).clip(max=caps[0]).mean() / caps[0]
        budget = (8 * len(certificate.code) * math.log(2) + math.log(20)) / 120
        assert certificate.empirical == pytest.approx(caps[0] * q)
        assert certificate.upper == pytest.approx(caps[0] * kl_upper(q, budget))
        with pytest.raises(ValueError, match="pass them as X and y"):
            load(tmp_path / "m").certify(method="compression")
    assert model.certify(X, logp, method="compression").code == certificate.code


def test_the_codec_keeps_weights_to_half_a_step(regressor):
    decoded, _, _ = codec.decode(codec.encode(regressor._state, None, 0.01))
    pairs = zip(
        decoded.members[0].parameters(), regressor._state.model.members[0].parameters(), strict=True
    )
    assert max((p - q).abs().max() for p, q in pairs) <= 0.00501
    data = regressor._observer.train
    np.testing.assert_allclose(
        decoded.predict(data), regressor._state.model.predict(data), atol=0.1
    )
