"""Run every method on every task and seed that the results file lacks, then print the table."""

import argparse
import itertools
import os
from pathlib import Path
from typing import Any

for _name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[_name] = "1"  # Before NumPy and torch load: every method gets one core.

import numpy as np  # noqa: E402

from benchmarks.accuracy import peers, trust  # noqa: E402
from benchmarks.accuracy.ours import fit_default, our_features, predictions  # noqa: E402
from benchmarks.accuracy.tasks import METRICS, Task, load_task, score  # noqa: E402
from benchmarks.records import RESULTS, Records, processor, timed  # noqa: E402

METHODS = ["dgl-egnn", "chemprop", "forest"]


def ours(task: Task, seed: int, features: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, Any]:
    model = fit_default(task, features[0], task.train.y, random_state=seed)
    return predictions(model, features[1], task.train.y), model


def table(records: Records) -> str:
    """Mean ± standard deviation over seeds, and mean processor time, as Markdown.

    On one thread that is the wall time of an idle machine; the records hold both.
    """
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
            seconds = float(np.mean([run["cpu"] for run in runs]))
            totals[method] += seconds
            spread = f" ± {np.std(scores, ddof=1):.3f}" if len(runs) > 1 else ""
            cells.append(f"{np.mean(scores):.3f}{spread} ({seconds:.0f} s)")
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
    featurize = {"dgl-egnn": our_features, "forest": peers.forest_features}
    fit_and_predict = {
        "dgl-egnn": ours,
        "forest": lambda *arguments: (peers.forest(*arguments), None),
        "chemprop": lambda task, seed, _: (peers.chemprop(task, seed, args.chemprop), None),
    }
    for name, method in itertools.product(args.tasks, args.methods):
        seeds = [s for s in args.seeds if not records.find(method=method, task=name, seed=s)]
        if not seeds:
            continue
        task = load_task(name, args.data)
        # Features do not depend on the seed, so they are made once and charged to every run.
        features, shared = timed(featurize.get(method, lambda _: None), task)
        for seed in seeds:
            (predicted, model), own = timed(fit_and_predict[method], task, seed, features)
            wall, cpu = (shared + own).round(1).tolist()
            extra = {}
            if model is not None and task.test.y.shape[1] == 1:
                extra["trust"] = trust.diagnostics(model, features[1], task.test.y[:, 0])
            records.add(
                method=method,
                task=name,
                seed=seed,
                wall=wall,
                cpu=cpu,
                score=score(task.metric, task.test.y, predicted),
                processor=processor(),
                **extra,
            )
    print(table(records))
    runs = {name: [r["trust"] for r in records.find(task=name) if "trust" in r] for name in METRICS}
    if any(runs.values()):
        print("\n" + trust.table({name: own for name, own in runs.items() if own}))


if __name__ == "__main__":
    main()
