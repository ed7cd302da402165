"""The class itself: the parts put together, its `repr`, and the hooks that torch looks for."""

from collections.abc import Callable
from textwrap import indent
from typing import Any

import torch
from torch import Tensor

from tdlearn.container.files import Files


class TensorDict(Files):
    """A dictionary of tensors that all start with the same dimensions, the `batch_size`.

    Index, reshape or stack it as if it were one tensor of that shape, and every entry follows.

    >>> td = TensorDict({"obs": torch.zeros(3, 4, 10)}, batch_size=[3, 4])
    >>> td[1:, 0]["obs"].shape
    torch.Size([2, 10])
    """

    def __repr__(self) -> str:
        fields = ",\n".join(f"{key}: {_describe(entry)}" for key, entry in self.items(sort=True))
        lines = (
            f"fields={{\n{indent(fields, '    ')}}},\n"
            f"batch_size={self.batch_size},\ndevice={self.device},\nis_shared={self.is_shared()})"
        )
        return f"TensorDict(\n{indent(lines, '    ')}"

    def is_shared(self) -> bool:
        """Whether it has tensors, all of them in memory that other processes can share."""
        return {x.is_shared() for x in self._leaves().values()} == {True}

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """torch calls this when one of its functions is given a container."""
        if func not in _TORCH_FUNCTIONS:
            return NotImplemented
        if not kwargs:
            return _TORCH_FUNCTIONS[func](*args)
        kwargs = {_KEYWORDS.get(name, name): value for name, value in kwargs.items()}
        return _TORCH_FUNCTIONS[func](*(args or [kwargs.pop("input")]), **kwargs)

    def __getitems__(self, indices: list[int]) -> "TensorDict":
        """A `DataLoader` fetches a whole minibatch with one index."""
        return self[torch.as_tensor(indices)]

    def pin_memory(self) -> "TensorDict":
        return self._follow(Tensor.pin_memory, self.batch_size)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "source": self._entries,
            "batch_size": list(self._batch_size),
            "device": self._device and str(self._device),
            "names": self.names,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._become(TensorDict(state["source"], state["batch_size"], names=state["names"]))
        if state["device"]:
            self._pin_device(torch.device(state["device"]))

    def _pin_device(self, device: torch.device) -> None:
        """Have a device again: `device`, or the one that the tensors have since been moved to."""
        devices = {x.device for x in self._leaves().values()} or {device}
        if len(devices) == 1:
            self._become(self.to(*devices))


def _describe(entry: Any) -> str:
    if not isinstance(entry, Tensor):
        return repr(entry)
    return (
        f"{type(entry).__name__}(shape={entry.shape}, device={entry.device}, "
        f"dtype={entry.dtype}, is_shared={entry.is_shared()})"
    )


_KEYWORDS = {"tensors": "input", "axis": "dim"}
_METHODS = "chunk clone flatten gather permute reshape split squeeze transpose unbind unsqueeze"
_TORCH_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.stack: TensorDict.stack,
    **dict.fromkeys([torch.cat, torch.concat, torch.concatenate], TensorDict.cat),
    **{getattr(torch, name): getattr(TensorDict, name) for name in _METHODS.split()},
    **{getattr(torch, name): getattr(TensorDict, name) for name in ("unflatten", "sum", "mean")},
    torch.zeros_like: lambda td, **options: td.apply(lambda x: torch.zeros_like(x, **options)),
    torch.ones_like: lambda td, **options: td.apply(lambda x: torch.ones_like(x, **options)),
}
