"""Figures 3 to 6. Each is one picture a target."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.paper.runs import Run, Runner
from benchmarks.paper.tables import MAIN_TARGETS, STRENGTHS


def _pictures(name: str, args: Namespace, panels: int) -> Iterator[tuple[Run, Any]]:
    """For each target, the basic run and the axes, which are saved once they are drawn on."""
    for target in args.targets or MAIN_TARGETS:
        figure = Figure(figsize=(4.2 * panels, 3.2), layout="constrained")
        yield Run(target, 16, 5, args.epochs or 1000, 0), figure.subplots(1, panels)
        args.output.mkdir(parents=True, exist_ok=True)
        figure.savefig(args.output / f"{name}-{target}.png", dpi=110)


def _mean(runner: Runner, run: Run, seeds: Any, key: str) -> Any:
    return np.mean([runner(replace(run, seed=seed)).get(key, np.nan) for seed in seeds], axis=0)


def _beside(ax: Any, name: str, x: Any, bound: Any, gap: Any, target: str) -> None:
    correlation = np.corrcoef(bound, gap)[0, 1]
    print(f"{target}, over {name}: Pearson r = {correlation:.2f}", flush=True)
    ax.plot(x, gap, ".-", color="C0")
    ax.set(xlabel=name, title=f"r = {correlation:.2f}")
    ax.set_ylabel("measured gap", color="C0")
    twin = ax.twinx()
    twin.plot(x, bound, ".-", color="C1")
    twin.set_ylabel("bound", color="C1")


def figure3(runner: Runner, args: Namespace) -> None:
    """The bound against the measured gap, over epochs, width and depth."""
    seeds = args.seeds or range(5)
    for run, axes in _pictures("figure3", args, 3):
        points = _mean(runner, replace(run, width=args.width or 64, curve=True), seeds, "points")
        _beside(axes[0], "epoch", *points.T, run.target)
        widths, depths = args.widths or [16, 32, 64, 128], args.depths or [1, 3, 5, 7]
        for ax, name, x, runs in [
            (axes[1], "width", widths, [replace(run, width=w, depth=3) for w in widths]),
            (axes[2], "depth", depths, [replace(run, depth=d) for d in depths]),
        ]:
            bound, gap = ([_mean(runner, r, seeds, key) for r in runs] for key in ("bound", "gap"))
            _beside(ax, name, x, bound, gap, run.target)


def figure4(runner: Runner, args: Namespace) -> None:
    """The gap with and without ε-normalization. A run that diverged leaves no point."""
    depths, seeds = args.depths or [1, 3, 5, 7], args.seeds or range(5)
    for run, ax in _pictures("figure4", args, 1):
        for epsilon, name in ((1.0, "ε = 1"), (None, "unnormalized")):
            runs = [replace(run, width=args.width or 128, depth=d, epsilon=epsilon) for d in depths]
            gaps = [_mean(runner, own, seeds, "gap") for own in runs]
            print(f"{run.target}, {name}: gaps {np.round(gaps, 2)} at depths {depths}", flush=True)
            ax.plot(depths, gaps, "o-", label=name)
        ax.set(xlabel="depth", ylabel="measured gap")
        ax.legend()


def _over_epochs(name: str, regularizer: str, runner: Runner, args: Namespace) -> None:
    for run, ax in _pictures(name, args, 1):
        run = replace(run, width=args.width or 16, regularizer=regularizer, curve=True)
        for strength in [0.0, *reversed(STRENGTHS)]:
            done = runner(replace(run, strength=strength, authors_code=True))
            print(f"{run.target}, λ = {strength:g}: test {done['test']:.2f}, gap {done['gap']:.2f}")
            ax.plot(
                *np.reshape(done.get("points", []), (-1, 3))[:, [0, 2]].T, label=f"λ = {strength:g}"
            )
        ax.set(xlabel="epoch", ylabel="measured gap", title=regularizer)
        ax.legend()


def figure5(runner: Runner, args: Namespace) -> None:
    _over_epochs("figure5", "spectral", runner, args)


def figure6(runner: Runner, args: Namespace) -> None:
    _over_epochs("figure6", "specavg", runner, args)
