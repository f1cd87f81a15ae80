"""``dgl-egnn report``"""

from pathlib import Path
from typing import Any

import click

from dgl_egnn.cli import _options


@click.command("report")
@_options.model
@_options.data
@click.option("-o", "--output", required=True, type=Path, help="The HTML file to write.")
@_options.targets
@_options.jobs
@_options.reading
def command(
    model: Path, data: Path, output: Path, targets: tuple[str, ...], jobs: int, **reading: Any
) -> None:
    """Write one self-contained page on how MODEL does on DATA."""
    _options.check_output(output, data, model)
    from dgl_egnn._files import replacing
    from dgl_egnn.workflows.evaluation import Evaluation
    from dgl_egnn.workflows.report import render

    estimator = _options.open_model(model, jobs)
    evaluation = Evaluation.of(
        estimator, *_options.open_measured(estimator, data, targets, reading)
    )
    page = render(evaluation, f"{model.name} on {data.name}")
    with replacing(output) as path:
        path.write_text(page, encoding="utf-8")
    click.echo(f"Wrote {output}.")
