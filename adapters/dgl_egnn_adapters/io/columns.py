"""Find the header and the SMILES column among the first rows of a table."""

import re
from collections import Counter
from collections.abc import Sequence

from dgl_egnn_adapters.errors import ReadError
from dgl_egnn_adapters.io.record import fold, listing, resolve
from dgl_egnn_adapters.io.values import is_missing, is_number

Rows = Sequence[Sequence[str]]

_TOKENS = re.compile(r"(?:\[[^\[\]\s]+\]|Cl|Br|[BCNOPSFI*bcnops])[-=#$:/\\().%\d<>]*+")
_BRACKETS = re.compile(r"\[[^\[\]]*\]")
_OTHER_NAMES = {"smi", "smile", "structure", "mol", "molecule", "compound", "drug", "ligand"}


def has_smiles_letters(text: str) -> bool:
    """Whether text is made of the symbols of SMILES, even if it is not valid."""
    return bool(text) and not _TOKENS.sub("", text.partition(" |")[0])


def looks_like_smiles(text: str) -> bool:
    """A quick test that tells ``CCO`` from ``IC50``, ``Conc`` and ``No``."""
    if not has_smiles_letters(text):
        return False
    bare = _BRACKETS.sub("", text.partition(" |")[0])
    rings = Counter(re.findall(r"%\d\d|\d", bare))
    if any(uses % 2 for uses in rings.values()):
        return False
    return bool(rings) or not re.search("[bcnops]", bare)


def name_rank(name: str) -> int:
    """3 for "SMILES", 2 for a name that holds that word, 1 for the like of "structure"."""
    name = fold(name).lstrip("#' ").rstrip("':")
    return 3 if name == "smiles" else 2 if "smiles" in name else int(name in _OTHER_NAMES)


def cell(row: Sequence[str], index: int) -> str:
    return row[index] if 0 <= index < len(row) else ""


def usual_width(rows: Rows) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def smiles_by_column(rows: Rows) -> dict[int, list[str]]:
    """The cells that look like SMILES, for each column that has any."""
    found: dict[int, list[str]] = {}
    for row in rows:
        for index, text in enumerate(row):
            if looks_like_smiles(text):
                found.setdefault(index, []).append(text)
    return found


def find_header(rows: Rows, wanted: str | None) -> tuple[list[str] | None, int]:
    """Return the header, or None if there is none, and the index of the first row below it.

    The header is the most plausible row above the first molecule. In doubt the earlier row is
    chosen, so that a bad first molecule is reported and not skipped as a title.
    """
    found = smiles_by_column(rows)
    column = max(found, key=lambda i: sum(map(len, set(found[i]))), default=0)
    first = next((i for i, r in enumerate(rows) if looks_like_smiles(cell(r, column))), len(rows))
    width = usual_width(rows[first:] or rows)

    def is_wanted(row: Sequence[str]) -> bool:
        return wanted is not None and fold(wanted) in map(fold, row)

    def rank(row: Sequence[str]) -> int:
        return max(map(name_rank, row), default=0)

    def words(row: Sequence[str]) -> int:
        return sum(bool(text) and not is_number(text) for text in row)

    def is_named(row: Sequence[str]) -> bool:
        return is_wanted(row) or rank(row) == 3 or (rank(row) > 0 and words(row) > 1)

    def plausibility(i: int) -> tuple[int, ...]:
        row = rows[i]
        return is_wanted(row), is_named(row), len(row) == width, words(row), rank(row), -i

    # The first "molecule" may itself be a header, above a column called N or CN.
    reach = first + (first < len(rows) and (is_wanted(rows[first]) or rank(rows[first]) == 3))
    if reach == 0:
        return None, 0
    index = max(range(reach), key=plausibility)
    header = list(rows[index])
    if not is_named(header) and (
        words(header) < min(width, 2) - (not cell(header, column))
        or any(map(is_number, header))
        or has_smiles_letters(cell(header, column))
    ):
        return None, 0
    # R writes no name for its first column, which holds the row names.
    if len(header) == width - 1 and name_rank(cell(header, column - 1)) > 0:
        header.insert(0, "")
    return header, index + 1


def choose_column(names: Sequence[str], rows: Rows, wanted: str | None) -> int:
    """The index of the SMILES column. Refuses to guess between two that are as likely."""
    if wanted is not None:
        return names.index(resolve(wanted, names))
    found = smiles_by_column(rows)
    named = [i for i, name in enumerate(names) if name_rank(name) == 2 and i in found]
    by_content = [i for i in sorted(found) if i < len(names) and _holds_smiles(rows, i, found[i])]
    for candidates in (
        [i for i, name in enumerate(names) if name_rank(name) == 3],
        # PubChem gives both, and only the isomeric one has the stereochemistry.
        [i for i in named if "isomeric" in fold(names[i])] if len(named) == 2 else [],
        named,
        by_content,
        [i for i, name in enumerate(names) if name_rank(name) == 1 and i in found],
    ):
        if len({tuple(cell(row, i) for row in rows) for i in candidates}) > 1:
            choices = listing([names[i] for i in candidates])
            raise ReadError(f"the columns {choices} all hold SMILES; choose with smiles_column=")
        if candidates:
            return candidates[0]
    raise ReadError(
        f"no column of SMILES was found among {listing(names)}; name it with smiles_column=, "
        "or give the file's delimiter= or format="
    )


def _holds_smiles(rows: Rows, index: int, smiles: list[str]) -> bool:
    # Answers and grades spell molecules too: N is ammonia, NO is hydroxylamine.
    if index > 0 and all(len(text) == 1 or text == "NO" for text in smiles):
        return False
    return 2 * len(smiles) >= sum(not is_missing(cell(row, index)) for row in rows)
