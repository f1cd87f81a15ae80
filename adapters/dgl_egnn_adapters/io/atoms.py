"""Elements and coordinates, as the lines of XYZ, MOL2 and PDB files give them."""

import math
import re

from rdkit import Chem

from dgl_egnn_adapters.errors import MoleculeError
from dgl_egnn_adapters.io.record import quote

ELEMENTS = {Chem.GetPeriodicTable().GetElementSymbol(z).upper(): z for z in range(1, 119)}
ELEMENTS |= {"D": 1, "T": 1}
"""Atomic numbers by symbol, in upper case."""

MAX_COORDINATE = 1e9
"""Å. It keeps squared distances far from overflow."""

_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[+-]?\d)")


def real(text: str) -> float:
    """A number, also with Fortran's (1D-3) or Mathematica's (1*^-3) exponent."""
    try:
        return float(text)
    except ValueError:
        respelled = _FORTRAN_EXPONENT.sub("e", text).replace("*^", "e").replace("\u2212", "-")
    try:
        return float(respelled)
    except ValueError:
        raise MoleculeError(f"{quote(text.strip())} is not a number") from None


def coordinate(text: str) -> float:
    value = real(text)
    if not math.isfinite(value):
        raise MoleculeError(f"the coordinate {quote(text.strip())} is not finite")
    if abs(value) > MAX_COORDINATE:
        raise MoleculeError(f"the coordinate {value:g} exceeds the limit of {MAX_COORDINATE:g} Å")
    return value


def whole_number(text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,18}", text.strip()):
        raise MoleculeError(f"{quote(text.strip())} is not a whole number")
    return int(text)
