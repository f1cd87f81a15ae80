"""``dgl-egnn predict``"""

import re
import warnings
from pathlib import Path
from typing import Any

import click

from dgl_egnn.cli import _options


def _shard(_: Any, __: Any, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if match is None or int(match[1]) >= int(match[2]):
        raise click.BadParameter(f"{text!r} is not I/N with I from 0 to N - 1")
    return int(match[1]), int(match[2])


@click.command("predict")
@_options.model
@_options.data
@click.option("-o", "--output", type=Path, help="The CSV file to write. Default: the screen.")
@click.option(
    "--coverage",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Add conformal intervals or label sets, such as 0.9.",
)
@click.option("--applicability", is_flag=True, help="Add how like the training set each row is.")
@click.option("--shard", callback=_shard, help="I/N: only rows I, I + N, I + 2N and so on.")
@_options.jobs
@_options.reading
def command(
    model: Path,
    data: Path,
    output: Path | None,
    coverage: float | None,
    applicability: bool,
    shard: tuple[int, int] | None,
    jobs: int,
    decimal: str | None,
    **reading: Any,
) -> None:
    """Write DATA's rows with MODEL's predictions, or the reason for none.

    A run that was killed goes on where it stopped.
    """
    if output is not None:
        _options.check_output(output, data, model)
    from dgl_egnn_adapters.io import iter_records

    from dgl_egnn.workflows.screening import Screen

    files = [(str(p.resolve()), p.stat().st_size, p.stat().st_mtime_ns) for p in (model, data)]
    job = repr([files, coverage, applicability, shard, decimal, reading])
    estimator = _options.open_model(model, jobs).set_params(verbose=0)
    screen = Screen(estimator, job, coverage, applicability, shard, decimal)
    summary = screen.run(iter_records(data, parse=False, **reading), output)
    for note, (count, first) in summary.notes.items():
        others = f" and {count - 1:,} more" if count > 1 else ""
        warnings.warn(f"row {first}{others}: {note}", stacklevel=1)
    failed = f"; {summary.failed:,} have no value (see the error column)" if summary.failed else ""
    resumed = f", {summary.resumed:,} of them from an earlier run" if summary.resumed else ""
    click.echo(f"Wrote {summary.rows:,} rows{resumed}{failed}.", err=True)
