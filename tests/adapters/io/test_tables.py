import numpy as np
import pytest
from dgl_egnn_adapters.errors import ReadError

PLAIN = "name,smiles,y\nethyl alcohol,CCO,1.5\nbenzene,c1ccccc1,-2.25\n"
HEADER, FIRST, SECOND = PLAIN.splitlines(keepends=True)

SPELLINGS = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "quoted commas": 'name,smiles,y\n"ethyl alcohol","CCO","1,5"\nbenzene, "c1ccccc1" ,"-2,25"\n',
    "capitals": PLAIN.replace(HEADER, HEADER.upper()),
    "stray spaces": PLAIN.replace(",", " ,\u00a0").replace("CCO", "\u200bCCO"),
    "titles": "SMILES and solubility; draft,,\nTemperature,25,C\n\n" + PLAIN,
    "title with the word": "SMILES\n" + PLAIN,
    "separator line": "sep=;\n" + PLAIN.replace(",", ";"),
    "comments": "# made, today\n" + HEADER + FIRST + "# a, b, c\n#end\n" + SECOND,
    "empty rows": HEADER + ",,\n" + FIRST + '\n  \n"","",""\n' + SECOND + ",,\n",
    "repeated header": HEADER + FIRST + "\ufeff" + HEADER + SECOND,
    "margins": "".join(f",{line},\n" for line in PLAIN.splitlines()),
    "trailing delimiters": HEADER + FIRST.replace("\n", ",,\n") + SECOND,
    "aligned": "name     smiles    y\nethyl alcohol  CCO  1.5\nbenzene   c1ccccc1  -2.25",
    "spaces": 'name smiles y\n"ethyl alcohol" CCO 1.5\n  benzene c1ccccc1   -2.25\n',
    "markdown": "|name|smiles|y|\n|---|---|---|\n|ethyl alcohol|CCO|1.5|\n|benzene|c1ccccc1|-2.25|",
    "row names of R": HEADER + "1," + FIRST + "2," + SECOND,
    "other name": PLAIN.replace("smiles", "Canonical_SMILES"),
    "unknown name": PLAIN.replace("smiles", "Struktur"),
    "title and unknown name": "Results\n" + PLAIN.replace("smiles", "Struktur"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_table(read, smiles_of, spelling):
    table = read("t.txt", SPELLINGS[spelling])
    assert smiles_of(table) == ["CCO", "c1ccccc1"]
    assert table.numbers("y").tolist() == [1.5, -2.25]
    assert table.labels("name") == ["ethyl alcohol", "benzene"]
    assert len(table.columns) == 3 + (spelling == "row names of R")


@pytest.mark.parametrize("bad", ["C1CC", "CC O", "", "#N/A", "NO₂", "*CC", "not a smiles"])
@pytest.mark.parametrize("header", ["smiles,y\n", "structure,y\n", "x,y\n", ""])
def test_a_bad_first_row_keeps_its_place_and_label(read, smiles_of, header, bad):
    table = read("t.csv", f"{header}{bad},1\nCCO,2\nCCN,3\n")
    assert smiles_of(table) == [None, "CCO", "CCN"]
    assert table.numbers(table.columns[1]).tolist() == [1, 2, 3]
    assert list(table.errors) == [0]
    assert table.errors[0].startswith(f"row 0 (line {1 + bool(header)}): ")


def test_a_single_column_is_never_split(read, smiles_of):
    table = read("t.csv", 'smiles\nCC O\n""\nCC N\nCCO\n')
    assert smiles_of(table) == [None, None, None, "CCO"]
    assert table.records[0].properties == {"smiles": "CC O"}


def test_a_table_of_only_bad_rows_still_has_them(read):
    table = read("t.csv", "id;smiles\n1;foo\n2;bar\n")
    assert list(table.errors) == [0, 1]


def test_a_row_with_too_many_cells_is_refused_and_gives_no_label(read, smiles_of):
    table = read("t.csv", "smiles,name,y\nCCO,a,1\nOCCO,1,2-diol,7\nCCN,b\n")
    assert smiles_of(table) == ["CCO", None, "CCN"]
    assert "4 cells, but the table has 3 columns" in table.errors[1]
    assert list(table.records[1].properties.values()) == ["OCCO", "1", "2-diol", "7"]
    np.testing.assert_equal(table.numbers("y"), [1, np.nan, np.nan])


def test_between_spaces_a_short_row_is_ambiguous(read):
    table = read("t.txt", "smiles a b\nCCO 1 2\nCCN 3\nCCC 4 5\n")
    assert list(table.errors) == [1]


def test_quotes(read):
    table = read(
        "t.csv", 'smiles,note\nCCO,"two\n\nlines, ""quoted"""\nCCN,"magic" acid\nC,5" vial'
    )
    assert table.labels("note") == ['two\n\nlines, "quoted"', '"magic" acid', '5" vial']
    assert [record.location for record in table.records] == ["line 2", "line 5", "line 6"]


@pytest.mark.parametrize("rest", ["CCN,b\n", 'CCN,"b"\n'])
def test_an_unclosed_quote_does_not_swallow_rows(read, rest):
    with pytest.raises(ReadError, match="t.csv: line 2: a quote is opened and never closed"):
        read("t.csv", f'smiles,note\nCCO,"a\n{rest}')


def test_repeated_and_empty_headers_lose_no_column(read):
    table = read("t.csv", ",smiles,y,y,y_2\n0,CCO,1,2,3\n")
    expected = {"column_1": "0", "smiles": "CCO", "y": "1", "y_3": "2", "y_2": "3"}
    assert list(table.records[0].properties.items()) == list(expected.items())


@pytest.mark.parametrize(
    "text",
    [
        "No,toxic,IC50,formula,x\n1,N,5,C2H6O,CCO\n",
        "smiles,C,N,O\nCCO,2,0,1\n",
        "smiles_length,smiles_clean\n3,CCO\n",
        "solvent_smiles,SMILES\nO,CCO\n",
        "CanonicalSMILES,IsomericSMILES\nCCC,CCO\n",
        ",y\nCCO,1\n",
        "7,CCO,1.5\n",
    ],
)
def test_the_smiles_column_is_told_from_its_lookalikes(read, text):
    assert read("t.csv", text, parse=False).molecules == ["CCO"]


@pytest.mark.parametrize("names", [("solute_smiles", "solvent_smiles"), ("solute", "solvent")])
def test_two_smiles_columns_need_a_choice(read, names):
    text = ",".join(names) + ",y\nCCN,CCO,1\n"
    with pytest.raises(ReadError, match="'solute.*'solvent.*smiles_column="):
        read("t.csv", text)
    assert read("t.csv", text, smiles_column=names[1].upper(), parse=False).molecules == ["CCO"]


def test_a_table_without_smiles_lists_its_columns(read):
    text = "name,toxic\naspirin,N\nwater,N\n"
    with pytest.raises(ReadError, match="no column of SMILES.*'name', 'toxic'.*smiles_column="):
        read("t.csv", text)
    with pytest.raises(ReadError, match="no column 'smi'; the columns are 'name', 'toxic'"):
        read("t.csv", text, smiles_column="smi")


def test_unparsed_rows_hold_the_stripped_text(read):
    table = read("t.csv", "smiles,y\n C1CC ,1\n,2\n", parse=False)
    assert table.molecules == ["C1CC", None]
    assert list(table.errors) == [1]


def test_a_given_delimiter(read):
    assert read("t.csv", "smiles~y\nCCO~1,5\n", delimiter="~").numbers("y").tolist() == [1.5]
    with pytest.raises(ReadError, match="one character"):
        read("t.csv", PLAIN, delimiter="tab")


@pytest.mark.parametrize("header", ["", "SMILES Name\n", "#smiles\tname\n", "# my library\n"])
def test_smi_names_may_hold_spaces_and_commas(read, smiles_of, header):
    rows = "C1CC broken\nCCO ethyl alcohol\n\nCN(C)C N,N-dimethyl amine\n"
    if "\t" in header:
        rows = "".join(line.replace(" ", "\t", 1) for line in rows.splitlines(keepends=True))
    table = read("t.smi", header + rows)
    assert smiles_of(table) == [None, "CCO", "CN(C)C"]
    assert table.labels("name") == ["broken", "ethyl alcohol", "N,N-dimethyl amine"]


def test_smi_with_an_extension_and_more_columns(read):
    table = read("t.smi", "C[C@H](N)O |&1:1| one\t1.5\nCCO\n")
    assert table.labels("smiles") == ["C[C@H](N)O |&1:1|", "CCO"]
    assert table.labels("name") == ["one", None]
    np.testing.assert_equal(table.numbers("column_3"), [1.5, np.nan])
    assert not table.errors


@pytest.mark.parametrize("text", ["id smiles\na1 CCO\na2 CCN\n", "CCO,a1\nCCN,a2\n"])
def test_smi_that_is_really_a_table(read, smiles_of, text):
    assert smiles_of(read("t.smi", text)) == ["CCO", "CCN"]
