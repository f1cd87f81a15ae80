#!/usr/bin/env bash
# Train on a table of measurements, then screen a library, all from the command line.
#
#     bash examples/screen.sh FOLDER [MOLECULES]
set -euo pipefail
mkdir -p "$1"
cd "$1"

# Stand-ins for your own files, made from QM9. The library ends in a broken row.
python - "${2:-500}" <<'PYTHON'
import sys
from dgl_egnn.datasets import load_qm9

count = int(sys.argv[1])
with open("measured.csv", "w") as file:
    print("smiles,gap", file=file)
    for smiles, gap in zip(*load_qm9("gap", "train", count, as_smiles=True)):
        print(f"{smiles},{gap:.3f}", file=file)
with open("library.smi", "w") as file:
    for number, smiles in enumerate([*load_qm9("gap", "test", count, as_smiles=True)[0], "C1CC"]):
        print(smiles, f"candidate-{number}", file=file)
PYTHON

dgl-egnn fit measured.csv --target gap --epochs 10 -o gap.egnn
dgl-egnn predict gap.egnn library.smi --coverage 0.7 --applicability -o screened.csv
head -n 4 screened.csv
