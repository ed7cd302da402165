"""A write through an expanded tensor, which shows up in more places than it names."""

from typing import Any

import torch

from tdlearn.mistakes import drawings, lessons
from tdlearn.mistakes.edits import written_to
from tdlearn.mistakes.explanation import Explanation
from tdlearn.mistakes.reading.standins import is_tensor
from tdlearn.mistakes.silent.call import Call
from tdlearn.mistakes.wording import capital

_CHANGE_NO_VALUE = {"requires_grad", "detach", "share_memory", "squeeze", "unsqueeze", "t"}
_CHANGE_NO_VALUE |= {"transpose", "as_strided", "set", "resize"}
_MAX_ELEMENTS = 10_000_000  # beyond this, any write to an expanded tensor is taken to spread


def _repeated_dims(tensor: torch.Tensor) -> list[int]:
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.numel() == 0:
        return []
    return [
        dim for dim, stride in enumerate(tensor.stride()) if stride == 0 < tensor.shape[dim] - 1
    ]


def _copies(shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    return torch.Size(n for n, stride in zip(shape, strides, strict=True) if stride == 0).numel()


def remember(call: Call, result: Any) -> None:
    """Mark a view that shows only some of an expanded tensor's copies, such as one row."""
    if not call.tensors:
        return
    source = call.tensors[0]
    for part in result if type(result) is tuple else [result]:
        if not is_tensor(part) or part._base is None or part is source:
            continue
        if part._base is not source and part._base is not source._base:
            continue
        layout = call.origins[source].expanded
        if layout is None and _repeated_dims(source):
            layout = tuple(source.shape), source.stride()
        if layout and _copies(tuple(part.shape), part.stride()) < _copies(*layout):
            call.origins[part].expanded = layout


def _spreads(tensor: torch.Tensor, index: Any, value: Any) -> bool:
    """Whether `tensor[index] = value` does anything but give all copies of a cell one value."""
    if not (dims := _repeated_dims(tensor)):
        return False
    if tensor.numel() > _MAX_ELEMENTS or tensor.is_meta:
        return True
    named = torch.zeros(tensor.shape, dtype=torch.bool, device=tensor.device)
    named[index] = True
    if (named.any(dims, keepdim=True) != named).any():
        return True
    return is_tensor(value) and bool((tensor.detach()[index] != value.to(tensor.dtype)).any())


def write_spreads(call: Call, result: Any) -> Explanation | None:
    is_write = call.op == "setitem" or (call.is_in_place and call.op not in _CHANGE_NO_VALUE)
    if not is_write or not call.args or not is_tensor(target := call.args[0]):
        return None
    layout = call.origins[target].expanded
    if layout is None:
        if call.op == "setitem":
            spreads = _spreads(target, *call.args[1:])
        else:
            spreads = bool(_repeated_dims(target)) and call.op not in ("fill", "zero")
        if not spreads:
            return None
        layout = tuple(target.shape), target.stride()
    site = call.site
    variable = written_to(site.statement or site.node)
    x = site.holder(variable) if variable else call.operand(target)
    is_whole = x.is_tensor and bool(_repeated_dims(x.value))
    facts = f"{x.name} has" if is_whole else f"{x.name} is part of a tensor with"
    advice = "Give every element a cell of its own first, or use `repeat` in place of `expand`."
    return Explanation(
        f"{capital(facts)} shape {layout[0]} and strides {layout[1]}. A stride of 0, which "
        f"`expand` gives, makes {_copies(*layout)} elements share each storage cell, so a write "
        "to one of them changes them all, and the tensor that was expanded too.",
        site.fix(advice, before=f"{x.text} = {x.text}.clone()" if x.is_variable else None),
        lessons.VIEWS,
        drawings.storage(x.label, x.value) if is_whole else None,
    )
