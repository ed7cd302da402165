"""Several containers at once: matching them key by key, `stack` and `cat`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import torch
from torch import Size, Tensor

from tdlearn.container import errors
from tdlearn.container.base import Base
from tdlearn.container.errors import Path
from tdlearn.container.names import unified


class Joining(Base):
    @classmethod
    def stack(cls, input: Iterable[Self], dim: int = 0) -> Self:
        """Join containers of one batch size along a new batch dimension, as `torch.stack` does."""
        tds = _containers("stack", input)
        return join("stack", torch.stack, tds, tds[0]._dim(dim, extra=1))

    @classmethod
    def cat(cls, input: Iterable[Self], dim: int = 0) -> Self:
        """Join containers along an existing batch dimension, as `torch.cat` does."""
        tds = _containers("cat", input)
        if not tds[0]._batch_size:
            raise tds[0]._no_batch("cat")
        return join("cat", torch.cat, tds, tds[0]._dim(dim))


def _containers(verb: str, items: Iterable[Any]) -> list[Any]:
    tds = list(items)
    if not tds:
        raise RuntimeError(f"Cannot {verb} an empty list of containers.")
    for td in tds:
        if not isinstance(td, Base):
            raise TypeError(f"Cannot {verb} a {type(td).__name__}: each item must be a TensorDict.")
    return tds


def join(verb: str, op: Callable[..., Tensor], tds: Sequence[Any], dim: int, at: Path = ()) -> Any:
    """The rule for several containers: `op(tensors, dim)` gets the tensors that share a key."""
    out = _outline(verb, tds, dim, at)
    keys = tds[0]._entries
    groups = zip(*[map(td._entries.get, keys) for td in tds], strict=True)
    for key, group in zip(keys, groups, strict=True):
        if isinstance(group[0], Tensor):
            try:
                out._entries[key] = op(group, dim)
            except (RuntimeError, TypeError) as error:
                if not all(isinstance(item, Tensor) for item in group):
                    raise errors.level_and_tensor((*at, key)) from None
                errors.blame(error, (*at, key), group)
                raise
        elif all(isinstance(item, Base) for item in group):
            out._entries[key] = out._adopt(join(verb, op, group, dim, (*at, key)))
        else:
            raise errors.level_and_tensor((*at, key))
    return out


def _outline(verb: str, tds: Sequence[Any], dim: int, at: Path) -> Any:
    """The result without its entries, once the containers are seen to go together."""
    first = tds[0]
    keys, device, size = first._entries.keys(), first._device, list(first._batch_size)
    names = first._names
    for td in tds[1:]:
        other = list(td._batch_size)
        if verb == "cat" and len(other) == len(size):
            size[dim] = other[dim] = size[dim] + other[dim]
        if other != size:
            raise errors.different_batches(verb, at, (td._batch_size for td in tds))
        if td._entries.keys() != keys:
            raise errors.different_keys(verb, at, keys, td._entries)
        if td._names is not None and td._names != names:
            names = unified(names or td._names, td._names)
        if td._device != device:
            device = None
    if verb == "stack":
        size.insert(dim, len(tds))
        names = None if names is None else (*names[:dim], None, *names[dim:])
    return first._empty(Size(size), device, names)
