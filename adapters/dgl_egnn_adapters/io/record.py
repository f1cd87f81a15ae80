"""What every reader takes and gives."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from dgl_egnn_adapters.errors import MoleculeError, ReadError
from dgl_egnn_adapters.limits import MAX_ATOMS
from dgl_egnn_adapters.structure import Structure

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    """The arguments of ``iter_records`` that reach the readers."""

    smiles_column: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    parse: bool = True


@dataclass(slots=True)
class Record:
    """One row, record or frame of a file, readable or not.

    Attributes:
        location: where it starts, such as ``"line 17"``.
        properties: each column or tag as it was written, less the spaces around it.
        molecule: None if unreadable; a SMILES string for a table read with ``parse=False``.
        error: why it is unreadable, or None.
        row: its index among the records, from 0.
        shifted: whether its cells do not line up with the header, so that its
            properties may stand under the wrong names.
    """

    location: str
    properties: dict[str, str] = field(default_factory=dict)
    molecule: Structure | str | None = None
    error: str | None = None
    row: int = 0
    shifted: bool = False

    @property
    def place(self) -> str:
        """The start of a message about this record: ``row 15 (line 17)``."""
        return f"row {self.row} ({self.location})"


def attempt(
    location: str, properties: dict[str, str], build: Callable[[T], Structure], source: T
) -> Record:
    """Make a record that holds ``build(source)``, or the reason why it failed."""
    try:
        molecule = build(source)
    except MoleculeError as error:
        return Record(location, properties, error=str(error))
    molecule.name = properties.get("title") or molecule.name
    return Record(location, properties, molecule)


def check_atom_count(count: int) -> None:
    """Refuse a molecule that is too large, before any work is spent on it."""
    if count > MAX_ATOMS:
        raise MoleculeError(f"{count:,} atoms exceed the limit of {MAX_ATOMS:,} a molecule")


def unique_names(names: Iterable[str]) -> list[str]:
    """Call an empty name ``column_N``, and the repeats of ``x`` ``x_2``, ``x_3`` and so on."""
    filled = [name or f"column_{i}" for i, name in enumerate(names, 1)]
    taken = set(filled)
    last_suffix: dict[str, int] = {}
    result = []
    for name in filled:
        suffix = last_suffix.get(name, 0) + 1
        while suffix > 1 and f"{name}_{suffix}" in taken:
            suffix += 1
        last_suffix[name] = suffix
        result.append(name if suffix == 1 else f"{name}_{suffix}")
    return result


def as_properties(pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Make a dict of names and values, in which a repeated name loses no value."""
    names = unique_names(name for name, _ in pairs)
    return {name: value for name, (_, value) in zip(names, pairs, strict=True)}


def fold(name: str) -> str:
    """The form in which names are compared: any letter case, any spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def resolve(name: str, names: Sequence[str], kind: str = "column") -> str:
    """Return the one of ``names`` that ``name`` means."""
    if name in names:
        return name
    matches = [other for other in names if fold(other) == fold(name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise ReadError(f"{quote(name)} could be {listing(matches)}; give the exact {kind} name")
    raise ReadError(f"there is no {kind} {quote(name)}; the {kind}s are {listing(names)}")


def quote(text: str) -> str:
    """Show text from a file in a message of one short line."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(names: Sequence[str]) -> str:
    shown = ", ".join(quote(name) for name in names[:50])
    return shown + (f" and {len(names) - 50} more" if len(names) > 50 else "")
