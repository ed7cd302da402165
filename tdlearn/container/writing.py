"""Writing into existing tensors, so that either every write happens or none does."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Size, Tensor

from tdlearn.container.errors import Path, quote


class Write:
    """`entry[index] = value`, checked when it is made and carried out by `write_all`.

    `selected` is the shape of `p[index]`. `n` and `m` count the batch dimensions of the entry and
    of the value. Batch broadcasts against batch and features against features, never across.
    """

    def __init__(
        self, path: Path, entry: Tensor, n: int, index: Any, selected: Size, value: Any, m: int
    ) -> None:
        self.entry, self.index = entry, index
        try:
            if not isinstance(value, Tensor):
                value = torch.tensor(value, dtype=entry.dtype, device=entry.device)
            value = _broadcastable(value, m, selected, entry.shape[n:])
            _check_writable(entry, index, value)
            # A copy, since the value may overlap an entry that is written before it is read.
            self.value = value.to(entry.device, entry.dtype, copy=True)
        except RuntimeError as error:
            raise RuntimeError(f"Cannot write to {quote(path)}: {error}") from None


def write_all(writes: Iterable[Write]) -> None:
    for write in list(writes):
        write.entry[write.index] = write.value


def _broadcastable(value: Tensor, m: int, batch: Size, features: Size) -> Tensor:
    own_batch, own_features = value.shape[:m], value.shape[m:]
    if not (broadcasts(own_batch, batch) and broadcasts(own_features, features)):
        raise RuntimeError(
            f"the value's shape {tuple(value.shape)} does not fit the selection's shape "
            f"{tuple(batch + features)}.\nGive it the batch size {tuple(batch)} and the features "
            f"{tuple(features)}, or replace the whole entry with set()."
        )
    if value.ndim == 0 or (m <= len(batch) and len(own_features) == len(features)):
        return value
    return value.reshape(
        _with_rank(own_batch, len(batch)) + _with_rank(own_features, len(features))
    )


def broadcasts(shape: Size, target: Size) -> bool:
    """Whether assignment stretches `shape` to `target`. It also drops extra leading ones."""
    rank = max(len(shape), len(target))
    pairs = zip(_with_rank(shape, rank), _with_rank(target, rank), strict=True)
    return all(size in (1, wanted) for size, wanted in pairs)


def _with_rank(shape: Size, rank: int) -> tuple[int, ...]:
    return ((1,) * rank + tuple(shape))[len(shape) :]


def _check_writable(entry: Tensor, index: tuple[Any, ...], value: Tensor) -> None:
    """Raise now what torch would raise halfway through the keys."""
    if any(isinstance(part, Tensor) for part in index):
        if value.dtype != entry.dtype:  # torch casts for only some of these indices, so ask it
            entry.new_empty(entry.shape)[index] = value.detach().to(entry.device)
    elif value.ndim:
        target = entry.detach()[index]
        if target.numel() and any(
            size > 1 and stride == 0
            for size, stride in zip(target.shape, target.stride(), strict=True)
        ):
            raise RuntimeError("it is expanded, so its elements share memory.\nclone() it first.")
    if entry.is_inference() and not torch.is_inference_mode_enabled():
        raise RuntimeError("it was made in inference mode.\nclone() it first.")
    if torch.is_grad_enabled() and (entry.requires_grad or value.requires_grad):
        _check_autograd(entry)


def _check_autograd(entry: Tensor) -> None:
    base = entry if entry._base is None else entry._base
    if any(x.is_leaf and x.requires_grad for x in (entry, base)):
        raise RuntimeError(
            "it is a leaf that requires grad, or a view of one.\n"
            "Write under torch.no_grad(), or clone() it first."
        )
    if base is not entry and torch._C._autograd._get_creation_meta(entry).name != "DEFAULT":  # type: ignore[attr-defined]
        raise RuntimeError(
            "autograd cannot record a write to a view from split, chunk, unbind or no_grad.\n"
            "Index the original instead, or clone() it first."
        )
