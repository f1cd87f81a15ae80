"""SMI files: on each line a SMILES, then white space and a name."""

import re
from collections.abc import Iterator

from dgl_egnn_adapters.io import delimited
from dgl_egnn_adapters.io.columns import has_smiles_letters, name_rank
from dgl_egnn_adapters.io.record import Options, Record, as_properties
from dgl_egnn_adapters.io.rows import smiles_record
from dgl_egnn_adapters.io.text import Line, look_ahead

# A block between bars is a CXSMILES extension, which belongs to the SMILES.
_SMILES_AND_REST = re.compile(r"(\S+(?: \|[^|]*\|(?!\S))?)\s*(.*)", re.DOTALL)


def read(lines: Iterator[Line], options: Options) -> Iterator[Record]:
    sample, lines = look_ahead(lines)
    if options.smiles_column or options.delimiter or _is_table(sample):
        yield from delimited.read(lines, options)
        return
    for number, line in lines:
        match = _SMILES_AND_REST.match(delimited.clean(line))
        if match is None or match[1].startswith("#"):
            continue
        smiles, (name, *others) = match[1], match[2].split("\t")
        pairs = [("smiles", smiles), ("name", name.strip()), *(("", o.strip()) for o in others)]
        yield smiles_record(f"line {number}", as_properties(pairs), smiles, options.parse)


def _is_table(sample: list[Line]) -> bool:
    """Whether the file has a header, or keeps its SMILES elsewhere than in the first word."""
    rows = [words for _, line in sample if (words := delimited.clean(line).split())]
    for words in rows:
        if has_smiles_letters(words[0]):
            break
        if name_rank(words[0]) > 0 and not words[0].startswith("#") or name_rank(words[0]) == 3:
            return True
    rows = [words for words in rows if not words[0].startswith("#")]
    first = sum(has_smiles_letters(words[0]) for words in rows)
    anywhere = sum(any(map(has_smiles_letters, re.split(r'[ ,;"]', " ".join(w)))) for w in rows)
    return 2 * first < anywhere
