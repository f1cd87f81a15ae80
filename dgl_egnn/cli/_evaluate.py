"""``dgl-egnn evaluate``"""

import warnings
from pathlib import Path
from typing import Any

import click

from dgl_egnn.cli import _options


@click.command("evaluate")
@_options.model
@_options.data
@_options.targets
@_options.jobs
@_options.reading
def command(model: Path, data: Path, targets: tuple[str, ...], jobs: int, **reading: Any) -> None:
    """Compare MODEL's predictions with the measurements in DATA."""
    from dgl_egnn.workflows.evaluation import Evaluation

    estimator = _options.open_model(model, jobs)
    evaluation = Evaluation.of(
        estimator, *_options.open_measured(estimator, data, targets, reading)
    )
    if seen := evaluation.trained_on.sum():
        warnings.warn(f"the model was trained on {seen:,} of these molecules", stacklevel=1)
    for name, values in evaluation.metrics().items():
        count = values.pop("n")
        figures = "".join(f", {key} {value:.4g}" for key, value in values.items())
        click.echo(f"{name}: {count:,.0f} of {len(evaluation.y):,} rows{figures}")
