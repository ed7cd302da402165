"""Introduce the container to pytree, `DataLoader`, worker processes and `torch.load`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils.data._utils.collate import default_collate_fn_map

from tdlearn.container.errors import shared_start
from tdlearn.container.files.mapping import for_another_process
from tdlearn.container.tensordict import TensorDict


@dataclass(frozen=True)
class _Outline:
    """What pytree keeps of a container while its entries are away."""

    keys: tuple[str, ...]
    batch_size: tuple[int, ...]
    ranks: list[int] = field(compare=False)
    device: torch.device | None = field(compare=False)
    names: list[str | None] = field(compare=False)


def _flatten(td: TensorDict) -> tuple[list[Any], _Outline]:
    ranks = [entry.ndim for entry in td.values()]
    return list(td.values()), _Outline(
        tuple(td.keys()), tuple(td.shape), ranks, td.device, td.names
    )


def _flatten_with_keys(td: TensorDict) -> tuple[list[Any], _Outline]:
    return [(pytree.MappingKey(key), entry) for key, entry in td.items()], _flatten(td)[1]


def _unflatten(entries: Iterable[Any], old: _Outline) -> TensorDict:
    """Keep the batch size if the new entries allow it; else take the features to be unchanged."""
    td = TensorDict(dict(zip(old.keys, entries, strict=True)))
    shapes, n = [entry.shape for entry in td.values()], len(old.batch_size)
    if all(shape[:n] == old.batch_size for shape in shapes):
        td = TensorDict(td, old.batch_size, names=old.names)
    else:
        td.batch_size = shared_start(shapes)[: max(0, n + len(shapes[0]) - old.ranks[0])]
    if old.device is not None:
        td._pin_device(old.device)
    return td


def _collate(batch: Any, *, collate_fn_map: Any = None) -> TensorDict:
    return batch if isinstance(batch, TensorDict) else TensorDict.stack(batch)


def _send(td: TensorDict) -> tuple[Any, ...]:
    source = {key: for_another_process(entry) for key, entry in td.items()}
    return TensorDict, (source, td.batch_size, td.device, td.names)


def register() -> None:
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
