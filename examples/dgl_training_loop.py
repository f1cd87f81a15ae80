"""The layer and the regularizer inside an ordinary DGL training loop.

python examples/dgl_training_loop.py [MOLECULES]
"""

import sys

import torch

# This import comes before `import dgl`: it lets DGL 2.x load beside a current torch.
from dgl_egnn.nn import EGNNConv

# isort: split
import dgl

from dgl_egnn.adapters import to_graph
from dgl_egnn.datasets import load_qm9
from dgl_egnn.spectral import SpectralRegularizer


class Model(torch.nn.Module):
    def __init__(self, in_size: int, width: int = 32) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(
            [EGNNConv(in_size, width, width), EGNNConv(width, width, width)]
        )
        self.out = torch.nn.Linear(width, 1)

    def forward(self, graph: dgl.DGLGraph) -> torch.Tensor:
        h, x = graph.ndata["feat"], graph.ndata["pos"]
        for layer in self.layers:
            h, x = layer(graph, h, x)
        with graph.local_scope():
            graph.ndata["h"] = h
            return self.out(dgl.mean_nodes(graph, "h")).squeeze(1)


torch.manual_seed(0)
molecules, y = load_qm9("lumo", n=int(sys.argv[1]) if len(sys.argv) > 1 else 500)
graphs = [to_graph(molecule) for molecule in molecules]
labels = torch.tensor((y - y.mean()) / y.std(), dtype=torch.float32)

model = Model(graphs[0].ndata["feat"].shape[1])
regularizer = SpectralRegularizer(model)
optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
for epoch in range(15):
    total = 0.0
    for rows in torch.randperm(len(graphs)).split(16):
        mse = (model(dgl.batch([graphs[row] for row in rows])) - labels[rows]).square().mean()
        optimizer.zero_grad()
        (mse + 1e-3 * regularizer()).backward()
        optimizer.step()
        total += mse.item() * len(rows)
    print(f"epoch {epoch + 1}: MSE {total / len(graphs):.3f}")
