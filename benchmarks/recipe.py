"""The default recipe beside variations of it, on validation data cut from the training part.

The validation part is one of five scaffold folds, or for QM9 its own validation split.
"""

import argparse
import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.accuracy.ours import fit_default, our_features, predictions
from benchmarks.accuracy.tasks import METRICS, Part, Task, load_task, score
from benchmarks.records import RESULTS, Records
from dgl_egnn.adapters import ScaffoldKFold
from dgl_egnn.datasets import load_qm9

VARIANTS: dict[str, dict[str, Any]] = {
    "none": {"regularizer": None},
    "spectral 1e-5": {"reg_strength": 1e-5},
    "spectral 1e-4": {"reg_strength": 1e-4},
    "spectral 1e-3": {"reg_strength": 1e-3},
    "specavg 1e-3": {"regularizer": "specavg", "reg_strength": 1e-3},
    "fast conformers": {"conformers": "fast"},
}


@functools.cache
def validation_task(name: str, folder: Path) -> Task:
    task = load_task(name, folder)
    if name == "qm9":
        molecules, y = load_qm9("homo", "validation", 1500)
        return replace(task, test=Part([], molecules, y[:, None]))
    # The first folds take the largest scaffolds, so the last is most like the test part.
    *_, fold = ScaffoldKFold(5).split(task.train.smiles)
    smiles = np.array(task.train.smiles, dtype=object)
    return Task(task.metric, *(Part([], list(smiles[rows]), task.train.y[rows]) for rows in fold))


@functools.cache
def features(
    name: str, folder: Path, conformers: str, cache: Path | None
) -> tuple[np.ndarray, np.ndarray]:
    return our_features(validation_task(name, folder), conformers=conformers, cache_dir=cache)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder with esol.csv and the other tables")
    parser.add_argument(
        "--tasks", nargs="+", default=["esol", "lipophilicity", "qm9"], choices=METRICS
    )
    parser.add_argument("--variants", nargs="+", default=list(VARIANTS), choices=VARIANTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--cache", type=Path, help="a folder for conformers")
    args = parser.parse_args()
    records = Records(RESULTS / "recipe.jsonl")
    print("| Set | " + " | ".join(args.variants) + " |\n" + "|---" * (len(args.variants) + 1) + "|")
    for name in args.tasks:
        cells = []
        for variant in args.variants:
            key, params = (
                {"task": name, "variant": variant, "epochs": args.epochs},
                VARIANTS[variant].copy(),
            )
            conformers = params.pop("conformers", "etkdg")
            for seed in args.seeds:
                if records.find(**key, seed=seed) or (name, conformers) == ("qm9", "fast"):
                    continue
                task, (train, test) = (
                    validation_task(name, args.data),
                    features(name, args.data, conformers, args.cache),
                )
                model = fit_default(
                    task, train, task.train.y, epochs=args.epochs, random_state=seed, **params
                )
                value = score(task.metric, task.test.y, predictions(model, test, task.train.y))
                records.add(
                    **key, seed=seed, score=value, log_lipschitz=model.bound().log_lipschitz
                )
            scores = [run["score"] for run in records.find(**key)]
            cells.append(f"{np.mean(scores):.3f}" if scores else "")
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
