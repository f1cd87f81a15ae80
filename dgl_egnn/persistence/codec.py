"""A quantized model as a short, prefix-free string, for the compression certificate.

The string is a length, then a compressed description of all but the weights, then the weights
as whole multiples of one step, in Golomb-Rice codes. A reader knows where each part ends from
what came before, so no string begins another.
"""

import json
import zlib
from collections.abc import Iterator
from dataclasses import astuple
from typing import Any

import numpy as np
import torch

from dgl_egnn.featurize.settings import Settings
from dgl_egnn.fitted.model import Model
from dgl_egnn.fitted.scaling import Scaling
from dgl_egnn.fitted.state import State
from dgl_egnn.nn._network import Architecture, Network

# Words that descriptions often hold. They are fixed here, so they cost no bits.
_DICTIONARY = (
    b'"multiclass""multilabel""atomwise""mean""sum""complete""element"'
    b'["regression",["egnn",{"epsilon":1.0,"message_size":32,"embed":false,"residual":true,'
    b'"num_radial":12,"cutoff":5.0,"squared_distance":false,"update_coords":false,'
    b'"normalize":true,"message_scale":0.3},1,"both",0,0,0,{"head_size":null,"table_size":256,'
    b'"table_share":0.5,"table_dropout":0.15}],[1,6,7,8,9],0,1,'
    b'["chemistry",true,"radius",5.0,12,false,"etkdg",1,[],false,0],null,null,'
)
_ORDER_BITS = 4


def encode(state: State, caps: np.ndarray | None, step: float) -> bytes:
    """Everything that the predictions and the loss depend on, with weights rounded to ``step``."""
    model, scaling = state.model, state.model.scaling
    offsets = np.vstack([scaling.shift, scaling.reference])
    scale = _short(scaling.scale)
    description = [
        model.task,
        astuple(model.architecture),
        model.elements,
        model.charge_powers,
        len(model.members),
        astuple(state.settings),
        state.schema.classes,
        state.schema.trained_classes,
        None if caps is None else _short(caps),
        scale,
        [[int(v) for v in row] for row in np.round(offsets / scale * 100)],
        step,
    ]
    packer = zlib.compressobj(9, wbits=-15, zdict=_DICTIONARY)
    text = packer.compress(json.dumps(description, separators=(",", ":")).encode()) + packer.flush()
    bits = []
    for member in model.members:
        for values in member.parameters():
            bits.append(_rice(np.round(values.detach().cpu().numpy().ravel() / step)))
        for buffer in member.buffers():  # Scalers, as the upper half of each float32.
            halves = buffer.cpu().bfloat16().view(torch.int16).numpy().astype(">i2")
            bits.append(np.unpackbits(halves.view(np.uint8)))
    return len(text).to_bytes(2, "big") + text + np.packbits(np.concatenate(bits)).tobytes()


def decode(code: bytes) -> tuple[Model, Settings, np.ndarray | None]:
    """The model, its featurizer and the caps, from the string alone."""
    end = 2 + int.from_bytes(code[:2], "big")
    text = zlib.decompressobj(-15, zdict=_DICTIONARY).decompress(code[2:end])
    task, shape, elements, powers, count, settings, _, _, caps, scale, offsets, step = json.loads(
        text
    )
    architecture = Architecture(*shape)
    bits = iter(np.unpackbits(np.frombuffer(code[end:], np.uint8)).tolist())
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        members = [Network(architecture).float().eval() for _ in range(count)]
        for member in members:
            for values in member.parameters():
                order = _read(bits, _ORDER_BITS)
                whole = [_read_rice(bits, order) for _ in range(values.numel())]
                values.copy_(step * torch.tensor(whole).view_as(values))
            for buffer in member.buffers():
                halves = np.array([_read(bits, 16) for _ in range(buffer.numel())], np.uint32)
                buffer.copy_(torch.from_numpy((halves << 16).view(np.float32)))
    offsets = np.array(offsets, dtype=np.float64) * scale / 100
    scaling = Scaling(offsets[0], np.array(scale), offsets[1:])
    model = Model(task, architecture, elements, powers, scaling, members)
    return model, Settings(*settings), None if caps is None else np.array(caps)


def _short(values: np.ndarray) -> list[Any]:
    return [float(f"{value:.4g}") for value in values]


def _rice(values: np.ndarray) -> np.ndarray:
    """The best order k, then each value as a quotient in unary and k low bits."""
    whole = values.astype(np.int64)
    folded = np.where(whole > 0, 2 * whole - 1, -2 * whole)
    order = min(range(2**_ORDER_BITS), key=lambda k: (folded >> k).sum() + k * len(folded))
    ends = _ORDER_BITS + np.cumsum((folded >> order) + 1 + order)
    bits = np.zeros(ends[-1], np.uint8)
    bits[:_ORDER_BITS] = order >> np.arange(_ORDER_BITS)[::-1] & 1
    bits[ends - order - 1] = 1
    for place in range(order):
        bits[ends - 1 - place] = folded >> place & 1
    return bits


def _read(bits: Iterator[int], count: int) -> int:
    value = 0
    for _ in range(count):
        value = 2 * value + next(bits)
    return value


def _read_rice(bits: Iterator[int], order: int) -> int:
    quotient = 0
    while not next(bits):
        quotient += 1
    folded = quotient << order | _read(bits, order)
    return (folded + 1) // 2 if folded % 2 else -folded // 2
