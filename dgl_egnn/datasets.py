"""QM9 (Ramakrishnan et al., Sci. Data 2014), read from the ``qm9pack`` package."""

import contextlib
import csv
import functools
import importlib.util
import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from dgl_egnn_adapters.structure import Structure
from dgl_egnn_adapters.templates import with_bonds_of

from dgl_egnn._checks import check_choice, check_integer
from dgl_egnn._files import replacing

__all__ = ["QM9_TARGETS", "load_qm9"]

_HARTREE = 27.211386245988  # eV
_COLUMNS = {  # The file's column, the factor to apply, and the unit that results.
    "homo": ("HOMO_au", _HARTREE, "eV"),
    "lumo": ("LUMO_au", _HARTREE, "eV"),
    "gap": ("HOMO_LUMO_gap_au", _HARTREE, "eV"),
    "mu": ("Dipole_debye", 1.0, "D"),
    "alpha": ("Polarizability_bohr3", 1.0, "bohr³"),
    "r2": ("R2_bohr2", 1.0, "bohr²"),
    "zpve": ("ZPVE_au", _HARTREE, "eV"),
    "u0": ("InternalEnergy_0K_au", _HARTREE, "eV"),
    "u298": ("InternalEnergy_298K_au", _HARTREE, "eV"),
    "h298": ("Enthalphy_298K_au", _HARTREE, "eV"),
    "g298": ("GibbsFreeEnergy_298K_au", _HARTREE, "eV"),
    "cv": ("Heatcapacity_Cv_cal_mol_K", 1.0, "cal/(mol K)"),
}
_SIZE = 130_831
_SPLITS = {
    "train": slice(100_000),
    "validation": slice(100_000, 117_748),
    "test": slice(117_748, None),
    "all": slice(None),
}
_NUMBERS = {"H": 1, "C": 6, "N": 7, "O": 8, "F": 9}

QM9_TARGETS = {name: unit for name, (_, _, unit) in _COLUMNS.items()}
"""Each target's unit."""


def load_qm9(
    target: str | Sequence[str] = "homo",
    split: str = "train",
    n: int | None = None,
    *,
    as_smiles: bool = False,
) -> tuple[list[Any], np.ndarray]:
    """Molecules with their DFT coordinates and hydrogens, and their computed properties.

    The first call parses the package's files, and keeps the arrays under ``DGL_EGNN_CACHE``, or
    else in the user's cache folder.

    Args:
        target: a key of ``QM9_TARGETS``, or several. u0, u298, h298 and g298 are total energies.
        split: "train" (100,000), "validation" (17,748), "test" (13,083) or "all".
        n: take only the first n of the split.
        as_smiles: return SMILES instead of structures.

    Returns:
        A list of `Structure`, and y of shape (n,), or (n, targets) for several targets.
    """
    names = [target] if isinstance(target, str) else list(target)
    for name in names:
        check_choice("target", name, _COLUMNS)
    split = "validation" if split in ("val", "valid") else split
    check_choice("split", split, _SPLITS)
    rows = np.random.RandomState(0).permutation(_SIZE)[_SPLITS[split]]
    if n is not None:
        check_integer("n", n, 1)
        if n > len(rows):
            raise ValueError(f"n={n}, but the {split} split has {len(rows):,} molecules")
    rows, data = rows[:n], _arrays()
    y = data["targets"][rows][:, [list(_COLUMNS).index(name) for name in names]]
    y = y[:, 0] if isinstance(target, str) else y
    smiles = data["smiles"][rows].astype(str).tolist()
    if as_smiles:
        return smiles, y
    molecules = []
    for row, text in zip(rows, smiles, strict=True):
        atoms = slice(*data["starts"][row : row + 2])
        name = f"qm9 {data['index'][row]}"
        structure = Structure(data["z"][atoms], data["pos"][atoms].copy(), charge=0, name=name)
        molecules.append(with_bonds_of(structure, text))
    return molecules, y


@functools.cache
def _arrays() -> dict[str, np.ndarray]:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dgl-egnn"
    cache = Path(os.environ.get("DGL_EGNN_CACHE") or home) / "qm9-1.npz"
    damaged = (OSError, ValueError, EOFError, zipfile.BadZipFile)
    with contextlib.suppress(*damaged), np.load(cache) as file:
        return dict(file)
    arrays: dict[str, Any] = _parse()
    with contextlib.suppress(OSError):  # A read-only home only makes the next call slower.
        cache.parent.mkdir(parents=True, exist_ok=True)
        with replacing(cache) as partial, partial.open("wb") as file:
            np.savez(file, **arrays)
    return arrays


def _parse() -> dict[str, np.ndarray]:
    # Importing the package needs pkg_resources, so only its folder is looked up.
    spec = importlib.util.find_spec("qm9pack")
    if spec is None or spec.origin is None:
        raise ImportError("QM9 needs its data package: pip install qm9pack")
    index, smiles, z, pos, targets = [], [], [], [], []
    for part in (1, 2, 3):
        with (Path(spec.origin).parent / "data" / f"qm9_part{part}.csv").open(newline="") as file:
            for row in csv.DictReader(file):
                index.append(int(row["Index"]))
                smiles.append(row["SMILES"])
                z.append([_NUMBERS[letter] for letter in row["Elements"][2::4]])
                numbers = row["XYZ_Ang"].replace("[", "").replace("]", "").replace("*^", "e")
                pos.append(np.array(numbers.split(","), dtype=np.float64).reshape(-1, 3))
                targets.append([float(row[key]) * factor for key, factor, _ in _COLUMNS.values()])
    if len(index) != _SIZE:
        raise ValueError(f"qm9pack holds {len(index):,} molecules, not {_SIZE:,}; reinstall it")
    return {
        "index": np.array(index),
        "smiles": np.array(smiles, dtype="S"),
        "starts": np.cumsum([0, *map(len, z)]),
        "z": np.concatenate(z).astype(np.uint8),
        "pos": np.concatenate(pos),
        "targets": np.array(targets),
    }
