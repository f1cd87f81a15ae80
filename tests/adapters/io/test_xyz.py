import numpy as np
import pytest
from dgl_egnn_adapters.errors import ReadError

ATOMS = "O 0 0 0\nH 0 0 0.96\n"
EXTENDED = "Properties=species:S:1:pos:R:3"


@pytest.mark.parametrize("name", ["t.xyz", "t.txt"])
def test_symbols_numbers_and_exponents(read, name):
    text = "\n 3\n42\n8\t1e-3 1.5D+1 2*^-2\ncl 0 0 1 0.5\nC12 0 1 0\n\n"
    table = read(name, text)
    (molecule,) = table.molecules
    assert molecule.z.tolist() == [8, 17, 6]
    assert molecule.pos[0].tolist() == [0.001, 15, 0.02]
    assert (molecule.mol, molecule.charge, molecule.periodic) == (None, None, False)
    assert table.labels("title") == ["42"]


@pytest.mark.parametrize(
    "comment",
    ["charge=-1= E=-2.5", "i = 3, E = -2.5, charge = -1", 'Charge="-1.0" e: -2.5 xtb: 6.6'],
)
def test_values_in_the_comment(read, comment):
    table = read("t.xyz", f"2\n{comment}\n{ATOMS}")
    assert table.molecules[0].charge == -1
    assert table.numbers("e").tolist() == [-2.5]


@pytest.mark.parametrize(
    ("setting", "pbc"),
    [("", (True,) * 3), ('pbc="F F F"', (False,) * 3), ("pbc=[T, T, F]", (True, True, False))],
)
def test_extended(read, setting, pbc):
    comment = 'Lattice="4 0 0 1 5 0 0 0 6" flag Properties=Z:I:1:fixed:L:1:pos:R:3:forces:R:3'
    comment += rf' note="a \"b\" c=1" energy=-1.5 {setting}'
    table = read("t.extxyz", f"1\n{comment}\n6 T 1 2 3 .1 .2 .3\n")
    (atom,) = table.molecules
    assert (atom.z.tolist(), atom.pos.tolist(), atom.pbc) == ([6], [[1, 2, 3]], pbc)
    assert atom.cell[1].tolist() == [1, 5, 0]
    arrays = {name: values.tolist() for name, values in atom.arrays.items()}
    assert arrays == {"fixed": [True], "forces": [[0.1, 0.2, 0.3]]}
    assert table.records[0].properties == {"note": 'a "b" c=1', "energy": "-1.5"}


def test_the_dialect_of_qm9(read):
    values = "\t".join(map(str, range(15)))
    frame = f"2\ngdb 9\t{values}\t\nN 0 0 1.*^-6 -0.5\nN 0 0 1.1 0.5\n2400.5\nN#N\tN#N\n"
    table = read("t.xyz", (frame + "InChI=1S/N2/c1-2\tInChI=1S/N2/c1-2\n") * 2)
    assert table.molecules[1].arrays["charges"].tolist() == [-0.5, 0.5]
    assert [table.numbers(name)[0] for name in ("A", "mu", "homo", "u0", "cv")] == [0, 3, 5, 10, 14]
    assert table.labels("smiles") == ["N#N", "N#N"]


@pytest.mark.parametrize(
    ("count", "comment", "atoms", "cause"),
    [
        (3, "", ATOMS, "declares 3 atoms, but 2"),
        (1, "", ATOMS, "declares 1 atoms, but 2"),
        (0, "", "", "no atoms"),
        (10**12, "", ATOMS, "limit of 10,000"),
        (1, "", "Qq 0 0 0\n", "'Qq' is not an element"),
        (1, "", "C 0 0\n", "3 values, not 4"),
        (1, "", "C 0 nan 0\n", "not finite"),
        (1, "", "C 0 1e300 0\n", "exceeds the limit"),
        (1, "", "C 0 1,5 0\n", "'1,5' is not a number"),
        (2, 'Lattice="1 2 3"', ATOMS, "3 numbers, not 9"),
        (2, 'pbc="T T T"', ATOMS, "no cell"),
        (2, EXTENDED + ":forces:R:3", ATOMS, "4 values, not 7"),
        (2, EXTENDED + ":q", ATOMS, "name:type:width"),
        (2, "Properties=species:S:1:x:R:3", ATOMS, "lacks"),
    ],
)
def test_a_bad_frame_spoils_only_itself(read, count, comment, atoms, cause):
    table = read("t.xyz", f"2\ny=1\n{ATOMS}{count}\ny=2 {comment}\n{atoms}2\ny=3\n{ATOMS}")
    assert list(table.errors) == [1]
    assert cause in table.errors[1]
    np.testing.assert_equal(table.numbers("y"), [1, 2, 3])


def test_a_file_without_a_count(read):
    with pytest.raises(ReadError, match="line 1: expected the number of atoms"):
        read("t.xyz", ATOMS)
