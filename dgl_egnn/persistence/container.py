"""A safetensors file with a versioned, checksummed JSON header. Reading one never runs code."""

import hashlib
import json
import os
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from dgl_egnn import __version__
from dgl_egnn._files import replacing

FORMAT_VERSION = 1
Arrays = dict[str, np.ndarray]


class ModelFileError(ValueError):
    """A model file or checkpoint is damaged, of another kind, or from a newer version."""


def pack(kind: str, header: dict[str, Any], arrays: Arrays) -> bytes:
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps(header)
    metadata = {
        "format": f"dgl-egnn {kind}",
        "format_version": str(FORMAT_VERSION),
        "written_by": __version__,
        "header": text,
        "sha256": _checksum(text, arrays),
    }
    return safetensors.numpy.save(arrays, metadata)


def unpack(kind: str, data: bytes, name: str) -> tuple[dict[str, Any], Arrays]:
    """``name`` is what errors call the file."""
    try:
        metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
        found, version = metadata["format"], int(metadata["format_version"])
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ModelFileError(f"{name} is damaged, or is not a dgl-egnn {kind}") from None
    if found != f"dgl-egnn {kind}":
        raise ModelFileError(f"{name} is not a dgl-egnn {kind}: it says it is a {found!r}")
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"{name} has format version {version}, newer than the {FORMAT_VERSION} that "
            f"dgl-egnn {__version__} reads; upgrade dgl-egnn"
        )
    try:
        arrays = safetensors.numpy.load(data)
        intact = version >= 1 and metadata["sha256"] == _checksum(metadata["header"], arrays)
        header = json.loads(metadata["header"])
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise ModelFileError(f"{name} is damaged or cut short ({error})") from None
    if not intact:
        raise ModelFileError(f"{name} is damaged: its checksum does not match")
    return header, arrays


def write(path: str | os.PathLike[str], data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)


def _checksum(text: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        array = arrays[name]
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
