import csv
import re

import numpy as np
import pytest

from dgl_egnn import load
from dgl_egnn.cli import main
from dgl_egnn.kernels import backend
from dgl_egnn.workflows import screening

SMALL = "--epochs 2 --hidden-dim 8 --num-layers 1 --jobs 1"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        out, err = capsys.readouterr()
        assert stop.value.code == code, err
        return out, err

    return run


@pytest.fixture
def files(run, regressor, smiles, logp):
    regressor.save("m.egnn")
    rows = [
        (s, v, v, "<b>oily" if v > 1 else "=wet", i)
        for i, (s, v) in enumerate(zip(smiles, logp, strict=True))
    ]
    write("data.csv", [("SMILES", "y", "logP", "kind", "T"), *rows[:40]])


def write(name, rows):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def read(name):
    with open(name, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_fit_predict_evaluate_bound_info(run, files, smiles, logp):
    assert backend() in run(f"fit data.csv --target logp -o new.egnn {SMALL}")[0]
    run("predict new.egnn data.csv -o out.csv --jobs 1")
    rows, expected = read("out.csv"), load("new.egnn").predict(smiles[:40])
    assert list(rows[0]) == ["SMILES", "y", "logP", "kind", "T", "logP_pred", "error"]
    np.testing.assert_allclose([float(row["logP_pred"]) for row in rows], expected, atol=1e-8)
    out, err = run("evaluate new.egnn data.csv --jobs 1")
    assert f"MAE {np.abs(expected - logp[:40]).mean():.4g}" in out and "trained on 36" in err
    assert "vacuous" in run("bound new.egnn")[0]
    assert "36 trained on" in run("info new.egnn")[0]


def test_classification_with_an_extra_column(run, files):
    assert "classifier" in run(f"fit data.csv --target kind --extra T -o c.egnn {SMALL}")[0]
    write("new.csv", [("smiles", "t"), ("CCO", "3"), ("CCN", ">5"), ("CCC", "")])
    run("predict c.egnn new.csv -o out.csv --coverage 0.5 --jobs 1")
    good, censored, empty = read("out.csv")
    assert good["kind_pred"] in ("<b>oily", "'=wet") and 0 < float(good["kind_prob_=wet"]) < 1
    assert "kind_set" in good and censored["t"] == ">5" and "'>5'" in censored["error"]
    assert "not a finite number" in empty["error"]
    assert "ROC AUC" in run("evaluate c.egnn data.csv --jobs 1")[0]
    run("report c.egnn data.csv -o c.html --jobs 1")
    with open("c.html", encoding="utf-8") as page:
        assert "<b>oily" not in page.read()


def test_predict_keeps_every_row_and_keeps_text_as_text(run, files):
    rows = [("CCO", "=cmd()", "-1.5"), ("C1CC", "@x", "é"), ("", "+a", ""), ("CCBr", "-b", "x")]
    write("new.csv", [("smiles", "=name", "error"), *rows])
    err = run("predict m.egnn new.csv -o out.csv --coverage 0.8 --applicability --jobs 1")[1]
    found = read("out.csv")
    assert [row["'=name"] for row in found] == ["'=cmd()", "'@x", "'+a", "'-b"]
    assert [row["error_input"] for row in found] == ["-1.5", "é", "", "x"]
    assert (
        [bool(row["y_pred"]) for row in found]
        == [not row["error"] for row in found]
        == [1, 0, 0, 1]
    )
    assert float(found[0]["y_lower"]) < float(found[0]["y_pred"]) < float(found[0]["y_upper"])
    assert "unclosed ring" in found[1]["error"] and "row 3: the element Br" in err


def test_a_screen_resumes_and_shards(run, files, monkeypatch, tmp_path):
    monkeypatch.setattr(screening, "_CHUNK", 8)
    run("predict m.egnn data.csv -o whole.csv --jobs 1")
    real = screening.Screen._predict

    def stopping(self, records):
        if records[0].row == 24:
            raise KeyboardInterrupt
        return real(self, records)

    with monkeypatch.context() as patch:
        patch.setattr(screening.Screen, "_predict", stopping)
        run("predict m.egnn data.csv -o out.csv --jobs 1", code=130)
    with open("out.csv.partial", "ab") as spool:
        spool.write(b'{"inputs": [{"cut sho')
    assert "24 of them from an earlier run" in run("predict m.egnn data.csv -o out.csv --jobs 1")[1]
    assert read("out.csv") == read("whole.csv") and not list(tmp_path.glob("*.partial"))
    run("predict m.egnn data.csv -o shard.csv --shard 2/7 --jobs 1")
    assert [(r["row"], r["T"]) for r in read("shard.csv")] == [
        (str(i),) * 2 for i in range(2, 40, 7)
    ]


def test_the_report_is_self_contained_and_escaped(run, files, tmp_path):
    write("new.csv", [("smiles", "y"), ("CCO", 1), ("OCCO", 2), ("<script>alert(1)</script>", 3)])
    run("report m.egnn new.csv -o page.html --jobs 1")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 6
    assert "Certificate (holdout)" in page and "Generalization bound" in page


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit data.csv --target colour -o x", "there is no column 'colour'"),
        ("fit bad.csv --target y -o x", r"row 1 \(line 3, 'C1CC'\).*--on-invalid=nan"),
        ("fit bad.csv --target z -o x", r"row 0 \(line 2\), column 'z': '>10'"),
        ("fit data.csv --target y --model nope -o x", "choose from egnn, schnet"),
        ("fit data.csv --target y -o missing/x", "folder does not exist"),
        ("fit data.csv -o x", "Missing option '--target'"),
        ("predict data.csv data.csv", "not a dgl-egnn model"),
        ("predict m.egnn data.csv -o data.csv", "would destroy the input"),
        ("predict m.egnn nothing.csv", "does not exist"),
        ("predict m.egnn data.csv --coverage 0.999 -o x", "at least 999 held-out"),
        ("bound m.egnn --delta 2", "delta must be"),
    ],
)
def test_user_errors_take_one_line(line, message, run, files, capsys, tmp_path):
    write("bad.csv", [("smiles", "y", "z"), ("CC", 1.5, ">10"), ("C1CC", 2, 3), ("CCC", 2, 4)])
    with pytest.raises(SystemExit) as stop:
        main(line.split())
    (only,) = capsys.readouterr().err.splitlines()
    assert stop.value.code in (1, 2) and re.search(message, only) and not list(tmp_path.glob("x*"))


def test_demo(run):
    out = run("demo --molecules 200 --epochs 8")[0]
    ours, constant = map(float, re.findall(r"MAE.*: ([\d.]+) eV", out))
    assert ours < constant and "Generalization bound" in out and f"Kernel: {backend()}" in out


@pytest.mark.slow
def test_every_outside_file_gets_one_row_a_record(run, files, outside_data):
    with open(outside_data / "formats" / "EXPECTED.tsv") as file:
        for expected in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            if int(expected["records"]) <= 50:
                run(f"predict m.egnn {outside_data}/formats/{expected['file']} -o out.csv --jobs 1")
                rows = read("out.csv")
                assert len(rows) == int(expected["records"])
                assert all(bool(row["y_pred"]) != bool(row["error"]) for row in rows)
