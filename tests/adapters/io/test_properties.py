"""Whatever a file holds, reading it ends in a result or in our own error."""

import csv
import io
from contextlib import suppress

import pytest
from dgl_egnn_adapters.errors import ReadError
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rdkit import Chem

FORMALDEHYDE = Chem.MolFromSmiles("C=O |(0,0,0.1;1.2,0,0.3)|")
SAMPLES = {
    "csv": 'title\nid,smiles,y\n1,CCO,"1,5"\n2,c1ccccc1,NA\n',
    "txt": "smiles name y\nCCO a 1\nCCN b 2\n",
    "smi": "CCO ethanol\nC[C@H](N)O |&1:1| x\n",
    "sdf": Chem.MolToMolBlock(FORMALDEHYDE) + "> <y>\n1\n\n$$$$\n",
    "mol": Chem.MolToV3KMolBlock(FORMALDEHYDE),
    "pdb": Chem.MolToPDBBlock(FORMALDEHYDE),
    "mol2": "@<TRIPOS>MOLECULE\nx\n3 2\n@<TRIPOS>ATOM\n1 C 0 0 0 C.2 1 L 0.2\n"
    "2 O 1.2 0 .1 O.co2 1 L -0.6\n3 O -.6 1 0 O.co2 1 L -0.6\n@<TRIPOS>BOND\n1 1 2 ar\n2 1 3 ar\n",
    "xyz": '1\nLattice="1 0 0 0 1 0 0 0 1" Properties=species:S:1:pos:R:3:n:I:1 charge=1\n'
    "H 0 0 0 1\n1\n\nO 0 0 0\n",
}
PIECES = st.sampled_from(
    [*'\n\t ,;:"=#-.019CNSR*é²\x00\x1c', "", "nan", "inf", "1e308", "9" * 30, "$$$$\n", "END\n"]
)
EDITS = st.lists(st.tuples(st.integers(0, 400), st.integers(0, 6), PIECES), min_size=1, max_size=4)
# Each example writes its file anew, so they can share a folder.
quick = settings(max_examples=30, suppress_health_check=list(HealthCheck))


def check(read, name, content):
    try:
        table = read(name, content)
    except ReadError as error:
        assert str(error).startswith(name)
        assert "\n" not in str(error)
        return
    assert [molecule is None for molecule in table.molecules] == [
        row in table.errors for row in range(len(table))
    ]
    for column, values in table.properties.items():
        assert len(values) == len(table)
        with suppress(ReadError):
            assert table.numbers(column).shape == (len(table),)


@pytest.mark.parametrize("extension", SAMPLES)
@quick
@given(edits=EDITS)
def test_damaged_files(read, extension, edits):
    text = SAMPLES[extension]
    for place, length, piece in edits:
        place %= len(text) + 1
        text = text[:place] + piece + text[place + length :]
    check(read, f"t.{extension}", text)


@pytest.mark.filterwarnings("ignore::UnicodeWarning")
@quick
@given(
    extension=st.sampled_from([*SAMPLES, "xlsx", "parquet"]),
    start=st.sampled_from([b"", b"\x1f\x8b\x08", b"\xff\xfe", b"PK\x03\x04", b"PAR1"]),
    data=st.binary(max_size=40),
)
def test_arbitrary_bytes(read, extension, start, data):
    check(read, f"t.{extension}", start + data)


@quick
@given(
    rows=st.lists(
        st.tuples(st.text('aC,;|\t "\n#', max_size=8), st.floats(-1e9, 1e9)), min_size=1, max_size=4
    ),
    delimiter=st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_is_read_back(read, rows, delimiter):
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter)
    writer.writerows([("note", "smiles", "y"), *((note, "CCO", y) for note, y in rows)])
    table = read("t.csv", buffer.getvalue(), parse=False)
    assert [r.properties["note"] for r in table.records] == [note.strip() for note, _ in rows]
    assert table.numbers("y").tolist() == [y for _, y in rows]
