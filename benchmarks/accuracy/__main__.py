"""Run every method on every task and seed that the results file lacks, then print the table."""

import argparse
import itertools
import os
import time
from pathlib import Path

for _name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[_name] = "1"  # Before NumPy and torch load: every method gets one core.

import numpy as np  # noqa: E402

from benchmarks.accuracy import peers  # noqa: E402
from benchmarks.accuracy.tasks import METRICS, Task, load_task, score  # noqa: E402
from benchmarks.records import RESULTS, Records, cpu_seconds, processor  # noqa: E402

METHODS = ["dgl-egnn", "chemprop", "forest"]


def ours(task: Task, seed: int) -> np.ndarray:
    """The default estimator, with nothing cached."""
    from dgl_egnn import EGNNClassifier, EGNNRegressor

    y = task.train.y[:, 0] if task.train.y.shape[1] == 1 else task.train.y
    kind = EGNNClassifier if task.classify else EGNNRegressor
    model = kind(random_state=seed, n_jobs=1, on_invalid="nan", verbose=0)
    model.fit(task.train.molecules, y)
    if isinstance(model, EGNNClassifier):
        predicted = model.predict_proba(task.test.molecules)
        predicted = predicted[:, 1] if y.ndim == 1 else predicted
    else:
        predicted = model.predict(task.test.molecules)
    # A refused test molecule still counts, with the training mean as its prediction.
    return np.where(np.isnan(predicted), np.nanmean(y, axis=0), predicted)


def table(records: Records) -> str:
    """Mean ± standard deviation over seeds, and mean wall time, as Markdown."""
    lines = ["| Set | Metric | " + " | ".join(METHODS) + " |", "|---" * 5 + "|"]
    totals = dict.fromkeys(METHODS, 0.0)
    for name, metric in METRICS.items():
        cells = []
        for method in METHODS:
            runs = records.find(method=method, task=name)
            if not runs:
                cells.append("not run")
                continue
            scores = [run["score"] for run in runs]
            wall = float(np.mean([run["wall"] for run in runs]))
            totals[method] += wall
            spread = f" ± {np.std(scores, ddof=1):.3f}" if len(runs) > 1 else ""
            cells.append(f"{np.mean(scores):.3f}{spread} ({wall:.0f} s)")
        lines.append(f"| {name} | {metric.upper()} | " + " | ".join(cells) + " |")
    lines.append("| all | time | " + " | ".join(f"{t:.0f} s" for t in totals.values()) + " |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder with esol.csv and the other tables")
    parser.add_argument("--chemprop", default="chemprop", help="the command, in its own venv")
    parser.add_argument("--methods", nargs="*", default=METHODS, choices=METHODS)
    parser.add_argument("--tasks", nargs="+", default=list(METRICS), choices=list(METRICS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--results", type=Path, default=RESULTS / "accuracy.jsonl")
    args = parser.parse_args()
    records = Records(args.results)
    for seed, name, method in itertools.product(args.seeds, args.tasks, args.methods):
        if records.find(method=method, task=name, seed=seed):
            continue
        task = load_task(name, args.data)
        wall, cpu = time.perf_counter(), cpu_seconds()
        if method == "chemprop":
            predicted = peers.chemprop(task, seed, args.chemprop)
        else:
            predicted = (peers.forest if method == "forest" else ours)(task, seed)
        records.add(
            method=method,
            task=name,
            seed=seed,
            wall=round(time.perf_counter() - wall, 1),
            cpu=round(cpu_seconds() - cpu, 1),
            score=score(task.metric, task.test.y, predicted),
            processor=processor(),
        )
    print(table(records))


if __name__ == "__main__":
    main()
