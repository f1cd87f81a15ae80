"""Files written by other programs, against answers that were worked out apart from this code."""

import csv

import numpy as np
import pytest
from dgl_egnn_adapters.io import read_molecules


def test_every_format_matches_its_expected_values(outside_data):
    folder = outside_data / "formats"
    with open(folder / "EXPECTED.tsv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert {row["file"] for row in rows} == {p.name for p in folder.iterdir()} - {"EXPECTED.tsv"}
    for row in rows:
        table = read_molecules(folder / row["file"])
        kinds = {"yes" if m.has_3d else "no" for m in table.molecules if m is not None}
        found = {
            "records": str(len(table)),
            "unreadable": str(len(table.errors)),
            "first_atoms": str(table.molecules[0].num_atoms),
            "has_3d": kinds.pop() if len(kinds) == 1 else "mixed",
        }
        assert found == {key: row[key] for key in found}, row["file"]


def test_gaff_types_give_imatinib(outside_data, smiles_of):
    table = read_molecules(outside_data / "formats" / "imatinib.mol2")
    assert smiles_of(table) == ["Cc1ccc(NC(=O)c2ccc(CN3CCN(C)CC3)cc2)cc1Nc1nccc(-c2cccnc2)n1"]


@pytest.mark.parametrize("name", ["esol", "freesolv", "lipophilicity", "bbbp", "tox21"])
def test_benchmark_tables_agree_with_the_csv_module(outside_data, name):
    path = outside_data / "benchmarks" / f"{name}.csv"
    with open(path, encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    table = read_molecules(path, parse=False)
    assert table.columns == header
    assert table.molecules == [row[0].strip() for row in rows]
    np.testing.assert_equal(table.numbers(header[1]), [float(row[1] or "nan") for row in rows])
