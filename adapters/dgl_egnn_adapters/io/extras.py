"""The optional libraries that read binary tables."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from dgl_egnn_adapters.errors import ReadError


def import_extra(module: str, kind: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise ReadError(f'reading {kind} files needs {package}: pip install ".[tables]"') from None


@contextmanager
def faults_as_read_errors(kind: str) -> Iterator[None]:
    """These libraries meet a damaged file with errors of any type, from KeyError to OSError."""
    try:
        yield
    except ReadError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise ReadError(f"the file is damaged, or is no {kind} ({cause})") from None
