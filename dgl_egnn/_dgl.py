"""The one place that imports DGL.

DGL 2.x imports ``dgl.graphbolt``, which needs an old torchdata and a library built for one exact
torch version. Where that fails, a placeholder takes its place in ``sys.modules``. Message passing
does not use it, and the user's own later ``import dgl`` then works too.
"""

import importlib.abc
import importlib.machinery
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

_GRAPHBOLT = "dgl.graphbolt"


class _OptionalGraphbolt(importlib.abc.MetaPathFinder):
    """Lets ``dgl.graphbolt`` load as usual, and empties the module if that fails."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == _GRAPHBOLT else None
        if spec is not None and spec.origin is not None:
            spec.loader = _ForgivingLoader(name, spec.origin)
        return spec


class _ForgivingLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        try:
            super().exec_module(module)
        except Exception as error:  # ImportError, FileNotFoundError or OSError, by version.
            cause = f"{type(error).__name__}: {error}"
            for name in [name for name in sys.modules if name.startswith(f"{_GRAPHBOLT}.")]:
                del sys.modules[name]

            def missing(name: str) -> Any:
                raise AttributeError(
                    f"{_GRAPHBOLT}.{name} is unavailable with this torch ({cause})"
                )

            placeholder = ModuleType(_GRAPHBOLT)
            vars(placeholder)["__getattr__"] = missing
            sys.modules[_GRAPHBOLT] = placeholder


def _import_dgl() -> Any:
    if "dgl" not in sys.modules:
        # A failed `import dgl` leaves submodules behind, tied to a parent that is gone.
        for name in [name for name in sys.modules if name.startswith("dgl.")]:
            del sys.modules[name]
    # Without this DGL prints a notice, and writes to the home folder.
    os.environ.setdefault("DGLBACKEND", "pytorch")
    finder = _OptionalGraphbolt()
    sys.meta_path.insert(0, finder)
    try:
        import dgl
    finally:
        sys.meta_path.remove(finder)
    return dgl


dgl = _import_dgl()
DGLGraph = dgl.DGLGraph
