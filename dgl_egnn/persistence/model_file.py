"""A fitted state as a header and arrays, and back."""

from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from dgl_egnn.featurize.settings import Settings
from dgl_egnn.fitted.model import Model
from dgl_egnn.fitted.scaling import Scaling
from dgl_egnn.fitted.state import Evidence, Limits, Schema, State
from dgl_egnn.nn._network import Architecture, Network
from dgl_egnn.persistence.container import Arrays, ModelFileError, pack, unpack


def encode(state: State, estimator: dict[str, Any]) -> bytes:
    """``estimator`` holds the class's name and its parameters."""
    model, evidence = state.model, asdict(state.evidence)
    arrays = {f"scaling.{name}": value for name, value in vars(model.scaling).items()}
    for name in [name for name, value in evidence.items() if isinstance(value, np.ndarray)]:
        arrays[f"evidence.{name}"] = evidence.pop(name)
    for index, member in enumerate(model.members):
        arrays |= prefixed(f"member{index}.", member.state_dict())
    header = {
        "estimator": estimator,
        "task": model.task,
        "architecture": asdict(model.architecture),
        "elements": model.elements,
        "charge_powers": model.charge_powers,
        "members": len(model.members),
        "featurizer": asdict(state.settings),
        "schema": asdict(state.schema),
        "evidence": evidence,
        "history": state.history,
        "conformer_steps": state.conformer_steps,
    }
    return pack("model", header, arrays)


def decode(data: bytes, name: str) -> tuple[State, dict[str, Any]]:
    header, arrays = unpack("model", data, name)
    try:
        architecture = Architecture(**header["architecture"])
        if architecture.num_layers * header["members"] > len(arrays):
            raise ValueError("it describes more layers than it has weights for")
        model = Model(
            task=header["task"],
            architecture=architecture,
            elements=header["elements"],
            charge_powers=header["charge_powers"],
            scaling=Scaling(**within(arrays, "scaling.")),
            members=[
                restore_network(architecture, within(arrays, f"member{index}."))
                for index in range(header["members"])
            ],
        )
        evidence = header["evidence"] | within(arrays, "evidence.")
        state = State(
            model=model,
            settings=Settings(**header["featurizer"]),
            schema=Schema(**header["schema"]),
            evidence=Evidence(**evidence | {"limits": Limits(**evidence["limits"])}),
            history=header["history"],
            conformer_steps=header["conformer_steps"],
        )
        return state, header["estimator"]
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise ModelFileError(f"{name} is damaged: {type(error).__name__}: {cause}") from None


def restore_network(architecture: Architecture, weights: Arrays) -> Network:
    # Some matrix is at least this large, so a false width cannot claim all the memory.
    if architecture.hidden_size > max(max(array.shape, default=0) for array in weights.values()):
        raise ValueError("it describes a wider network than it has weights for")
    with torch.random.fork_rng(devices=[]):
        network = Network(architecture).float()
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return network.eval()


def prefixed(prefix: str, tensors: dict[str, torch.Tensor]) -> Arrays:
    return {prefix + name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}


def within(values: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {k.removeprefix(prefix): v for k, v in values.items() if k.startswith(prefix)}
