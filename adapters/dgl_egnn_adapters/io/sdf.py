"""SDF and MOL files, V2000 and V3000.

RDKit reads each connection table. Records and tags are split here, so that a record that RDKit
rejects keeps its tags and cannot take its neighbours with it.
"""

import re
from collections.abc import Iterator

from rdkit import Chem, rdBase

from dgl_egnn_adapters.convert import from_mol, sanitize
from dgl_egnn_adapters.errors import MoleculeError
from dgl_egnn_adapters.io.record import Record, as_properties, attempt, check_atom_count
from dgl_egnn_adapters.io.text import Block, Line
from dgl_egnn_adapters.structure import Structure

_COUNTS = re.compile(r"[ \d]{6,36}[vV][23]000\s*")
_OLD_COUNTS = re.compile(r"[ \d]{2}\d[ \d]{2}\d[ \d]*")  # From before there was a version.
_V3000_COUNTS = re.compile(r"M  V30 +COUNTS +(\d+)", re.IGNORECASE)
_TAG = re.compile(r">[^<]*<(.*)>|> +(DT\d+)")
_HEADER_LINES = 3


def is_counts_line(line: str) -> bool:
    return _COUNTS.fullmatch(line) is not None


def read(lines: Iterator[Line]) -> Iterator[Record]:
    for block in _blocks(lines):
        if not block.blank:
            yield _record(block)


def _blocks(lines: Iterator[Line]) -> Iterator[Block]:
    block, has_counts = Block(), False
    for number, line in lines:
        if line.strip() == "$$$$":
            yield block
            block, has_counts = Block(), False
            continue
        if is_counts_line(line):
            if has_counts:  # MOL files were joined without $$$$, and a new one has begun.
                header = block.lines[-_HEADER_LINES:]
                del block.lines[-_HEADER_LINES:]
                yield block
                block = Block()
                for text in header:
                    block.add(number - len(header), text)
            has_counts = True
        block.add(number, line)
    yield block


def _record(block: Block) -> Record:
    lines = block.lines
    # Editors add and drop blank lines, so the counts line is not always the fourth.
    counts = next((i for i, line in enumerate(lines) if is_counts_line(line)), _HEADER_LINES)
    title = lines[counts - _HEADER_LINES].strip() if counts >= _HEADER_LINES else ""
    # A title may look like a tag, so tags are sought below the header, if there is one.
    start = counts if any(map(_OLD_COUNTS.match, lines[counts : counts + 1])) else 0
    end = next((i for i in range(start, len(lines)) if _TAG.match(lines[i])), len(lines))
    properties = as_properties([("title", title), *_tags(lines[end:])])
    # Of the header, RDKit needs only the second line, which says 2D or 3D.
    program = lines[counts - 2] if 2 <= counts < len(lines) else ""
    return attempt(block.location, properties, _structure, ["", program, "", *lines[counts:end]])


def _tags(lines: list[str]) -> list[tuple[str, str]]:
    tags: list[tuple[str, list[str]]] = []
    for line in lines:
        if match := _TAG.match(line):
            tags.append(((match[1] or match[2] or "").strip(), []))
        else:
            tags[-1][1].append(line.rstrip())
    return [(name, "\n".join(value).strip()) for name, value in tags]


def _structure(lines: list[str]) -> Structure:
    table = lines[_HEADER_LINES:]
    if not table or not (is_counts_line(table[0]) or _OLD_COUNTS.fullmatch(table[0])):
        raise MoleculeError("the record has no counts line, so it is not a MOL block")
    if not any(line.startswith("M  END") for line in table):
        raise MoleculeError("the record is cut short: it has no 'M  END' line")
    for line in table:
        if match := _V3000_COUNTS.match(line):
            check_atom_count(int(match[1][:18]))
    text = "\n".join(lines).encode("ascii", "replace").decode() + "\n"
    with rdBase.BlockLogs():
        try:
            mol = Chem.MolFromMolBlock(text, removeHs=False)
            if mol is None:  # Only the steps taken one by one give a cause.
                unchecked = Chem.MolFromMolBlock(text, sanitize=False, removeHs=False)
                if unchecked is not None:
                    sanitize(unchecked)
        except (ValueError, RuntimeError, IndexError, OverflowError) as error:
            raise MoleculeError(" ".join(str(error).split())[:200]) from None
    if mol is None:
        raise MoleculeError(
            "the atom or bond lines are malformed, name an unknown element, "
            "or do not match the counts line"
        )
    return from_mol(mol)
