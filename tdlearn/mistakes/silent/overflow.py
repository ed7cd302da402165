"""Integers that wrap around. The operation is repeated in float64 to see what it should give."""

import operator
from collections.abc import Callable
from typing import Any

import torch

from tdlearn.mistakes import lessons
from tdlearn.mistakes.explanation import Explanation
from tdlearn.mistakes.reading.standins import is_tensor
from tdlearn.mistakes.silent.call import Call
from tdlearn.mistakes.wording import dtype_name

_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_SAME_NAME = {"add", "sub", "mul", "subtract", "multiply", "pow", "neg", "abs", "square", "rsub"}
_SAME_NAME |= {"matmul", "mm", "mv", "bmm", "dot", "outer", "sum", "prod", "cumsum", "cumprod"}
_SAME_NAME |= {"diff"}
_IN_FLOATS: dict[str, Callable[..., Any]] = {name: getattr(torch, name) for name in _SAME_NAME}
_IN_FLOATS["lshift"] = lambda value, bits: operator.mul(value, 2.0**bits)
_CASTS = ("to", "type", "type_as", "byte", "char", "short", "int", "long")


def _exact(value: Any) -> Any:
    return value.detach().cpu().double() if is_tensor(value) else value


def true_result(call: Call) -> torch.Tensor | None:
    """Asked before the operation, because one in place destroys its input."""
    if call.op not in _IN_FLOATS or not call.tensors:
        return None
    if any(x.dtype not in _INTEGERS or x.is_meta or x.is_sparse for x in call.tensors):
        return None
    args = [_exact(value) for value in call.args]
    kwargs = {k: _exact(v) for k, v in call.kwargs.items() if k not in ("dtype", "out")}
    if call.is_reflected:
        args = [torch.as_tensor(args[1], dtype=torch.float64), args[0]]
    try:
        return _IN_FLOATS[call.op](*args, **kwargs)
    except (RuntimeError, TypeError, IndexError):  # the real call is about to say why
        return None


def wraps_around(call: Call, result: Any, exact: torch.Tensor | None) -> Explanation | None:
    if not is_tensor(result) or result.dtype not in _INTEGERS or result.is_meta:
        return None
    is_cast = call.op in _CASTS and call.tensors[0].dtype not in (result.dtype, torch.bool)
    if is_cast and result.dtype is not torch.int64:
        exact = _exact(call.tensors[0]).nan_to_num(0, 0, 0).trunc()
    if exact is None:
        return None
    limits = torch.iinfo(result.dtype)
    outside = (exact < limits.min) | (exact > limits.max)
    if not outside.any():
        return None
    wanted, got = exact[outside][0].item(), result.cpu()[outside][0].item()
    x, name = call.operand(call.tensors[0]), dtype_name(result.dtype)
    spelt = f"{wanted:.0f}" if abs(wanted) < 2**53 else f"about {wanted:.3g}"
    source = f"{x.name} is converted to" if is_cast else f"the result made from {x.name} stays"
    cause = (
        f"{name} holds only {limits.min} to {limits.max}, and {source} {name}. So {spelt} wrapped "
        f"around to {got}, and {int(outside.sum())} of {result.numel()} values went wrong."
    )
    site = call.site
    wider = ".long()" if exact.abs().max() < 2**63 else ".double()"
    advice = "Convert to a wider dtype before the arithmetic."
    if is_cast:
        clamp = f".double().clamp({limits.min}, {limits.max})"
        if limits.bits <= 16 and call.tensors[0].element_size() > 2:  # it holds the bounds exactly
            clamp = clamp.removeprefix(".double()")
        fix = site.fix("Clamp or rescale first, or keep the wider dtype.", x.then(clamp))
    elif "dtype" in site.kwargs:
        fix = site.fix(advice, site.kwargs["dtype"].becomes("torch.float64"))
    elif call.is_in_place:
        x = site.holder(x.node)
        fix = site.fix(advice, before=f"{x.text} = {x.text}{wider}" if x.is_variable else None)
    else:
        changes = x.then(wider)
        if call.op in ("matmul", "mm", "mv", "bmm", "dot"):  # these do not promote
            changes |= site.arg(1).then(wider)
        fix = site.fix(advice, changes)
    return Explanation(cause, fix, lessons.TENSORS)
