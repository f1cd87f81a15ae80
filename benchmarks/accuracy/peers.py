"""The peers. Each goes from SMILES to test predictions, on one thread."""

import csv
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import Descriptors, rdFingerprintGenerator
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from benchmarks.accuracy.tasks import Task


def chemprop(task: Task, seed: int, command: str) -> np.ndarray:
    """Chemprop's defaults, with a tenth of the training part for validation."""
    targets = [f"y{i}" for i in range(task.train.y.shape[1])]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with (folder / "train.csv").open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["smiles", *targets])
            for smiles, labels in zip(task.train.smiles, task.train.y, strict=True):
                writer.writerow([smiles, *("" if np.isnan(v) else v for v in labels)])
        (folder / "test.csv").write_text("\n".join(["smiles", *task.test.smiles]) + "\n")
        kind = "classification" if task.classify else "regression"
        for arguments in (
            f"train -i train.csv -t {kind} -o run --split-sizes 0.9 0.1 0"
            f" --data-seed {seed} --pytorch-seed {seed}",
            "predict -i test.csv --model-paths run/model_0/best.pt -o out.csv",
        ):
            done = subprocess.run(
                [command, *arguments.split()], cwd=folder, capture_output=True, text=True
            )
            if done.returncode:
                raise RuntimeError(f"chemprop {arguments} failed:\n{done.stderr[-2000:]}")
        with (folder / "out.csv").open(newline="") as file:
            return np.array([[float(row[t]) for t in targets] for row in csv.DictReader(file)])


def forest_features(task: Task) -> tuple[np.ndarray, np.ndarray]:
    """RDKit's descriptors and 1,024 Morgan counts."""
    return _table(task.train.smiles), _table(task.test.smiles)


def forest(task: Task, seed: int, features: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """200 trees a target."""
    train, test = features
    columns = []
    for y in task.train.y.T:
        known = ~np.isnan(y)
        if task.classify:
            model = RandomForestClassifier(200, random_state=seed).fit(train[known], y[known])
            columns.append(model.predict_proba(test)[:, 1])
        else:
            model = RandomForestRegressor(200, random_state=seed).fit(train[known], y[known])
            columns.append(model.predict(test))
    return np.stack(columns, axis=1)


def _table(smiles: list[str]) -> np.ndarray:
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=1024)
    rows = []
    with rdBase.BlockLogs():
        for mol in map(Chem.MolFromSmiles, smiles):
            descriptors = list(Descriptors.CalcMolDescriptors(mol, missingVal=0.0).values())
            rows.append(np.concatenate([descriptors, morgan.GetCountFingerprintAsNumPy(mol)]))
    return np.clip(np.nan_to_num(np.array(rows)), -1e30, 1e30)
