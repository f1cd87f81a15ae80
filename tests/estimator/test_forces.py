import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from dgl_egnn import EGNNRegressor, MoleculeFeaturizer, Structure

ase = pytest.importorskip("ase")


def copper(seed, periodic):
    from ase.build import bulk
    from ase.calculators.emt import EMT

    atoms = bulk("Cu", cubic=True)
    atoms.pbc = periodic
    atoms.rattle(0.1, seed=seed)
    atoms.calc = EMT()
    return atoms


@pytest.fixture(scope="module", params=[False, True], ids=["cluster", "crystal"])
def trained(request):
    frames = [copper(seed, request.param) for seed in range(48)]
    energies = [atoms.get_potential_energy() - 50_000 for atoms in frames]
    model = EGNNRegressor(hidden_dim=16, num_layers=2, epochs=30, batch_size=8, random_state=0)
    model.set_params(featurizer=MoleculeFeaturizer(cutoff=4.5))
    model.fit(frames, energies, forces=[atoms.get_forces() for atoms in frames])
    return model, copper(99, request.param)


def test_forces_are_learnt_and_match_finite_differences(trained):
    from ase.calculators.fd import calculate_numerical_forces

    from dgl_egnn.ase import EGNNCalculator

    model, atoms = trained
    truth, energy = atoms.get_forces(), atoms.get_potential_energy() - 50_000
    atoms = atoms.copy()
    atoms.calc = EGNNCalculator(model)
    assert np.abs(atoms.get_forces() - truth).mean() < 0.3 * np.abs(truth).mean()
    assert atoms.get_potential_energy() == pytest.approx(energy, abs=0.2)
    np.testing.assert_allclose(
        atoms.get_forces(), calculate_numerical_forces(atoms, 0.005), atol=5e-3
    )
    assert len(model.held_out_) == 4


def test_cells_are_honoured(trained):
    model, atoms = trained
    shifted = atoms.copy()
    shifted.positions[0] += 3 * atoms.cell[1]
    energy, moved = model.predict([atoms, shifted])
    assert (abs(moved - energy) < 1e-3) == atoms.pbc.all()
    if atoms.pbc.all():
        small, large = model.predict_forces([atoms, atoms.repeat((2, 1, 1))])
        np.testing.assert_allclose(large, np.tile(small, (2, 1)), atol=1e-3)


def test_what_cannot_give_forces_is_refused(regressor, tiny):
    with pytest.raises(ValueError, match="forces need hydrogens=True"):
        regressor.predict_forces(["CCO"])
    with pytest.raises(ValueError, match="row 0 .*forces need 3D coordinates"):
        EGNNRegressor(**tiny).fit(["O"], [0], forces=[np.zeros((3, 3))])
    with pytest.raises(ValueError, match=r"row 0 .*finite forces of shape \(4, 3\)"):
        EGNNRegressor(**tiny).fit([copper(0, False)], [0], forces=True)
    with pytest.raises(ValueError, match="row 0 .*periodic"):
        EGNNRegressor("mpnn", **tiny).fit([copper(0, True)], [0])


def test_the_dipole_head_learns_and_turns_with_the_molecule(tiny):
    rng = np.random.default_rng(0)
    water = np.array([[0, 0, 0], [0.96, 0, 0], [-0.24, 0.93, 0]])
    shapes = [r.apply(water + rng.normal(0, 0.05, (3, 3))) for r in Rotation.random(40, rng)]
    X, y = [Structure([8, 1, 1], pos) for pos in shapes], [-0.8, 0.4, 0.4] @ np.array(shapes)
    featurizer = MoleculeFeaturizer(features="element")
    model = EGNNRegressor(**tiny | {"epochs": 40}, readout="dipole", featurizer=featurizer).fit(
        X, y
    )
    assert model.score(X, y) > 0.98
    mirror = -Rotation.random(1, rng).as_matrix()[0]
    moved = model.predict([Structure([8, 1, 1], shapes[0] @ mirror + 7)])
    np.testing.assert_allclose(moved, model.predict(X[:1]) @ mirror, atol=1e-5)
