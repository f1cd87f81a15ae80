"""Featurizing many molecules, in order and in parallel."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from dgl_egnn_adapters.convert import as_structure
from dgl_egnn_adapters.errors import MoleculeError
from dgl_egnn_adapters.structure import Structure
from joblib import Parallel, delayed, effective_n_jobs
from tqdm.auto import tqdm

from dgl_egnn.featurize.inputs import is_dgl_graph, label_of
from dgl_egnn.featurize.molecule import featurize_all
from dgl_egnn.featurize.settings import Settings
from dgl_egnn.graph.molecule import FeaturizedMolecule

_CHUNK = 32  # Molecules a task: about half a second of work.


def to_structure(item: Any) -> Structure:
    """Any kind of molecule that X may hold, except one already featurized."""
    if isinstance(item, MoleculeError):  # A file's unreadable record.
        raise item
    if is_dgl_graph(item):
        from dgl_egnn.featurize.dgl_graphs import from_graph

        return from_graph(item)
    return as_structure(item)


def featurize_rows(
    items: Sequence[Any],
    settings: Settings,
    cache: str | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> list[FeaturizedMolecule]:
    """One result an item. Failures are marked, not raised."""
    for row, item in enumerate(items):
        if isinstance(item, FeaturizedMolecule) and item.settings != settings:
            ours, theirs = asdict(settings), asdict(item.settings)
            changes = [f"{k}={theirs[k]!r}, not {v!r}" for k, v in ours.items() if theirs[k] != v]
            raise ValueError(f"row {row} was featurized with {'; '.join(changes)}")
    results = list(items)
    rows = [row for row, item in enumerate(items) if not isinstance(item, FeaturizedMolecule)]
    work = {row: _portable(items[row]) for row in rows}
    chunks = [rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK)]
    tasks = (
        delayed(featurize_all)([work[row] for row in chunk], settings, cache) for chunk in chunks
    )
    workers = 1 if len(chunks) < 2 else effective_n_jobs(n_jobs)
    quiet = not verbose or len(chunks) < 2
    with tqdm(total=len(rows), desc="Featurizing", unit="mol", disable=quiet, leave=False) as bar:
        for chunk, done in zip(
            chunks, Parallel(workers, return_as="generator")(tasks), strict=True
        ):
            for row, molecule in zip(chunk, done, strict=True):
                molecule.settings = settings  # One shared copy, not one a task.
                molecule.source = work[row][0]
                results[row] = molecule
            bar.update(len(chunk))
    return results


def _portable(item: Any) -> tuple[Any, str]:
    """What a worker needs. Pickling a Mol would round its coordinates, so it is converted here."""
    if isinstance(item, str):
        return item, label_of(item)
    try:
        structure = to_structure(item)
    except MoleculeError as error:
        return error, label_of(item)
    return structure, label_of(structure if structure.name else item)
