import csv
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = pytest.mark.slow


def output_of(name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "80"])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return capsys.readouterr().out


def test_scaffold_search(monkeypatch, capsys):
    out = output_of("scaffold_search.py", monkeypatch, capsys)
    assert float(re.search(r"Test MAE: (\S+)", out)[1]) < 1 and "Certificate" in out


def test_dgl_training_loop(monkeypatch, capsys):
    losses = re.findall(r"MSE (\S+)", output_of("dgl_training_loop.py", monkeypatch, capsys))
    assert float(losses[-1]) < 0.6 * float(losses[0])


def test_screen(tmp_path):
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(
        ["bash", EXAMPLES / "screen.sh", tmp_path, "40"], env=os.environ | path, check=True
    )
    with open(tmp_path / "screened.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [bool(row["gap_pred"]) for row in rows] == [True] * 40 + [False]
