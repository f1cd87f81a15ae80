"""The six tasks, and how each is scored."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rdkit import Chem, rdBase
from sklearn.metrics import roc_auc_score

METRICS = {
    "esol": "rmse",
    "freesolv": "rmse",
    "lipophilicity": "rmse",
    "bbbp": "auc",
    "tox21": "auc",
    "qm9": "mae",
}


@dataclass
class Part:
    """Molecules as SMILES and in their richest form, with (n, targets) labels."""

    smiles: list[str]
    molecules: list[Any]
    y: np.ndarray


@dataclass
class Task:
    metric: str
    train: Part
    test: Part

    @property
    def classify(self) -> bool:
        return self.metric == "auc"


def load_task(name: str, folder: Path) -> Task:
    """Read ``folder/name.csv`` (smiles, targets, split), or QM9 from its package."""
    if name == "qm9":
        return Task(METRICS[name], _qm9("train", 2000), _qm9("test", None))
    with (folder / f"{name}.csv").open(newline="") as file:
        rows = list(csv.reader(file))[1:]
    with rdBase.BlockLogs():
        # Chemprop stops at a row that RDKit cannot parse, so no method is given those.
        rows = [row for row in rows if Chem.MolFromSmiles(row[0].strip()) is not None]

    def part(split: str) -> Part:
        chosen = [row for row in rows if row[-1] == split]
        smiles = [row[0].strip() for row in chosen]
        y = np.array([[float(cell or "nan") for cell in row[1:-1]] for row in chosen])
        return Part(smiles, smiles, y)

    return Task(METRICS[name], part("train"), part("test"))


def _qm9(split: str, n: int | None) -> Part:
    from dgl_egnn.datasets import load_qm9

    molecules, y = load_qm9("homo", split=split, n=n)
    smiles, _ = load_qm9("homo", split=split, n=n, as_smiles=True)
    return Part(list(smiles), list(molecules), y[:, None])


def score(metric: str, y: np.ndarray, predicted: np.ndarray) -> float:
    """The metric, as a mean over targets, each on its labelled rows."""
    values = []
    for truth, guess in zip(y.T, predicted.reshape(y.shape).T, strict=True):
        known = ~np.isnan(truth)
        truth, guess = truth[known], guess[known]
        if metric == "auc":
            values.append(roc_auc_score(truth, guess))
        elif metric == "rmse":
            values.append(np.sqrt(np.mean((truth - guess) ** 2)))
        else:
            values.append(np.mean(np.abs(truth - guess)))
    return float(np.mean(values))
