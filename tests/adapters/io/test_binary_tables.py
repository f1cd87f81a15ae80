import io
import sys
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from dgl_egnn_adapters.errors import ReadError
from dgl_egnn_adapters.io import excel, parquet


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def parquet_bytes(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer, row_group_size=2)
    return buffer.getvalue()


@pytest.mark.parametrize("name", ["t.xlsx", "t.csv"])
def test_excel(read, smiles_of, name):
    rows = [["Assay 7"], [], [None, "ID", "Smiles", "y"], [None, "007", "CCO ", 1.234]]
    rows += [[], [None, "008", "C1", 2], [None, "009", "CCN"]]
    table = read(name, workbook(notes=[["Read", "me"]], data=rows))
    assert smiles_of(table) == ["CCO", None, "CCN"]
    assert table.properties["ID"] == ["007", "008", "009"]
    np.testing.assert_equal(table.numbers("y"), [1.234, 2, np.nan])
    assert table.errors[1].startswith("row 1 (sheet row 6): ")


def test_two_sheets_of_molecules_need_a_choice(read, smiles_of):
    data = workbook(train=[["smiles"], ["CCO"]], test=[["smiles"], ["CCN"]])
    with pytest.raises(ReadError, match="'train', 'test' all hold SMILES; choose with sheet="):
        read("t.xlsx", data)
    assert smiles_of(read("t.xlsx", data, sheet="Test")) == ["CCN"]


def test_a_formula_without_a_value_is_not_a_missing_value(read):
    table = read("t.xlsx", workbook(data=[["smiles", "y"], ["CCO", "=1+1"]]))
    with pytest.raises(ReadError, match=r"'=1\+1' is not a finite number"):
        table.numbers("y")


def test_a_zip_archive_is_named(read):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("t.csv", "smiles\nCCO\n")
    with pytest.raises(ReadError, match="zip archive, not an Excel workbook"):
        read("t.zip", buffer.getvalue())


def test_parquet(read, smiles_of):
    table = read("t.parquet", parquet_bytes(y=[0.1, 2.0, None], mol=["CCO", None, "CCN"]))
    assert smiles_of(table) == ["CCO", None, "CCN"]
    np.testing.assert_equal(table.numbers("y"), [0.1, 2, np.nan])
    assert table.errors == {1: "row 1 (record 2): the SMILES is empty or missing"}


@pytest.fixture(params=["openpyxl", "pyarrow.parquet"])
def library_and_file(request):
    if request.param == "openpyxl":
        return request.param, workbook(data=[["smiles"], ["CCO"]])
    return request.param, parquet_bytes(smiles=["CCO"])


def test_a_file_cut_short(read, library_and_file):
    with pytest.raises(ReadError, match="damaged"):
        read("t", library_and_file[1][:-30])


def test_a_missing_library_gives_the_install_command(read, library_and_file, monkeypatch):
    monkeypatch.setitem(sys.modules, library_and_file[0], None)
    with pytest.raises(ReadError, match=r'pip install "\.\[tables\]"'):
        read("t", library_and_file[1])


def test_size_limits(read, library_and_file, monkeypatch):
    monkeypatch.setattr(excel, "MAX_WORKBOOK_SIZE", 10)
    monkeypatch.setattr(parquet, "MAX_RECORD_SIZE", 10)
    with pytest.raises(ReadError, match="exceeds the limit of 10 "):
        read("t", library_and_file[1])
