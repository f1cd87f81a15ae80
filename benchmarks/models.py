"""All eight models at their default sizes, on 2,000 QM9 molecules and on ESOL."""

import argparse
import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.accuracy.ours import fit_default, our_features, predictions
from benchmarks.accuracy.tasks import Part, Task, load_task, score
from benchmarks.records import RESULTS, Records, processor, timed
from dgl_egnn.nn._registry import BACKBONES


@functools.cache
def prepared(name: str, folder: Path, graph: str) -> tuple[Task, Any]:
    """Without descriptors, whose branch would hide the differences between backbones."""
    task = load_task(name, folder)
    task = replace(task, test=Part([], task.test.molecules[:2000], task.test.y[:2000]))
    return task, our_features(task, descriptors=False, graph=graph)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder with esol.csv")
    parser.add_argument("--models", nargs="+", default=list(BACKBONES), choices=BACKBONES)
    parser.add_argument("--epochs", type=int, default=20)
    args = parser.parse_args()
    records = Records(RESULTS / "models.jsonl")
    print("| Model | QM9 HOMO MAE, eV | Fit, s | ESOL RMSE | Fit, s |\n" + "|---" * 5 + "|")
    for model in args.models:
        cells = []
        for name in ("qm9", "esol"):
            key = {"model": model, "task": name, "epochs": args.epochs}
            if not records.find(**key):
                task, (train, test) = prepared(
                    name, args.data, "bonds" if model == "mpnn" else "radius"
                )
                fit = functools.partial(
                    fit_default, model=model, epochs=args.epochs, random_state=0
                )
                fitted, seconds = timed(fit, task, train, task.train.y)
                value = score(task.metric, task.test.y, predictions(fitted, test, task.train.y))
                records.add(**key, score=value, cpu=round(seconds[1], 1), processor=processor())
            (run,) = records.find(**key)
            cells += [f"{run['score']:.3f}", f"{run['cpu']:.0f}"]
        print(f"| {model} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
