"""A trained model: its networks, and what turns their outputs into predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit, softmax

from dgl_egnn.fitted.scaling import Scaling
from dgl_egnn.graph.molecule import FeaturizedMolecule
from dgl_egnn.graph.packed import EDGES_PER_CHUNK, Batch, Packed
from dgl_egnn.nn._network import Architecture, Network


@dataclass
class Model:
    """
    Attributes:
        task: "regression", "multiclass" or "multilabel".
        elements, charge_powers: the element features, as in `Packed`.
        members: the ensemble, whose predictions are averaged.
    """

    task: str
    architecture: Architecture
    elements: list[int]
    charge_powers: int
    scaling: Scaling
    members: list[Network]

    def pack(self, molecules: Sequence[FeaturizedMolecule], extras: np.ndarray) -> Packed:
        return Packed(molecules, extras, self.elements, self.charge_powers)

    def to(self, device: str) -> None:
        for member in self.members:
            member.to(device)

    def batches(self, data: Packed) -> Iterator[tuple[np.ndarray, np.ndarray, Batch]]:
        """Every conformer once, with its rows and its share of each row's mean."""
        device = str(next(self.members[0].parameters()).device)
        # Triplets and tensor products need far more memory an edge than the kernel does.
        for chunk in data.chunks(EDGES_PER_CHUNK if self.architecture.model == "egnn" else 4_000):
            for conformer in range(data.num_conformers[chunk].max()):
                rows = chunk[data.num_conformers[chunk] > conformer]
                yield rows, 1 / data.num_conformers[rows, None], data.batch(rows, conformer, device)

    @torch.no_grad()
    def outputs(self, data: Packed) -> np.ndarray:
        """(members, n, outputs) in the networks' units, as a mean over conformers."""
        result = np.zeros((len(self.members), len(data), self.architecture.outputs))
        for rows, share, batch in self.batches(data):
            for index, member in enumerate(self.members):
                result[index, rows] += share * member.head.mix(member(batch)).cpu().numpy()
        return result

    def convert(self, outputs: np.ndarray, data: Packed) -> np.ndarray:
        """Outputs as values in the targets' units, or as probabilities."""
        if self.task == "regression":
            return self.scaling.to_targets(outputs, data.counts)
        return softmax(outputs, axis=-1) if self.task == "multiclass" else expit(outputs)

    def predict(self, data: Packed) -> np.ndarray:
        """(members, n, outputs)."""
        return self.convert(self.outputs(data), data)

    @torch.no_grad()
    def embed(self, data: Packed) -> np.ndarray:
        """(n, size) pooled features, the members' side by side."""
        result = None
        for rows, share, batch in self.batches(data):
            pooled = [member.head.pool(member.encode(batch), batch) for member in self.members]
            joined = torch.cat(pooled, dim=1).cpu().numpy()
            if result is None:
                result = np.zeros((len(data), joined.shape[1]))
            result[rows] += share * joined
        assert result is not None
        return result

    @torch.enable_grad()
    def energies_and_forces(self, data: Packed) -> tuple[np.ndarray, list[np.ndarray]]:
        """The one target, and minus its gradient at each atom, for molecules of one conformer."""
        outputs, forces = np.zeros((len(data), 1)), []
        for rows, _, batch in self.batches(data):
            batch.pos.requires_grad_()
            mean = torch.stack([m.head.mix(m(batch)) for m in self.members]).mean(0)
            (slope,) = torch.autograd.grad(mean.sum(), batch.pos, materialize_grads=True)
            outputs[rows] = mean.detach().cpu().numpy()
            scaled = -self.scaling.scale[0] * slope.cpu().double().numpy()
            forces += np.split(scaled, np.cumsum(data.sizes[rows])[:-1])
        return self.convert(outputs, data)[:, 0], forces
