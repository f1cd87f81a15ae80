"""DimeNet++."""

from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, silu

from dgl_egnn.graph.edges import Edges, as_edges
from dgl_egnn.graph.triplets import Triplets
from dgl_egnn.nn._base import Layer, check_rows, check_sizes, checked_edge_feat
from dgl_egnn.nn._bessel import (
    bessel_basis,
    polynomial_envelope,
    spherical_bessel_basis,
    zonal_harmonics,
)
from dgl_egnn.nn._geometric import EmbeddingBackbone, dense, polar, require_positive


class _Bases(NamedTuple):
    triplets: Triplets
    radial: Tensor  # (E, num_radial)
    spherical: Tensor  # (E, num_spherical, num_radial): the 2D basis's factor from d_kj
    angular: Tensor  # (T, num_spherical): its factor from the angle


class _Residual(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.first, self.second = dense(size, size), dense(size, size, gain=0.5)

    def forward(self, m: Tensor) -> Tensor:
        return m + silu(self.second(silu(self.first(m))))


class _Output(nn.Module):
    """Turns edge states into node features."""

    def __init__(self, size: int, num_radial: int, width: int, depth: int, scale: float) -> None:
        super().__init__()
        self.scale = scale
        self.radial = dense(num_radial, size, bias=False)
        steps: list[nn.Module] = [dense(size, width, bias=False)]
        for _ in range(depth):
            steps += [dense(width, width, gain=1.4), nn.SiLU()]
        self.phi = nn.Sequential(*steps, dense(width, size, bias=False, gain=0.5))

    def forward(self, edges: Edges, radial: Tensor, m: Tensor) -> Tensor:
        return self.phi(edges.sum(self.radial(radial) * m) * self.scale)


class DimeNetConv(Layer):
    """An interaction block of DimeNet++ and its output block (Gasteiger et al. 2020).

    Its state lives on the edges::

        t_ji = Σ_{k≠i} σ(W_down (σ(W m_kj) ⊙ W e(d_kj))) ⊙ W a(d_kj, ∠kji)
        m_ji ← residual blocks of m_ji and σ(W m_ji) + σ(W_up t_ji)
        out_i = φ(Σ_j W e(d_ji) ⊙ m_ji)

    e is the radial Bessel basis, and a the spherical Fourier–Bessel basis. The frequencies of e
    stay at nπ, where the paper starts them and then trains them. No rotation, reflection or
    translation changes the layer.

    Args:
        size: width of m and of the output.
        cutoff: where both bases fade to zero, in Å.
        num_radial, num_spherical: sizes of the bases.
        basis_size: rank of the maps from the bases.
        triplet_size: width of t; a quarter of ``size``, and at least 8, if None.
        output_size: width inside φ; ``size`` if None.
        num_before_skip, num_after_skip, num_output_layers: depths.
        message_scale: a constant factor on both sums. The paper has 1.
    """

    roles = dict.fromkeys(
        ("own", "other", "radial", "spherical", "down", "up", "before", "skip", "after"), "message"
    )

    def __init__(
        self,
        size: int,
        *,
        cutoff: float = 5.0,
        num_radial: int = 6,
        num_spherical: int = 7,
        basis_size: int = 8,
        triplet_size: int | None = None,
        output_size: int | None = None,
        num_before_skip: int = 1,
        num_after_skip: int = 2,
        num_output_layers: int = 3,
        message_scale: float = 0.25,
    ) -> None:
        super().__init__()
        check_sizes(1, size=size, num_radial=num_radial, num_spherical=num_spherical)
        narrow = max(size // 4, 8) if triplet_size is None else triplet_size
        wide = size if output_size is None else output_size
        check_sizes(1, basis_size=basis_size, triplet_size=narrow, output_size=wide)
        check_sizes(0, num_before_skip=num_before_skip, num_after_skip=num_after_skip)
        check_sizes(0, num_output_layers=num_output_layers)
        require_positive(cutoff=cutoff, message_scale=message_scale)
        self.size, self.cutoff, self.message_scale = size, cutoff, message_scale
        self.num_radial, self.num_spherical = num_radial, num_spherical
        self.own, self.other = dense(size, size), dense(size, size)
        self.radial = nn.Sequential(
            dense(num_radial, basis_size, bias=False, gain=0.5), dense(basis_size, size, bias=False)
        )
        self.spherical = nn.Sequential(
            dense(num_spherical * num_radial, basis_size, bias=False, gain=0.5),
            dense(basis_size, narrow, bias=False),
        )
        self.down, self.up = dense(size, narrow, bias=False), dense(narrow, size, bias=False)
        self.before = nn.Sequential(*(_Residual(size) for _ in range(num_before_skip)))
        self.skip = dense(size, size)
        self.after = nn.Sequential(*(_Residual(size) for _ in range(num_after_skip)))
        self._output_shape = size, num_radial, wide, num_output_layers, message_scale
        self.output = _Output(*self._output_shape)

    def forward(self, graph: Any, edge_state: Tensor, pos: Tensor) -> tuple[Tensor, Tensor]:
        """Return the new (E, size) edge states, and (N, size) features of the nodes.

        Args:
            graph: a homogeneous DGLGraph, which is left untouched.
            edge_state: (E, size).
            pos: (N, 3), in Å.
        """
        edges = as_edges(graph, edge_state.device)
        check_rows("edge_state", edge_state, len(edges), self.size)
        return self._update(edges, self._bases(edges, pos), edge_state)

    def _bases(self, edges: Edges, pos: Tensor) -> _Bases:
        check_rows("pos", pos, edges.num_src, 3)
        triplets = Triplets(edges)
        length, unit = polar(edges.vectors(pos))
        x = length / self.cutoff
        envelope = polynomial_envelope(x).unsqueeze(1)
        spherical = spherical_bessel_basis(x, self.num_spherical, self.num_radial)
        # The angle itself is never formed: its derivative is infinite at collinear atoms.
        cosine = (unit.index_select(0, triplets.first) * unit.index_select(0, triplets.second)).sum(
            1
        )
        return _Bases(
            triplets,
            bessel_basis(x, self.num_radial) * envelope,
            spherical * envelope.unsqueeze(2),
            zonal_harmonics(cosine, self.num_spherical) * triplets.onward.unsqueeze(1),
        )

    def _update(self, edges: Edges, bases: _Bases, m: Tensor) -> tuple[Tensor, Tensor]:
        sent = silu(self.down(silu(self.other(m)) * self.radial(bases.radial)))
        # The 2D basis is a product, so its radial factor meets the weights once an edge, and
        # only the angular factor is left for the triplets.
        low, high = cast(list[nn.Linear], list(self.spherical))
        weight = (high.weight @ low.weight).unflatten(1, (self.num_spherical, self.num_radial))
        filters = linear(bases.spherical.flatten(1), torch.block_diag(*weight.unbind(1)))
        filters = filters.unflatten(1, (self.num_spherical, len(weight)))
        total = bases.triplets.sum(bases.angular, filters * sent.unsqueeze(1))
        mixed = self.before(silu(self.own(m)) + silu(self.up(total * self.message_scale)))
        m = self.after(m + silu(self.skip(mixed)))
        return m, self.output(edges, bases.radial, m)


class DimeNet(EmbeddingBackbone):
    """DimeNet++: an embedding block and a stack of :class:`DimeNetConv`, whose options it takes.

    Edge features enter the embedding block. The result is the sum of all output blocks and of
    the atom's own embedding, without which all isolated atoms would look alike.
    """

    def __init__(
        self,
        in_size: int,
        hidden_size: int,
        num_layers: int,
        edge_feat_size: int = 0,
        *,
        cutoff: float = 5.0,
        num_radial: int = 6,
        num_spherical: int = 7,
        basis_size: int = 8,
        triplet_size: int | None = None,
        output_size: int | None = None,
        num_before_skip: int = 1,
        num_after_skip: int = 2,
        num_output_layers: int = 3,
        message_scale: float = 0.25,
    ) -> None:
        super().__init__(in_size, hidden_size, num_layers, edge_feat_size)
        layers = [
            DimeNetConv(
                hidden_size,
                cutoff=cutoff,
                num_radial=num_radial,
                num_spherical=num_spherical,
                basis_size=basis_size,
                triplet_size=triplet_size,
                output_size=output_size,
                num_before_skip=num_before_skip,
                num_after_skip=num_after_skip,
                num_output_layers=num_output_layers,
                message_scale=message_scale,
            )
            for _ in range(num_layers)
        ]
        self.embed_radial = dense(num_radial + edge_feat_size, hidden_size)
        self.embed_edge = dense(3 * hidden_size, hidden_size)
        self.embed_output = _Output(*layers[0]._output_shape)
        self.layers = nn.ModuleList(layers)

    def encode(self, edges: Edges, feat: Tensor, pos: Tensor, edge_feat: Tensor | None) -> Tensor:
        layers = cast(list[DimeNetConv], list(self.layers))
        edge_feat = checked_edge_feat(edge_feat, edges, self.edge_feat_size)
        bases = layers[0]._bases(edges, pos)
        h = self._embedded(feat)
        inputs = bases.radial if edge_feat is None else torch.cat([bases.radial, edge_feat], dim=1)
        w_dst, w_src, w_edge = self.embed_edge.weight.chunk(3, dim=1)
        ends = edges.add_ends(linear(h, w_src), linear(h, w_dst, self.embed_edge.bias))
        m = silu(ends + linear(silu(self.embed_radial(inputs)), w_edge))
        out = h + self.embed_output(edges, bases.radial, m)
        for layer in layers:
            m, contribution = layer._update(edges, bases, m)
            out = out + contribution
        return out
