import numpy as np
import pytest
from dgl_egnn_adapters.errors import ReadError


@pytest.fixture
def column(read):
    def table_of(*cells, **options):
        text = "smiles\ty\n" + "".join(f"CC\t{cell}\n" for cell in cells)
        return read("t.tsv", text, parse=False, **options)

    return table_of


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "+2.", "-.5", "1E-3", "\u22124", "１．５"], [1, 2, -0.5, 0.001, -4, 1.5]),
        (["1.234", "2"], [1.234, 2]),
        (["1,234", "2,5", "0,125", "1,5e3"], [1.234, 2.5, 0.125, 1500]),
        (["1,234", "2,500.5", "1,000,000"], [1234, 2500.5, 1e6]),
        (["1.234", "2.500,5"], [1234, 2500.5]),
        (["1\u00a0234,5", "1'000"], [1234.5, 1000]),
    ],
)
def test_numbers(column, cells, expected):
    table = column(*cells)
    assert table.numbers("Y").tolist() == expected
    assert table.properties["y"] == expected


def test_missing_values(column):
    table = column("1", "", "NA", "n/a", "NaN", "None", "null", "#N/A", "-", "n.d.", "?")
    np.testing.assert_equal(table.numbers("y"), [1] + [np.nan] * 10)
    assert table.labels("y") == ["1"] + [None] * 10


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (">10", "is a bound"),
        ("≤ 0.5", "is a bound"),
        ("1,234", "is 1234 with decimal='.' but 1.234 with decimal=','"),
        *[(text, "is not a finite") for text in ("5 nM", "inf", "1e999", "1_0", "1-2", "#DIV/0!")],
    ],
)
def test_what_is_not_plainly_a_number_is_named(column, cell, cause):
    table = column("2.5", cell)
    with pytest.raises(ReadError) as caught:
        table.numbers("y")
    assert f"row 1 (line 3), column 'y': {cell!r} {cause}" in str(caught.value)
    assert table.properties["y"] == ["2.5", cell]


def test_decimal_settles_it(column):
    assert column("1,234", decimal=",").numbers("y").tolist() == [1.234]
    assert column("1,234", decimal=".").numbers("y").tolist() == [1234]
    with pytest.raises(ReadError, match="'2.5' is not a number with decimal=','"):
        column("2.5", decimal=",").numbers("y")
    with pytest.raises(ReadError, match="decimal must be"):
        column("2.5", decimal=";")


def test_a_point_may_group_thousands_in_a_table_of_decimal_commas(read):
    table = read("t.csv", "smiles;logS;ic50\nCC;1,5;1.200\nCO;2,5;950\n")
    with pytest.raises(ReadError, match="'1.200' is 1.2 with decimal='.' but 1200"):
        table.numbers("ic50")


@pytest.mark.parametrize("cells", [["007", "12"], ["12345678901234567", "1"]])
def test_identifiers_stay_text(column, cells):
    assert column(*cells).properties["y"] == cells


@pytest.mark.parametrize("cells", [["+", "-"], ["none", "mild"], ["Na", "Nd"]])
def test_classes_that_look_like_missing_values(column, cells):
    assert column(*cells, "NA").labels("y") == [*cells, None]


def test_own_spellings_of_missing(column):
    assert column("None", "Low", "-999", "", missing=["-999"]).labels("y") == [
        *("None", "Low"),
        *(None, None),
    ]


def test_column_names(read):
    table = read("t.csv", "smiles,logS,pKa,PKA\nCC,1,2,3\n")
    assert (table.column(" LOGS"), table.column("PKA")) == ("logS", "PKA")
    with pytest.raises(ReadError, match="could be 'pKa', 'PKA'"):
        table.column("pka")
    with pytest.raises(ReadError, match="no column 'y'; the columns are 'smiles', 'logS'"):
        table.numbers("y")
