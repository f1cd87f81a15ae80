"""``dgl-egnn demo``"""

import time

import click


@click.command("demo")
@click.option("--molecules", default=1000, type=click.IntRange(20), help="How many to train on.")
@click.option("--epochs", default=25, type=click.IntRange(1))
def command(molecules: int, epochs: int) -> None:
    """Train on QM9 molecules for about a minute, and show the result."""
    import numpy as np

    from dgl_egnn import EGNNRegressor
    from dgl_egnn.datasets import load_qm9
    from dgl_egnn.kernels import backend

    start = time.perf_counter()
    click.echo(f"Learning HOMO energies from {molecules:,} QM9 molecules.")
    X, y = load_qm9("homo", split="train", n=molecules)
    X_test, y_test = load_qm9("homo", split="test", n=min(molecules // 2, 2000))
    model = EGNNRegressor(epochs=epochs, random_state=0).fit(X, y)
    error = np.abs(model.predict(X_test) - y_test).mean()
    constant = np.abs(np.median(y) - y_test).mean()
    click.echo(f"\nTest MAE on {len(y_test):,} molecules: {error:.3f} eV")
    click.echo(f"A constant predictor's MAE: {constant:.3f} eV\n")
    click.echo(f"{model.certify()}\n\n{model.bound()}\n")
    click.echo(f"Kernel: {backend()}. Time: {time.perf_counter() - start:.0f} s.")
