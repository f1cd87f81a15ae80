"""One training run of the paper's model, done once and then remembered."""

import functools
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.records import Records
from dgl_egnn import EGNNRegressor, MoleculeFeaturizer
from dgl_egnn.datasets import QM9_TARGETS, load_qm9

TRAIN = 2000
_CURVE_POINTS = 50


@dataclass(frozen=True)
class Run:
    """
    Attributes:
        authors_code: follow their code, with its sum readout and input embedding, not their text.
        curve: record the bound and the gap over epochs. The estimator measures the gap on a part
            that it holds out, so it gets twice the molecules and trains on a random half.
    """

    target: str
    width: int
    depth: int
    epochs: int
    seed: int
    regularizer: str | None = None
    strength: float = 0.0
    epsilon: float | None = 1.0
    authors_code: bool = False
    curve: bool = False


@functools.cache
def _data(split: str, n: int | None) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    molecules, y = load_qm9(list(QM9_TARGETS), split, n)
    featurizer = MoleculeFeaturizer(features="element", hydrogens=True, graph="complete")
    return featurizer.fit_transform(molecules), dict(zip(QM9_TARGETS, y.T, strict=True))


@dataclass
class Runner:
    """
    Attributes:
        evaluated: how many validation and test molecules to score; None for all.
    """

    records: Records
    checkpoints: Path
    evaluated: int | None

    def __call__(self, run: Run) -> dict[str, Any]:
        key = asdict(run) | {"evaluated": self.evaluated}
        if not self.records.find(**key):
            folder = self.checkpoints / "-".join(map(str, asdict(run).values()))
            self.records.add(**key, **self._train(run, folder))
            shutil.rmtree(folder)
        return self.records.find(**key)[0]

    def _train(self, run: Run, folder: Path) -> dict[str, Any]:
        authors = {"embed": True, "charge_powers": 2} if run.authors_code else {}
        model = EGNNRegressor.paper(
            hidden_dim=run.width,
            num_layers=run.depth,
            readout="sum" if run.authors_code else "mean",
            model_params={"epsilon": run.epsilon, **authors},
            # Total energies are thousands of eV, so their per-element part is taken out first.
            train_params={"references": run.target in ("u0", "u298", "h298", "g298")},
            regularizer=run.regularizer,
            reg_strength=run.strength,
            epochs=run.epochs,
            learning_rate=5e-4 if run.target == "mu" else 1e-3,
            validation_fraction=0.5 if run.curve else 0.0,
            track_bound=run.curve,
            checkpoint_dir=folder,
            random_state=run.seed,
        )
        X, y = _data("train", 2 * TRAIN if run.curve else TRAIN)
        try:
            model.fit(X, y[run.target])
        except FloatingPointError:
            return {"diverged": True} | dict.fromkeys(["validation", "test", "gap"], float("nan"))
        if model.interrupted_:
            raise KeyboardInterrupt
        trained = np.setdiff1d(np.arange(len(X)), model.held_out_)
        parts = {"train": (X[trained], {run.target: y[run.target][trained]})}
        parts |= {name: _data(name, self.evaluated) for name in ("validation", "test")}
        errors = {name: model.predict(X) - y[run.target] for name, (X, y) in parts.items()}
        # The authors' code reports this as the MSE.
        result = {k: 100 * float(np.minimum(1, e**2 / 2).mean()) for k, e in errors.items()}
        bound, history = model.bound(), model.history_
        points = history[:: max(1, len(history) // _CURVE_POINTS)] if run.curve else []
        return result | {
            "gap": result["test"] - result["train"],
            "mae": float(np.abs(errors["test"]).mean()),
            "bound": bound.gap,
            "seconds_an_epoch": float(np.median([row["seconds"] for row in history])),
            "points": [[r["epoch"], round(r["bound"], 2), round(r["gap"], 7)] for r in points],
        }
