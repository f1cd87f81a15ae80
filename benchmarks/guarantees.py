"""Coverage on random splits, and the compression certificate on QM9.

The accuracy benchmark reports coverage on the scaffold splits.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.accuracy import trust
from benchmarks.accuracy.ours import fit_default, our_features
from benchmarks.accuracy.tasks import load_task
from benchmarks.records import RESULTS, Records
from dgl_egnn import EGNNRegressor, MoleculeFeaturizer
from dgl_egnn.datasets import load_qm9


def random_splits(records: Records, folder: Path, names: list[str], epochs: int) -> None:
    for name in names:
        seeds = [s for s in range(3) if not records.find(task=name, seed=s, epochs=epochs)]
        if not seeds:
            continue
        task = load_task(name, folder)
        X, y = np.concatenate(our_features(task)), np.concatenate([task.train.y, task.test.y])
        for seed in seeds:
            train, test = np.split(
                np.random.default_rng(seed).permutation(len(y)), [len(task.train.y)]
            )
            model = fit_default(task, X[train], y[train], epochs=epochs, random_state=seed)
            found = trust.diagnostics(model, X[test], y[test, 0])
            records.add(task=name, seed=seed, epochs=epochs, trust=found)
    print(
        trust.table({n: [r["trust"] for r in records.find(task=n, epochs=epochs)] for n in names})
    )


def compression(molecules: int) -> dict[str, Any]:
    model = EGNNRegressor(
        hidden_dim=8,
        num_layers=2,
        readout="mean",
        model_params={"num_radial": 8},
        featurizer=MoleculeFeaturizer(features="element", hydrogens=True, cutoff=3.0),
        epochs=6,
        batch_size=128,
        validation_fraction=0,
        random_state=0,
    )
    certificate = model.fit(*load_qm9("homo", "train", molecules)).certify(method="compression")
    X, y = load_qm9("homo", "test", 5000)
    test_loss = np.abs(certificate.model.predict(X) - y).clip(max=certificate.cap).mean()
    fields = ("upper", "empirical", "baseline", "cap", "n", "bits")
    return {name: getattr(certificate, name) for name in fields} | {"test_loss": test_loss}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["coverage", "compression"])
    parser.add_argument("data", type=Path, nargs="?", help="for coverage: the folder of tables")
    parser.add_argument("--tasks", nargs="+", default=["esol", "freesolv"])
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--molecules", type=int, default=100_000)
    args = parser.parse_args()
    records = Records(RESULTS / "guarantees.jsonl")
    if args.part == "coverage":
        if args.data is None:
            parser.error("coverage needs the data folder")
        random_splits(records, args.data, args.tasks, args.epochs)
        return
    if not records.find(molecules=args.molecules):
        records.add(molecules=args.molecules, **compression(args.molecules))
    print(records.find(molecules=args.molecules)[0])


if __name__ == "__main__":
    main()
