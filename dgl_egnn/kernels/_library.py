"""Finding the compiled library, choosing its variant, and calling it."""

import ctypes
import functools
import os
import sys
import warnings
from pathlib import Path
from typing import Any

import torch

_VARIANTS = ("generic", "avx2", "avx512")  # In the order of the enum in dispatch.c.
_SIZES = "num_src num_dst width feat_size dim distance num_parts threads w1_stride"
_ARRAYS = (
    "src dst order parts a b x_src x_dst offset feat gate w1 w2 b2 w3 b3 w4 sum shift d_sum"
    " d_shift d_a d_b d_x_src d_x_dst d_feat d_gate d_w1 d_w2 d_b2 d_w3 d_b3 d_w4"
)


class _EdgePass(ctypes.Structure):
    """The struct of edge_pass.h."""

    _fields_ = [
        *((name, ctypes.c_int64) for name in _SIZES.split()),
        ("epsilon", ctypes.c_double),
        *((name, ctypes.c_void_p) for name in _ARRAYS.split()),
    ]


def _library_path() -> str:
    # In an editable install, or run from a checkout, the sources and the build lie apart.
    folders = [Path(__file__).parent, *(Path(entry, "dgl_egnn", "kernels") for entry in sys.path)]
    paths = [folder.absolute() / "libegnn_kernel.so" for folder in folders]
    return str(next((path for path in paths if path.is_file()), paths[0]))


@functools.cache
def _load() -> ctypes.CDLL | None:
    # torch is already imported, so the library shares its OpenMP threads.
    try:
        if not os.path.isfile(_library_path()):
            raise OSError("it was not built")
        library = ctypes.CDLL(_library_path())
        if library.egnn_struct_size() != ctypes.sizeof(_EdgePass):
            raise OSError("it was built from other sources")
    except OSError as error:
        warnings.warn(
            f"dgl-egnn's fused kernel is not available ({error}), so the slower reference path"
            " runs. Install GCC or Clang, then reinstall dgl-egnn.",
            RuntimeWarning,
            stacklevel=2,
        )
        return None
    library.egnn_edge_pass.argtypes = [ctypes.c_int, ctypes.POINTER(_EdgePass), ctypes.c_int]
    return library


@functools.cache
def available() -> tuple[str, ...]:
    """The backends that this machine can run, slowest first."""
    library = _load()
    usable = [v for i, v in enumerate(_VARIANTS) if library and library.egnn_supports(i)]
    return ("reference", *usable)


def backend() -> str:
    """Name what runs float32 EGNN layers on the CPU.

    This is "avx512", "avx2", "generic" or "reference": the fastest that the machine has, unless
    the environment variable ``DGL_EGNN_KERNEL`` names another.
    """
    forced = os.environ.get("DGL_EGNN_KERNEL", "").strip().lower()
    if forced == "reference":
        return forced
    if forced and forced not in available():
        raise ValueError(
            f"DGL_EGNN_KERNEL={forced} cannot run here; choose from {', '.join(available())}"
        )
    return forced or available()[-1]


def run(variant: str, backward: bool, scalars: dict[str, Any], **arrays: Any) -> None:
    """Call the kernel on arrays that the caller has checked."""
    library = _load()
    assert library is not None
    pointers = {k: v.data_ptr() for k, v in arrays.items() if isinstance(v, torch.Tensor)}
    if library.egnn_edge_pass(_VARIANTS.index(variant), _EdgePass(**scalars, **pointers), backward):
        raise MemoryError("the fused kernel could not allocate its work space")
