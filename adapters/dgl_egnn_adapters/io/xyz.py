"""XYZ files: plain, extended, and the dialect of QM9."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from dgl_egnn_adapters.errors import MoleculeError, ReadError
from dgl_egnn_adapters.io.atoms import ELEMENTS, coordinate, real, whole_number
from dgl_egnn_adapters.io.record import Record, as_properties, attempt, check_atom_count, quote
from dgl_egnn_adapters.io.text import Block, Line
from dgl_egnn_adapters.structure import Structure

Column = tuple[str, str, int]
"""A group of per-atom values: its name, its type (S, R, I or L) and its width."""

_COUNT = re.compile(r"\s*[0-9]{1,18}\s*")
_PAIR = re.compile(
    r"""(?<![^\s,;])("[^"]*+"|[^\s=",;]++)\s*+=\s*+(?![^\s="]++=\S)"""
    r"""("(?:[^"\\]|\\.)*+"|'[^']*+'|\{[^{}]*+\}|\[(?:[^\[\]]|\[[^\[\]]*+\])*+\]|\S++)"""
)
_LABELLED_NUMBER = re.compile(r"(?<!\S)(\w++):\s++([+-]?\d\S*+)")  # xtb writes "energy: -5.07".
_PLAIN: list[Column] = [("species", "S", 1), ("pos", "R", 3)]
_QM9_COLUMNS: list[Column] = [*_PLAIN, ("charges", "R", 1)]
_QM9_NAMES = ["A", "B", "C", "mu", "alpha", "homo", "lumo", "gap", "r2", "zpve"]
_QM9_NAMES += ["u0", "u298", "h298", "g298", "cv"]
_TRUTH = {"t": True, "true": True, "1": True, "f": False, "false": False, "0": False}
_LAYOUT_KEYS = ("properties", "lattice", "pbc")


def is_count_line(line: str) -> bool:
    return _COUNT.fullmatch(line) is not None


def read(lines: Iterator[Line]) -> Iterator[Record]:
    # A frame runs to the next count line, so that a wrong count spoils only its own frame.
    block = Block()
    for number, line in lines:
        is_comment = len(block.lines) == 1
        if is_count_line(line) and not is_comment:
            if block.lines:
                yield _record(block)
            block = Block()
        elif not block.lines:
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            raise ReadError(f"line {number}: expected the number of atoms, not {quote(line)}")
        block.add(number, line)
    if block.lines:
        yield _record(block)


def _record(block: Block) -> Record:
    count = int(block.lines[0].strip())
    comment = "".join(block.lines[1:2]).strip()
    rows = [row for line in block.lines[2:] if (row := line.split()) and row[0][0] != "#"]
    words = comment.split()
    if len(words) == 2 + len(_QM9_NAMES) and words[0] == "gdb":
        pairs = [("title", " ".join(words[:2])), *zip(_QM9_NAMES, words[2:], strict=True)]
        # After the atoms come the frequencies, then the SMILES and the InChI.
        if len(rows) >= 3 and rows[-1][0].startswith("InChI="):
            pairs += [("smiles", rows[-2][0]), ("inchi", rows[-1][0])]
            rows = rows[:-3]
        build = partial(_structure, count, {"charge": "0"}, _QM9_COLUMNS)
        return attempt(block.location, dict(pairs), build, rows)
    pairs = [(_unquote(key), _unquote(value)) for key, value in _PAIR.findall(comment)]
    info = {key.lower(): value for key, value in pairs}
    pairs = [(key, value) for key, value in pairs if key.lower() not in _LAYOUT_KEYS]
    if "properties" not in info and "lattice" not in info:
        pairs = [("title", comment), *pairs, *_LABELLED_NUMBER.findall(comment)]
    build = partial(_structure, count, info, _PLAIN)
    return attempt(block.location, as_properties(pairs), build, rows)


def _unquote(text: str) -> str:
    if len(text) > 1 and text[0] + text[-1] in ('""', "''", "{}"):
        return re.sub(r'\\(["\\])', r"\1", text[1:-1]).strip()
    return text.rstrip("=,;")  # As in "charge=-1=" and "i = 3, E = -17.1".


def _structure(
    count: int, info: dict[str, str], columns: list[Column], rows: list[list[str]]
) -> Structure:
    check_atom_count(count)
    if len(rows) != count:
        raise MoleculeError(
            f"the frame declares {count} atoms, but {len(rows)} lines follow its comment line"
        )
    if "properties" in info:
        columns = _columns(info["properties"])
    width = sum(size for _, _, size in columns)
    for number, row in enumerate(rows, 1):
        # Plain XYZ may have more columns, of unknown meaning.
        if len(row) < width or (len(row) > width and "properties" in info):
            raise MoleculeError(f"atom {number} has {len(row)} values, not {width}")
    arrays, start = {}, 0
    for name, kind, size in columns:
        convert = coordinate if name == "pos" else _CONVERTERS[kind]
        values = np.array([[convert(text) for text in row[start : start + size]] for row in rows])
        arrays[name] = values.reshape(-1) if size == 1 else values
        start += size
    species = arrays.pop("species") if "species" in arrays else arrays.pop("Z")
    cell = _cell(info["lattice"]) if "lattice" in info else None
    pbc = [_logical(word) for word in _items(info["pbc"])] if "pbc" in info else [cell is not None]
    if len(pbc) not in (1, 3):
        raise MoleculeError(f"pbc has {len(pbc)} values, not 3")
    return Structure(
        z=np.array([_element(str(symbol)) for symbol in species]),
        pos=arrays.pop("pos"),
        charge=_charge(info),
        cell=cell,
        pbc=(pbc[0], pbc[len(pbc) // 2], pbc[-1]),
        arrays=arrays,
    )


def _columns(text: str) -> list[Column]:
    fields = text.split(":")
    known = {"species": "species", "z": "Z", "pos": "pos", "positions": "pos", "force": "forces"}
    columns = [
        (known.get(name.lower(), name), kind.upper(), whole_number(size))
        for name, kind, size in zip(fields[::3], fields[1::3], fields[2::3], strict=False)
    ]
    if len(fields) % 3 or any(kind not in _CONVERTERS or size < 1 for _, kind, size in columns):
        raise MoleculeError(f"Properties={quote(text)} is not a list of name:type:width")
    widths = {name: size for name, _, size in columns}
    if widths.get("pos") != 3 or widths.get("species", widths.get("Z")) != 1:
        raise MoleculeError(f"Properties={quote(text)} lacks species:S:1 or pos:R:3")
    return columns


def _items(text: str) -> list[str]:
    return re.findall(r"[^\s,\[\]]+", text)


def _cell(text: str) -> np.ndarray:
    values = [coordinate(word) for word in _items(text)]
    if len(values) != 9:
        raise MoleculeError(f"Lattice has {len(values)} numbers, not 9")
    return np.reshape(values, (3, 3))


def _charge(info: dict[str, str]) -> int | None:
    with suppress(MoleculeError):  # A comment is free text, and may mean something else by it.
        value = real(info.get("total_charge", info.get("charge", "")))
        if value.is_integer():
            return int(value)
    return None


def _logical(text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise MoleculeError(f"{quote(text)} is neither T nor F")
    return _TRUTH[text.lower()]


def _element(symbol: str) -> int:
    """Read a symbol in any case, a label such as C12, or an atomic number."""
    if re.fullmatch("[0-9]{1,3}", symbol) and 1 <= int(symbol) <= 118:
        return int(symbol)
    z = ELEMENTS.get(symbol.rstrip("0123456789").upper())
    if z is None:
        raise MoleculeError(f"{quote(symbol)} is not an element")
    return z


_CONVERTERS: dict[str, Callable[[str], object]] = {
    "S": _unquote,
    "R": real,
    "I": whole_number,
    "L": _logical,
}
