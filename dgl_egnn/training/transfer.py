"""Starting a network from an earlier one."""

import torch

from dgl_egnn.nn._network import Network


def inherit(
    network: Network, earlier: Network, in_size: int, added: int, keep_outputs: bool
) -> None:
    """Copy the earlier weights, scalers included.

    Args:
        in_size, added: the earlier number of node features, and how many were appended for new
            elements. Their weights start at zero.
        keep_outputs: whether the targets are the same; if not, the last maps stay as drawn.
    """
    last = [part[-1] for part in (network.head.phi_out, network.head.table) if part is not None]
    fresh = set() if keep_outputs else {id(p) for part in last for p in part.parameters()}
    old = earlier.state_dict()
    with torch.no_grad():
        for name, new in network.state_dict(keep_vars=True).items():
            if id(new) in fresh:
                continue
            values = old[name].to(new)
            if values.shape != new.shape:
                # Node features lead a matrix's columns, once or, for both ends of an edge, twice.
                for block in range((new.shape[1] - values.shape[1]) // added):
                    cut = (block + 1) * in_size + block * added
                    zeros = values.new_zeros(len(values), added)
                    values = torch.cat([values[:, :cut], zeros, values[:, cut:]], dim=1)
            new.copy_(values)
