"""Turn what users pass (keys, sizes, devices, values) into one standard form each."""

from numbers import Number
from typing import Any

import torch
from torch import Size, Tensor

from tdlearn.container.errors import Path, quote

Key = str | tuple[Any, ...]
Device = torch.device | str | int
CPU = torch.device("cpu")


def is_key(key: object) -> bool:
    if isinstance(key, tuple):
        return bool(key) and all(map(is_key, key))
    return isinstance(key, str)


def as_path(key: Key) -> Path:
    """`"a"` becomes `("a",)`, and `("a", ("b", "c"))` becomes `("a", "b", "c")`."""
    if isinstance(key, str):
        return (key,)
    if not is_key(key):
        raise KeyError(f"A key is a string or a tuple of strings, not {key!r}.")
    return tuple(name for part in key for name in as_path(part))


def as_size(batch_size: Any) -> Size:
    if not hasattr(batch_size, "__len__"):
        batch_size = [] if batch_size is None else [batch_size]
    size = Size(batch_size)
    for length in size:
        if length < 0:
            raise ValueError(f"batch_size cannot hold a negative size: {list(size)}.")
    return size


def as_device(device: Device) -> torch.device:
    """The device as a tensor would report it: `"cuda"` becomes `cuda:0`."""
    return CPU if device in ("cpu", CPU) else torch.empty(0, device=device).device


def device_of(arguments: tuple[Any, ...]) -> torch.device:
    """Where `p` has to be, to take these arguments."""
    for argument in arguments:
        if isinstance(argument, Tensor) and not argument.is_cpu:
            return argument.device
    return CPU


def as_tensor(path: Path, value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    refusal = f"Cannot set {quote(path)} to this {type(value).__name__}: "
    try:
        if hasattr(value, "__array_interface__"):
            # A tensor shares an array's memory, unless that is read-only or runs backwards.
            shareable = value.flags.writeable and min(value.strides, default=0) >= 0
            return torch.as_tensor(value if shareable else value.copy())
        if _only_numbers(value):
            return torch.as_tensor(value)
    except (AttributeError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise TypeError(refusal + str(error)) from None
    raise TypeError(
        refusal + "a value is a tensor, an array, a number, a list of numbers or a dict of those.\n"
        "Join a list of tensors with torch.stack, and keep text outside the container."
    )


def _only_numbers(value: Any) -> bool:
    if isinstance(value, list | tuple | range):
        return all(map(_only_numbers, value))
    return is_number(value)


def is_number(value: Any) -> bool:
    # NumPy's bool is no Number, but it is an array of no dimensions.
    return isinstance(value, Number) or (hasattr(value, "__array_interface__") and value.ndim == 0)
