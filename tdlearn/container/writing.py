"""Writing into existing tensors: every write is checked before the first one happens."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import Any, NamedTuple

import torch
from torch import Size, Tensor

from tdlearn.container.errors import Path, quote

Index = tuple[Any, ...]
Write = tuple[Tensor, Index, Tensor]  # entry[index] = value


def write_all(writes: Iterable[Write]) -> None:
    for entry, index, value in list(writes):
        entry[index] = value


def prepare(path: Path, entry: Tensor, index: Index, value: Any, fit: "Fit") -> Write:
    """A write that cannot fail any more, or the error that it would have raised."""
    try:
        if not isinstance(value, Tensor):
            value = torch.tensor(value, dtype=entry.dtype, device=entry.device)
        value = fit.lined_up(value, entry)
        _check_index(entry, index, value)
        _check_autograd(entry, value)
        # A copy, since the value may overlap an entry that is written before it is read.
        return entry, index, value.to(entry.device, entry.dtype, copy=True)
    except (RuntimeError, TypeError) as error:
        raise type(error)(f"Cannot write to {quote(path)}: {error}") from None


class Fit(NamedTuple):
    """Where the batch ends and the features begin, on both sides of an assignment."""

    selected: Size  # the shape of p[index]
    entry_batch_dims: int
    value_batch_dims: int

    def lined_up(self, value: Tensor, entry: Tensor) -> Tensor:
        """Have batch broadcast against batch and features against features, never across."""
        batch, features = self.selected, entry.shape[self.entry_batch_dims :]
        m = self.value_batch_dims
        own_batch, own_features = value.shape[:m], value.shape[m:]
        if not value.ndim or (own_features == features and m <= len(batch)):
            return value
        if not broadcasts(own_features, features):
            raise RuntimeError(
                f"the value's shape {tuple(value.shape)} does not fit the selection's shape "
                f"{tuple(batch + features)}.\nGive it the features {tuple(features)}, "
                "or replace the whole entry with set()."
            )
        return value.reshape(_ranked(own_batch, len(batch)) + _ranked(own_features, len(features)))


def broadcasts(shape: Size, target: Size) -> bool:
    """Whether assignment stretches `shape` to `target`. It also drops extra leading ones."""
    pairs = zip_longest(reversed(shape), reversed(target), fillvalue=1)
    return shape == target or all(size in (1, wanted) for size, wanted in pairs)


def _ranked(shape: Size, rank: int) -> tuple[int, ...]:
    """`shape` with leading ones added or dropped."""
    return ((1,) * rank + tuple(shape))[len(shape) :]


def _check_index(entry: Tensor, index: Index, value: Tensor) -> None:
    if any(isinstance(part, Tensor) for part in index):
        if value.dtype != entry.dtype:  # torch casts for only some of these indices, so ask it
            entry.new_empty(entry.shape)[index] = value.detach().to(entry.device)
    elif value.ndim and 0 in entry.stride():
        target = entry.detach()[tuple(None if part is True else part for part in index)]
        repeats = zip(target.shape, target.stride(), strict=True)
        if target.numel() and any(size > 1 and stride == 0 for size, stride in repeats):
            raise RuntimeError("it is expanded, so its elements share memory.\nclone() it first.")


def _check_autograd(entry: Tensor, value: Tensor) -> None:
    if entry.is_inference() and not torch.is_inference_mode_enabled():
        raise RuntimeError("it was made in inference mode.\nclone() it first.")
    if not (torch.is_grad_enabled() and (entry.requires_grad or value.requires_grad)):
        return
    base = entry if entry._base is None else entry._base
    if any(x.is_leaf and x.requires_grad for x in (entry, base)):
        raise RuntimeError(
            "it is a leaf that requires grad, or a view of one.\n"
            "Write under torch.no_grad(), or clone() it first."
        )
    autograd: Any = torch._C._autograd  # no public function tells how a view was made
    if base is not entry and autograd._get_creation_meta(entry).name != "DEFAULT":
        raise RuntimeError(
            "autograd cannot record a write to a view from split, chunk, unbind or no_grad.\n"
            "Index the original instead, or clone() it first."
        )
