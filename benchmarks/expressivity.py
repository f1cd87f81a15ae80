"""Fill the three expressivity tables by training, resuming where the results file stops.

With no options this is the published protocol. Each cell is printed as ours / published.
"""

import argparse
import itertools
import time
from pathlib import Path
from statistics import fmean

import torch

from benchmarks.records import RESULTS, Records, processor
from dgl_egnn.expressivity import Training
from dgl_egnn.expressivity._tables import CELLS, Cell

HEADINGS = {"depth": "Layers", "rotation": "Fold", "body": "Counterexample to body order"}


def key(cell: Cell, args: argparse.Namespace) -> dict[str, object]:
    """What identifies the repeats of one cell. The paper gives TFN and MACE half the width."""
    width = args.width // 2 if cell.model in ("tfn", "mace") else args.width
    place = {"table": cell.table, "row": cell.row, "column": cell.column}
    return {**place, "width": width, "epochs": args.epochs, "rate": args.learning_rate}


def repeats(cell: Cell, args: argparse.Namespace) -> int:
    if cell.separable or args.inseparable_repeats is None:
        return int(args.repeats)
    return min(args.repeats, args.inseparable_repeats)


def table(name: str, records: Records, args: argparse.Namespace) -> str:
    """One table as Markdown."""
    cells = [cell for cell in CELLS if cell.table == name]
    columns = list(dict.fromkeys(str(cell.column) for cell in cells))
    lines = [f"| {HEADINGS[name]} | {' | '.join(columns)} |", "|---" * (len(columns) + 1) + "|"]
    for row, members in itertools.groupby(cells, lambda cell: cell.row):
        texts = []
        for cell in members:
            runs = [r for r in records.find(**key(cell, args)) if r["seed"] < repeats(cell, args)]
            ours = f"{fmean(run['accuracy'] for run in runs):.0f}" if runs else "–"
            texts.append(f"{'Y' if cell.separable else 'N'} {ours} / {cell.published or '–'}")
        lines.append(f"| {row} | {' | '.join(texts)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", default=list(HEADINGS), choices=list(HEADINGS))
    parser.add_argument("--repeats", type=int, default=Training.repeats)
    parser.add_argument(
        "--inseparable-repeats", type=int, help="fewer repeats for cells that no weights separate"
    )
    parser.add_argument("--width", type=int, default=128, help="TFN and MACE get half")
    parser.add_argument("--epochs", type=int, default=Training.epochs)
    parser.add_argument("--learning-rate", type=float, default=Training.learning_rate)
    parser.add_argument("--results", type=Path, default=RESULTS / "expressivity.jsonl")
    args = parser.parse_args()
    torch.set_num_threads(1)
    records = Records(args.results)
    for seed, cell in itertools.product(range(args.repeats), CELLS):
        run = {**key(cell, args), "seed": seed}
        if cell.table not in args.tables or seed >= repeats(cell, args) or records.find(**run):
            continue
        start = time.process_time()
        accuracy = cell.measure(run["width"], Training(1, args.epochs, args.learning_rate, seed))
        cpu = round(time.process_time() - start, 2)
        records.add(**run, accuracy=accuracy, cpu=cpu, processor=processor())
    print("\n\n".join(table(name, records, args) for name in args.tables))


if __name__ == "__main__":
    main()
