"""From per-atom features to a molecule's outputs."""

import torch
from torch import Tensor, nn

from dgl_egnn._checks import check_integer, check_number
from dgl_egnn.graph.packed import Batch
from dgl_egnn.nn._base import mlp

READOUTS = ("mean", "sum", "both", "atomwise", "dipole")
SUM_SCALE = 0.05
"""Beside a mean, a sum over atoms is scaled to be of the same size for a drug-like molecule."""
FINGERPRINT_SCALE = 0.3
"""Keeps the many fingerprint counts from drowning the descriptors."""


def squash(values: Tensor) -> Tensor:
    """A signed logarithm, which tames the long tails of counts."""
    return values.sign() * values.abs().log1p()


class Standardize(nn.Module):
    """Centres and scales columns as in the training set, and clips outliers."""

    centre: Tensor
    gain: Tensor

    def __init__(self, size: int, limit: float) -> None:
        super().__init__()
        self.limit = limit
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("gain", torch.ones(size))

    def fit(self, values: Tensor, least_spread: float) -> None:
        """A column that never varied gets no weight: nothing was learnt about it."""
        if values.shape[1]:
            spread = values.double().std(0, correction=0)
            self.centre.copy_(values.double().mean(0))
            varies = spread > 1e-6 * self.centre.abs() + 1e-30
            self.gain.copy_(torch.where(varies, 1 / spread.clamp(min=least_spread), 0))

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.centre) * self.gain).clamp(-self.limit, self.limit)


class Head(nn.Module):
    """Pools the atoms, and maps the result to the outputs with φ_out.

    With descriptors there is a second branch, an MLP on them and the fingerprint. The two are
    trained each against the labels and then mixed, so that their errors partly cancel.

    Args:
        readout: "mean", "sum" or "both" pool before φ_out. "atomwise" sums φ_out over atoms, as
            energies need. "dipole" reads φ_out as atomic charges and returns Σ q_i r_i, which
            turns with the molecule, or its length if there is one output.
        extra_size: further numbers about each molecule, given to both branches.
        table_share: the second branch's weight in the mix.
    """

    def __init__(
        self,
        in_size: int,
        outputs: int,
        readout: str,
        extra_size: int = 0,
        descriptor_size: int = 0,
        fingerprint_size: int = 0,
        *,
        head_size: int | None = None,
        table_size: int = 256,
        table_share: float = 0.5,
        table_dropout: float = 0.15,
    ) -> None:
        super().__init__()
        check_integer("table_size", table_size, 1)
        check_integer("head_size", in_size if head_size is None else head_size, 1)
        check_number("table_share", table_share, 0, 1, allow_low=True)
        check_number("table_dropout", table_dropout, 0, 1, allow_low=True)
        self.readout, self.outputs = readout, outputs
        self.table_share, self.dropout = table_share, nn.Dropout(table_dropout)
        self.extras = Standardize(extra_size, limit=100.0)
        pooled = in_size * (2 if readout == "both" else 1)
        last = 1 if readout == "dipole" else outputs
        self.phi_out = mlp(pooled + extra_size, head_size or in_size, last)
        self.table: nn.Sequential | None = None
        if descriptor_size and table_share > 0 and readout not in ("atomwise", "dipole"):
            self.descriptors = Standardize(descriptor_size, limit=5.0)
            inputs = descriptor_size + fingerprint_size + extra_size
            self.table = mlp(inputs, table_size, table_size, outputs)

    def fit_scalers(self, descriptors: Tensor, extras: Tensor) -> None:
        self.extras.fit(extras, least_spread=0.0)
        # Together they get the length of 25 inputs, or the hundreds of others would drown them.
        self.extras.gain *= max(1.0, 5 / max(extras.shape[1], 1) ** 0.5)
        if self.table is not None:
            self.descriptors.fit(squash(descriptors), least_spread=0.1)

    def pool(self, h: Tensor, batch: Batch) -> Tensor:
        total = batch.sum(h)
        if self.readout == "both":
            return torch.cat([total / batch.sizes, total * SUM_SCALE], dim=1)
        return total if self.readout == "sum" else total / batch.sizes

    def forward(self, h: Tensor, batch: Batch) -> Tensor:
        """(branches, molecules, outputs)."""
        if self.readout not in ("atomwise", "dipole"):
            pooled = self.pool(h, batch)
            return self.branches(pooled, batch.descriptors, batch.fingerprint, batch.extras)
        values = self.per_atom(h, batch)
        if self.readout == "atomwise":
            return batch.sum(values).unsqueeze(0)
        if batch.edges.offset is not None:
            raise ValueError('readout="dipole" cannot handle a periodic cell')
        # Positions are about the centroid, so moving the molecule changes nothing.
        dipole = batch.sum(values * batch.pos)
        if self.outputs == 1:
            dipole = (dipole.square().sum(1, keepdim=True) + 1e-12).sqrt()
        return dipole.unsqueeze(0)

    def per_atom(self, h: Tensor, batch: Batch) -> Tensor:
        return self.phi_out(torch.cat([h, self.extras(batch.extras)[batch.owner]], dim=1))

    def branches(
        self, pooled: Tensor, descriptors: Tensor, fingerprint: Tensor, extras: Tensor
    ) -> Tensor:
        scaled = [self.extras(extras)] if extras.shape[1] else []
        if self.table is None:
            return self.phi_out(torch.cat([pooled, *scaled], dim=1)).unsqueeze(0)
        described = [self.descriptors(squash(descriptors)), FINGERPRINT_SCALE * fingerprint.log1p()]
        first, *rest = self.table
        # Descriptors stand in for each other, but nothing stands in for a temperature.
        hidden = first(torch.cat([self.dropout(torch.cat(described, dim=1)), *scaled], dim=1))
        for step in rest:
            hidden = step(self.dropout(hidden) if isinstance(step, nn.Linear) else hidden)
        return torch.stack([self.phi_out(torch.cat([pooled, *scaled], dim=1)), hidden])

    def mix(self, branches: Tensor) -> Tensor:
        return (
            branches[0] if len(branches) == 1 else branches[0].lerp(branches[1], self.table_share)
        )
