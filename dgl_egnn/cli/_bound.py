"""``dgl-egnn bound``"""

from pathlib import Path

import click

from dgl_egnn.cli import _options


@click.command("bound")
@_options.model
@click.option("--delta", default=0.05, show_default=True, help="The chance that a guarantee fails.")
def command(model: Path, delta: float) -> None:
    """Print MODEL's held-out certificate and its generalization bound."""
    estimator = _options.open_model(model, jobs=1)
    if len(estimator._state.evidence.held_out_y):
        click.echo(f"{estimator.certify(delta=delta)}\n")
    click.echo(estimator.bound(delta))
