import numpy as np
import pytest
from rdkit import Chem

WATER = """\
water
  program           3D

  3  2  0  0  0  0  0  0  0  0999 V2000
    0.0000    0.0000    0.1173 O   0  0
    0.0000    0.7572   -0.4692 H   0  0
    0.0000   -0.7572   -0.4692 H   0  0
  1  2  1  0
  1  3  1  0
M  END
"""


def record(block, y):
    return f"{block}>  <y>  (1)\n{y}\n\n$$$$\n"


def drawn(smiles, **options):
    return Chem.MolToMolBlock(Chem.MolFromSmiles(smiles), **options)


@pytest.mark.parametrize("name", ["t.sdf", "t.MOL", "download"])
@pytest.mark.parametrize("end", ["\n", "\r\r\n", " \n"])
def test_atoms_and_tags_are_as_written(read, name, end):
    text = WATER + "> <a b>\none\n>10\n\n> <a b>\n2\n\n> <empty>\n\n> <title>\nx"
    table = read(name, text.replace("\n", end))
    (water,) = table.molecules
    assert (water.name, water.z.tolist()) == ("water", [8, 1, 1])
    np.testing.assert_allclose(water.pos[1], [0, 0.7572, -0.4692])
    expected = {"title": "water", "a b": "one\n>10", "a b_2": "2", "empty": "", "title_2": "x"}
    assert table.records[0].properties == expected


@pytest.mark.parametrize("v3000", [False, True])
def test_a_drawing_keeps_its_stereochemistry_but_no_coordinates(read, smiles_of, v3000):
    table = read("t.sdf", drawn("C/C=C/[C@H](N)O", forceV3000=v3000).replace("2D", "3D"))
    assert smiles_of(table) == ["C/C=C/[C@H](N)O"]
    assert not table.molecules[0].has_3d


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        (WATER.replace(" O ", " F "), "valence"),
        (WATER.replace(" O ", " Qq"), "unknown element"),
        (WATER.replace("  3  2", "  4  2"), "counts line"),
        (WATER.replace("  1  3  1", "  1  9  1"), "malformed"),
        (WATER.replace("M  END\n", ""), "cut short"),
        ("some text\n", "not a MOL block"),
        (drawn(""), "no atoms"),
        (drawn("C", forceV3000=True).replace("COUNTS 1", "COUNTS 999999999"), "limit of 10,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_record_keeps_its_place_and_tags(read, smiles_of, capfd, block, cause):
    table = read("t.sdf", record(WATER, 1) + record(block, 2) + record(drawn("CCN"), 3))
    assert smiles_of(table) == ["O", None, "CCN"]
    assert table.numbers("y").tolist() == [1, 2, 3]
    assert table.errors[1].startswith("row 1 (line 15): ")
    assert cause in table.errors[1]
    assert capfd.readouterr().err == ""


def test_blank_lines_added_or_lost_around_the_header(read, smiles_of):
    table = read("t.sdf", record(drawn("CCN")[1:], 1) + "\n" + record(WATER, 2) + "\n\n")
    assert smiles_of(table) == ["CCN", "O"]
    assert table.labels("title") == [None, "water"]


def test_records_joined_without_a_separator(read, smiles_of):
    table = read("t.sdf", drawn("CCN") + "> <y>\n1\n\n" + WATER + drawn("CO"))
    assert smiles_of(table) == ["CCN", "O", "CO"]
    assert table.labels("y") == ["1", None, None]
    assert table.labels("title") == [None, "water", None]
