"""The class itself: the parts put together, its `repr`, and how it fits into torch."""

from collections.abc import Callable, Iterable
from multiprocessing.reduction import ForkingPickler
from textwrap import indent
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils.data._utils.collate import default_collate_fn_map

from tdlearn.container.files import Files
from tdlearn.container.files.mapping import for_another_process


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
        kwargs = {_KEYWORDS.get(name, name): value for name, value in (kwargs or {}).items()}
        first, *rest = args or [kwargs.pop("input")]
        return _TORCH_FUNCTIONS[func](first, *rest, **kwargs)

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
        # torch.load(map_location=...) may have moved the tensors, and the device goes with them.
        devices = {x.device for x in self._leaves().values()} or {state["device"]}
        if state["device"] and len(devices) == 1:
            self._device = torch.device(devices.pop())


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


def _flatten(td: TensorDict) -> tuple[list[Any], Any]:
    return list(td.values()), (list(td.keys()), list(td.batch_size), td.device, td.names)


def _flatten_with_keys(td: TensorDict) -> tuple[list[Any], Any]:
    return [(pytree.MappingKey(key), entry) for key, entry in td.items()], _flatten(td)[1]


def _unflatten(entries: Iterable[Any], context: Any) -> TensorDict:
    keys, batch_size, _, names = context
    return TensorDict(dict(zip(keys, entries, strict=True)), batch_size, names=names)


def _collate(batch: Any, *, collate_fn_map: Any = None) -> TensorDict:
    return batch if isinstance(batch, TensorDict) else TensorDict.stack(batch)


def _send(td: TensorDict) -> tuple[Any, ...]:
    source = {key: for_another_process(entry) for key, entry in td.items()}
    return TensorDict, (source, td.batch_size, td.device, td.names)


pytree.register_pytree_node(
    TensorDict,
    _flatten,
    _unflatten,
    serialized_type_name="tdlearn.TensorDict",
    flatten_with_keys_fn=_flatten_with_keys,
)
default_collate_fn_map[TensorDict] = _collate
ForkingPickler.register(TensorDict, _send)
torch.serialization.add_safe_globals([TensorDict])
