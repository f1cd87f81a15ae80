"""``dgl-egnn info``"""

import platform
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import click

from dgl_egnn import __version__


@click.command("info")
@click.argument("model", required=False, type=click.Path(exists=True, dir_okay=False))
def command(model: Path | None) -> None:
    """Show the versions and the kernel in use, and what MODEL holds."""
    import torch

    from dgl_egnn._dgl import dgl
    from dgl_egnn.kernels import _library

    lines = {"dgl-egnn": __version__, "python": platform.python_version(), "dgl": dgl.__version__}
    lines |= {name: version(name) for name in ("torch", "rdkit", "scikit-learn")}
    lines["kernel"] = f"{_library.backend()} (available: {', '.join(_library.available())})"
    lines["threads"] = str(torch.get_num_threads())
    if model is not None:
        from dgl_egnn import load

        estimator = load(model)
        state = estimator._state
        shape = state.model.architecture
        lines |= {
            "model": f"{shape.model}, width {shape.hidden_size}, depth {shape.num_layers}, "
            f"ensemble of {len(state.model.members)}",
            "task": f"{state.model.task}: {', '.join(estimator.target_names_)}",
            "molecules": f"{state.evidence.m:,} trained on, {len(estimator.held_out_):,} held out",
            "elements": ", ".join(map(str, estimator.elements_)),
            "featurizer": ", ".join(f"{k}={v}" for k, v in asdict(state.settings).items()),
        }
    for name, text in lines.items():
        click.echo(f"{name:<13}{text}")
