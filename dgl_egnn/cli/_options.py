"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

model = click.argument("model", type=_FILE)
data = click.argument("data", type=_FILE)
jobs = click.option(
    "--jobs", "--n-jobs", "jobs", default=-1, help="Processes that featurize. Default: all cores."
)
targets = click.option(
    "--target", "targets", multiple=True, help="The measured column, if not named as in training."
)


def reading(command: Callable[..., Any]) -> Callable[..., Any]:
    """Options for what a file leaves ambiguous. They reach the command as ``**reading``."""
    for name, text in (
        ("--decimal", "The decimal mark: . or ,"),
        ("--sheet", "The workbook's sheet."),
        ("--encoding", "The text's encoding."),
        ("--delimiter", "The character between cells."),
        ("--smiles-column", "The column of molecules."),
        ("--format", "The file's format, such as csv or sdf."),
    ):
        command = click.option(name, help=text)(command)
    return command


def check_output(output: Path, *inputs: Path) -> None:
    """Fail before the work, not after it."""
    if not output.resolve().parent.is_dir():
        raise click.UsageError(f"cannot write {output}: its folder does not exist")
    if output.is_dir():
        raise click.UsageError(f"cannot write {output}: it is a folder")
    if output.is_file() and any(output.samefile(path) for path in inputs):
        raise click.UsageError(f"writing {output} would destroy the input; choose another name")


def open_model(path: Path, jobs: int) -> Any:
    """A saved model that goes on past rows it cannot use."""
    from dgl_egnn import load

    return load(path).set_params(on_invalid="nan", n_jobs=jobs, verbose=None)


def open_measured(
    estimator: Any, path: Path, targets: tuple[str, ...], reading: dict[str, Any]
) -> tuple[Any, Any]:
    """A file's X and y, for a fitted model."""
    from dgl_egnn_adapters.io import read_molecules

    from dgl_egnn.workflows import datafile

    table = read_molecules(path, parse=False, **reading)
    X = datafile.inputs(table, estimator._state.schema.extra_names)
    return X, datafile.labels(table, targets or estimator.target_names_, estimator)
