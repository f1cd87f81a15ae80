import gzip
import tracemalloc

import pytest
from dgl_egnn_adapters.errors import ReadError
from dgl_egnn_adapters.io import iter_records
from dgl_egnn_adapters.limits import MAX_LINE_LENGTH, MAX_RECORD_SIZE

TEXT = "smiles,name\nCCO,éthanol\nCCN,µ\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_encodings_line_ends_and_gzip(read, encoding, end):
    pack = gzip.compress if end == "\r\n" else bytes
    table = read("t.csv", pack(TEXT.replace("\n", end).encode(encoding)))
    assert table.properties == {"smiles": ["CCO", "CCN"], "name": ["éthanol", "µ"]}


def test_an_old_encoding_is_guessed_aloud_or_given(read):
    with pytest.warns(UnicodeWarning, match="line 2 is not UTF-8.*encoding="):
        assert read("t.csv", TEXT.encode("cp1252")).labels("name") == ["éthanol", "µ"]
    data = "smiles,name\nO,水\n".encode("shift_jis")
    assert read("t.csv", data, encoding="shift_jis").labels("name") == ["水"]
    with pytest.raises(ReadError, match="not utf-8 text; give the right encoding="):
        read("t.csv", data, encoding="utf-8")
    with pytest.raises(ReadError, match="not a known text encoding"):
        read("t.csv", data, encoding="utf-9")


@pytest.mark.parametrize("name", ["t.csv", "t.smi", "t.sdf", "t.mol2", "t.pdb", "t.xyz", "t"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\n  \n", "holds no molecules"),
        (bytes(range(256)), "binary data"),
        (gzip.compress(b"\n" * 99)[:-6], "cut short or damaged"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "save it as .xlsx"),
    ],
    ids=["empty", "blank", "binary", "cut gzip", "xls"],
)
def test_files_that_cannot_be_read(read, name, content, cause):
    with pytest.raises(ReadError, match=f"^{name}: .*{cause}"):
        read(name, content)


def test_wrong_paths_and_formats(tmp_path):
    with pytest.raises(FileNotFoundError):
        iter_records(tmp_path / "absent.csv")
    with pytest.raises(ReadError, match="a folder"):
        next(iter_records(tmp_path))
    with pytest.raises(ReadError, match="format='cif' is not one of csv"):
        iter_records(tmp_path, format="cif")


def test_a_given_format_overrides_the_extension(read):
    assert read("t.sdf", "CCO ethanol\n", format="SMI").labels("name") == ["ethanol"]


def test_the_limits_on_a_line(read):
    with pytest.raises(ReadError, match="line 2 exceeds the limit of 1,000,000 characters"):
        read("t.csv.gz", gzip.compress(b"smiles\n" + b"C" * (MAX_LINE_LENGTH + 1)))
    with pytest.raises(ReadError, match="line 1 exceeds the limit of 50,000 columns"):
        read("t.csv", "smiles" + "," * 50_000, delimiter=",")


@pytest.mark.parametrize(
    ("name", "start"),
    [("sdf", ""), ("xyz", "1\n"), ("mol2", "@<TRIPOS>MOLECULE\n"), ("pdb", ""), ("csv", 'C,"')],
)
def test_the_limit_on_a_record(read, name, start):
    line = "x" * 200_000 + "\n"
    # gzip members may be joined, which saves compressing the whole record.
    data = gzip.compress(start.encode())
    data += gzip.compress(line.encode()) * (MAX_RECORD_SIZE // len(line) + 2)
    with pytest.raises(ReadError, match="line 1 exceeds the limit of 16,000,000 characters"):
        read(f"t.{name}.gz", data)


def test_memory_does_not_grow_with_the_file(tmp_path):
    path = tmp_path / "t.csv.gz"
    path.write_bytes(gzip.compress(b"smiles,note\n" + (b"CCO," + b"x" * 1000 + b"\n") * 4000))
    tracemalloc.start()
    try:
        rows = sum(1 for _ in iter_records(path, parse=False))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert rows == 4000
    assert peak < 2_000_000  # Half the size of the text.
