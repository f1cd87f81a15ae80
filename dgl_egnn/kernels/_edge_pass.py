"""The kernel as a differentiable function. ``csrc/edge_pass.h`` has its equations."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dgl_egnn.kernels import _library
from dgl_egnn.kernels._plan import EdgePlan

_DISTANCES = {None: 0, "plain": 1, "squared": 2}


class EdgeInputs(NamedTuple):
    """The tensors of one pass, named as in edge_pass.h."""

    a: Tensor
    b: Tensor
    x_src: Tensor | None
    x_dst: Tensor | None
    offset: Tensor | None
    feat: Tensor | None
    gate: Tensor | None
    w1: Tensor
    w2: Tensor
    b2: Tensor
    w3: Tensor | None
    b3: Tensor | None
    w4: Tensor | None


Reference = Callable[[EdgeInputs], tuple[Tensor, Tensor | None]]


def accepts(inputs: EdgeInputs) -> bool:
    """Whether the kernel is present and can take these tensors."""
    if inputs.offset is not None and inputs.offset.requires_grad:
        return False
    # Tracing and torch.func transforms hand over tensors without memory of their own.
    if torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active():
        return False
    plain = all(t is None or (t.dtype is torch.float32 and t.is_cpu) for t in inputs)
    return plain and _library.backend() != "reference"


def edge_pass(
    plan: EdgePlan,
    inputs: EdgeInputs,
    distance: str | None,
    epsilon: float | None,
    reference: Reference,
) -> tuple[Tensor, Tensor | None]:
    """Return the sums of messages and of coordinate steps at each destination.

    ``reference`` computes the same in PyTorch, and serves second derivatives.
    """
    scalars = _check(plan, inputs, distance)
    scalars["epsilon"] = -1.0 if epsilon is None else epsilon
    return _Fused.apply(plan, scalars, reference, *inputs)


def _check(plan: EdgePlan, inputs: EdgeInputs, distance: str | None) -> dict[str, Any]:
    """Refuse whatever would make C read or write outside an array; return the sizes."""
    width, edges = inputs.w2.shape[0], plan.num_edges
    feat_size = 0 if inputs.feat is None else inputs.feat.shape[-1]
    dim = 0 if inputs.x_src is None else inputs.x_src.shape[-1]
    moves = inputs.w3 is not None
    geometric = moves or distance is not None
    expected = {  # Shape, and whether the tensor must be there (None: either way).
        "a": ((plan.num_src, width), True),
        "b": ((plan.num_dst, width), True),
        "x_src": ((plan.num_src, dim), geometric),
        "x_dst": ((plan.num_dst, dim), geometric),
        "offset": ((edges, dim), None),
        "feat": ((edges, feat_size), None),
        "gate": ((edges,), None),
        "w1": ((width, feat_size + (distance is not None)), True),
        "w2": ((width, width), True),
        "b2": ((width,), True),
        "w3": ((width, width), moves),
        "b3": ((width,), moves),
        "w4": ((1, width), moves),
    }
    for (name, (shape, needed)), tensor in zip(expected.items(), inputs, strict=True):
        if needed is not None and needed != (tensor is not None):
            raise ValueError(f"{name} is {'missing' if needed else 'not used in this pass'}")
        if tensor is None:
            continue
        if tensor.shape != shape:
            raise ValueError(f"{name} has shape {tuple(tensor.shape)}, not {shape}")
        if tensor.dtype is not torch.float32 or not tensor.is_cpu:
            raise TypeError(f"{name} is {tensor.dtype} on {tensor.device}, not float32 on the CPU")
    if width < 1 or (geometric and dim < 1):
        raise ValueError("the width and the coordinate dimension must be at least 1")
    return {
        "num_src": plan.num_src,
        "num_dst": plan.num_dst,
        "width": width,
        "feat_size": feat_size,
        "dim": dim,
        "distance": _DISTANCES[distance],
    }


def _launch(ctx: Any, tensors: tuple[Tensor | None, ...], backward: bool, **outputs: Any) -> None:
    arrays = {
        # w1 is a slice of the first message matrix, and the kernel follows its row stride.
        name: t if t is None or (name == "w1" and t.stride(1) == 1) else t.contiguous()
        for name, t in zip(EdgeInputs._fields, tensors, strict=True)
    }
    plan, w1 = ctx.plan, arrays["w1"]
    assert w1 is not None
    threads = torch.get_num_threads()
    parts = plan.parts(threads)
    scalars = {
        **ctx.scalars,
        "num_parts": len(parts),
        "threads": threads,
        "w1_stride": w1.stride(0),
    }
    edges = {"src": plan.src, "dst": plan.dst, "order": plan.order, "parts": parts}
    _library.run(ctx.variant, backward, scalars, **edges, **arrays, **outputs)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, plan: EdgePlan, scalars: dict[str, Any], reference: Reference, *tensors: Any
    ) -> tuple[Tensor, Tensor | None]:
        ctx.plan, ctx.scalars, ctx.reference = plan, scalars, reference
        ctx.variant = _library.backend()
        ctx.save_for_backward(*tensors)
        inputs = EdgeInputs(*tensors)
        total = inputs.b.new_zeros(inputs.b.shape)
        shift = None if inputs.w3 is None else total.new_zeros(plan.num_dst, scalars["dim"])
        _launch(ctx, tensors, False, sum=total, shift=shift)
        return total, shift

    @staticmethod
    def backward(ctx: Any, d_sum: Tensor, d_shift: Tensor | None) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        needed = dict(zip(EdgeInputs._fields, ctx.needs_input_grad[3:], strict=True))
        if torch.is_grad_enabled():
            return None, None, None, *_differentiable_backward(ctx, needed, d_sum, d_shift)
        # The kernel computes both coordinate gradients or neither, and skips only these.
        skipped = {name for name in ("offset", "feat", "gate") if not needed[name]}
        if not (needed["x_src"] or needed["x_dst"]):
            skipped |= {"x_src", "x_dst"}
        gradients = {
            f"d_{name}": None if t is None or name in skipped else t.new_zeros(t.shape)
            for name, t in zip(EdgeInputs._fields, tensors, strict=True)
        }
        d_shift = None if d_shift is None else d_shift.contiguous()
        _launch(ctx, tensors, True, d_sum=d_sum.contiguous(), d_shift=d_shift, **gradients)
        return None, None, None, *gradients.values()


def _differentiable_backward(
    ctx: Any, needed: dict[str, bool], d_sum: Tensor, d_shift: Tensor | None
) -> list[Tensor | None]:
    # Fresh views make these partial derivatives, even where one input was computed from another.
    inputs = EdgeInputs._make(None if t is None else t.view_as(t) for t in ctx.saved_tensors)
    total, shift = ctx.reference(inputs)
    outputs, seeds = [total], [d_sum]
    if d_shift is not None:
        outputs, seeds = [total, shift], [d_sum, d_shift]
    wanted = [getattr(inputs, name) for name, need in needed.items() if need]
    found = iter(torch.autograd.grad(outputs, wanted, seeds, create_graph=True, allow_unused=True))
    return [next(found) if need else None for need in needed.values()]
