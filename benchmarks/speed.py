"""A training step and inference beside the peers, on the first 96 QM9 molecules.

Graphs are complete, with hydrogens. Contestants take turns, and each one's best time counts.
"""

import argparse
import os
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.records import processor
from dgl_egnn._dgl import dgl
from dgl_egnn.adapters import to_graph
from dgl_egnn.datasets import load_qm9
from dgl_egnn.kernels import backend
from dgl_egnn.nn import EGNNConv


class Stack(nn.Module):
    """The same network around either layer: an embedding, the layers, a mean and a linear map."""

    def __init__(self, layer: Any, features: int, width: int, depth: int) -> None:
        super().__init__()
        self.embed, self.out = nn.Linear(features, width), nn.Linear(width, 1)
        self.layers = nn.ModuleList(layer(width, width, width) for _ in range(depth))

    def forward(self, graph: Any) -> Tensor:
        h, x = self.embed(graph.ndata["feat"]), graph.ndata["pos"]
        for layer in self.layers:
            h, x = layer(graph, h, x)
        return dgl.ops.segment_reduce(graph.batch_num_nodes(), self.out(h), "mean")


def jobs(model: nn.Module, graph: Any, kernel: str) -> dict[str, Callable[[], None]]:
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)

    def train() -> None:
        os.environ["DGL_EGNN_KERNEL"] = kernel
        optimizer.zero_grad()
        # A new graph object each step, as in real training, so that nothing stays cached.
        model(graph.local_var()).square().mean().backward()
        optimizer.step()

    @torch.no_grad()
    def infer() -> None:
        os.environ["DGL_EGNN_KERNEL"] = kernel
        model(graph.local_var())

    return {"training": train, "inference": infer}


def best_times(runs: dict[Any, Callable[[], None]], rounds: int) -> dict[Any, float]:
    """Milliseconds."""
    best = dict.fromkeys(runs, float("inf"))
    for _ in range(rounds):
        for name, run in runs.items():
            for _ in range(2):
                start = time.perf_counter()
                run()
                best[name] = min(best[name], 1000 * (time.perf_counter() - start))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=["16x5", "48x5", "64x5", "100x5", "128x7"])
    parser.add_argument("--rounds", type=int, default=4)
    args = parser.parse_args()
    molecules, _ = load_qm9(n=96)
    graph = dgl.batch([to_graph(m, features="element", graph="complete") for m in molecules])
    kernel = backend()
    print(f"{processor()}, {torch.get_num_threads()} threads, kernel {kernel}")
    print(f"{graph.num_nodes():,} atoms, {graph.num_edges():,} edges; times in ms\n")
    print("| Width, depth | Job | dgl.nn.EGNNConv | Reference path | Fused | Against DGL |")
    print("|---" * 6 + "|")
    for size in args.sizes:
        width, depth = map(int, size.split("x"))
        runs = {}
        for name, layer, path in [
            ("dgl", dgl.nn.EGNNConv, kernel),
            ("reference", EGNNConv, "reference"),
            ("fused", EGNNConv, kernel),
        ]:
            torch.manual_seed(0)
            model = Stack(layer, graph.ndata["feat"].shape[1], width, depth)
            runs |= {(job, name): run for job, run in jobs(model, graph, path).items()}
        best = best_times(runs, args.rounds)
        for job in ("training", "inference"):
            theirs, plain, ours = (best[job, name] for name in ("dgl", "reference", "fused"))
            cells = f"{theirs:.1f} | {plain:.1f} | {ours:.1f} | {theirs / ours:.1f}×"
            print(f"| {width}, {depth} | {job} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
