"""Tensors whose memory is a file, and how they reach another process without being copied."""

import os
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

# For each storage that maps a file: the path, which file that was then, and if writes reach it.
_MAPPED: WeakKeyDictionary[Any, tuple[Path, os.stat_result, bool]] = WeakKeyDictionary()


def map_file(file: Path, dtype: torch.dtype, shared: bool = True) -> Tensor:
    """The whole file as a flat tensor. Unless `shared`, writes stay in this process."""
    status = file.stat()
    count = status.st_size // dtype.itemsize
    flat = torch.from_file(str(file), shared, count, dtype=dtype, device="cpu")
    _MAPPED[flat.untyped_storage()] = file, status, shared
    return flat


def backing_file(x: Tensor) -> Path | None:
    """The file that writes to `x` reach, if it has not been replaced or moved since."""
    if x.layout != torch.strided or x.untyped_storage() not in _MAPPED:
        return None
    file, status, shared = _MAPPED[x.untyped_storage()]
    return file if shared and file.exists() and os.path.samestat(file.stat(), status) else None


def for_another_process(entry: Any) -> Any:
    """torch cannot send a mapped tensor to a DataLoader's worker, so send where to find it."""
    if not isinstance(entry, Tensor) or entry.is_sparse or entry.untyped_storage() not in _MAPPED:
        return entry
    file = None if entry.is_conj() or entry.is_neg() else backing_file(entry)
    return _Reference(file, entry) if file else entry.detach().clone()


class _Reference:
    def __init__(self, file: Path, x: Tensor) -> None:
        self.arguments = file, x.dtype, x.shape, x.stride(), x.storage_offset()

    def __reduce__(self) -> tuple[Any, ...]:
        return _map_again, self.arguments


def _map_again(file: Path, dtype: torch.dtype, *layout: Any) -> Tensor:
    return map_file(file, dtype).as_strided(*layout)
