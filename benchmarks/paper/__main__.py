"""Run any of the paper's figures and tables. Without options, each runs at the paper's size.

Finished runs are remembered and a killed one resumes, so the same command can be given again.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.paper import figures, tables
from benchmarks.paper.runs import Runner
from benchmarks.records import RESULTS, Records

EXPERIMENTS = {
    function.__name__: function
    for function in (
        figures.figure3,
        figures.figure4,
        figures.figure5,
        figures.figure6,
        tables.table3,
        tables.table5,
        tables.table6,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="+", choices=EXPERIMENTS)
    parser.add_argument("--targets", nargs="+")
    parser.add_argument("--depths", nargs="+", type=int)
    parser.add_argument("--widths", nargs="+", type=int, help="those that Figure 3 sweeps")
    parser.add_argument("--width", type=int, help="in place of the experiment's fixed width")
    parser.add_argument("--seeds", nargs="+", type=int)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--search-epochs", type=int, help="of the runs that choose λ")
    parser.add_argument("--evaluated", type=int, help="score only so many molecules of each split")
    parser.add_argument("--results", type=Path, default=RESULTS / "paper.jsonl")
    parser.add_argument("--output", type=Path, default=RESULTS.parents[1] / "docs" / "images")
    parser.add_argument(
        "--checkpoints", type=Path, default=Path(tempfile.gettempdir()) / "egnn-paper"
    )
    args = parser.parse_args()
    runner = Runner(Records(args.results), args.checkpoints, args.evaluated)
    for name in args.experiments:
        EXPERIMENTS[name](runner, args)


if __name__ == "__main__":
    main()
