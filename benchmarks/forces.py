"""Energies and forces of ethanol: test error, finite differences, and a constant-energy run."""

import argparse
import functools
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ase import Atoms, units
from ase.calculators.fd import calculate_numerical_forces
from ase.md.verlet import VelocityVerlet

from benchmarks.records import RESULTS, Records, processor, timed
from dgl_egnn import EGNNRegressor
from dgl_egnn.adapters import read_molecules
from dgl_egnn.ase import EGNNCalculator


def dynamics(atoms: Atoms, step: float, steps: int) -> dict[str, float]:
    """The total energy's spread and drift in meV, with velocities drawn at 500 K."""
    moving = atoms.copy()
    moving.calc = atoms.calc
    spread = np.sqrt(500 * units.kB / moving.get_masses())[:, None]
    moving.set_velocities(spread * np.random.default_rng(0).normal(size=(len(moving), 3)))
    totals = [
        1000 * moving.get_total_energy()
        for _ in VelocityVerlet(moving, step * units.fs).irun(steps)
    ]
    drift = np.polyfit(np.linspace(0, 1, len(totals)), totals, 1)[0]
    return {"step_fs": step, "spread_mev": float(np.std(totals)), "drift_mev": float(drift)}


def errors(model: EGNNRegressor, frames: list[Any], energies: np.ndarray) -> tuple[float, float]:
    """Mean absolute errors of the energy and of a force component, in meV and meV/Å."""
    forces = np.array(model.predict_forces(frames)) - [f.arrays["forces"] for f in frames]
    return 1000 * np.abs(model.predict(frames) - energies).mean(), 1000 * np.abs(forces).mean()


def measure(
    folder: Path, name: str, epochs: int | None, checkpoints: Path | None
) -> dict[str, Any]:
    train, test = (read_molecules(folder / f"ethanol_{part}.xyz") for part in ("train", "test"))
    model = EGNNRegressor(name, epochs=epochs, random_state=0, checkpoint_dir=checkpoints)
    y = train.numbers("energy")
    _, seconds = timed(functools.partial(model.fit, forces=True), train.molecules, y)
    held_out = errors(model, [train.molecules[row] for row in model.held_out_], y[model.held_out_])
    energy, force = errors(model, test.molecules, test.numbers("energy"))
    first: Any = test.molecules[0]
    atoms = Atoms(first.z, first.pos, calculator=EGNNCalculator(model))
    mismatch = np.abs(atoms.get_forces() - calculate_numerical_forces(atoms, 0.002)).max()
    return {
        "wall": round(seconds[0]),
        "cpu": round(seconds[1]),
        "threads": torch.get_num_threads(),
        "held_out_force_mae": held_out[1],
        "energy_mae": energy,
        "force_mae": force,
        "finite_difference_mismatch": 1000 * mismatch,
        # Velocity Verlet's own error falls as the step squared.
        "dynamics": [dynamics(atoms, step, 1000) for step in (0.5, 0.25)],
        "processor": processor(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="folder with ethanol_train.xyz and ethanol_test.xyz"
    )
    parser.add_argument("--model", default="painn")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--checkpoints", type=Path, help="a folder that lets a killed fit resume")
    args = parser.parse_args()
    records, key = Records(RESULTS / "forces.jsonl"), {"model": args.model, "epochs": args.epochs}
    if not records.find(**key):
        records.add(**key, **measure(args.data, args.model, args.epochs, args.checkpoints))
    for name, value in records.find(**key)[0].items():
        print(f"{name}: {value}")


if __name__ == "__main__":
    main()
