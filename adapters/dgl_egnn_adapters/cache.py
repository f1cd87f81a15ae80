"""A disk cache of generated coordinates."""

import contextlib
import hashlib
import json
import os
import uuid
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dgl_egnn_adapters.conformers import Conformers

_DIGEST_SIZE = 32


@dataclass(frozen=True)
class ConformerCache:
    """Coordinates kept in ``folder``, one small file a molecule.

    Any number of processes may share a folder. An entry appears whole or not at all, and a
    damaged one counts as missing. An entry is a checksum, a line of JSON and raw float64 values,
    so reading one never runs code.
    """

    folder: str | os.PathLike[str]

    def get(self, key: str) -> Conformers | None:
        """The entry stored under ``key``, or None."""
        try:
            data = self._path(key).read_bytes()
            checksum, body = data[:_DIGEST_SIZE], data[_DIGEST_SIZE:]
            if checksum != _checksum(key, body):
                return None
            line, _, values = body.partition(b"\n")
            header = json.loads(line)
            pos = np.frombuffer(values, dtype="<f8").reshape(header["shape"]).astype(np.float64)
            return Conformers(pos, header["step"], tuple(header["notes"]))
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def put(self, key: str, entry: Conformers) -> None:
        """Store an entry. A folder that cannot be written costs a warning, not the run."""
        header = {"shape": entry.pos.shape, "step": entry.step, "notes": entry.notes}
        body = json.dumps(header).encode() + b"\n" + entry.pos.astype("<f8").tobytes()
        path = self._path(key)
        temporary = path.with_name(f"{uuid.uuid4().hex}.tmp")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary.write_bytes(_checksum(key, body) + body)
            temporary.replace(path)
        except OSError as error:
            with contextlib.suppress(OSError):
                temporary.unlink()
            message = f"cannot write the conformer cache in {self.folder}: {error.strerror}"
            warnings.warn(message, stacklevel=2)

    def _path(self, key: str) -> Path:
        name = hashlib.sha256(key.encode()).hexdigest()
        return Path(self.folder).expanduser() / name[:2] / f"{name[2:40]}.conf"


def _checksum(key: str, body: bytes) -> bytes:
    return hashlib.sha256(key.encode() + b"\0" + body).digest()
