"""Several containers at once: matching them key by key, `stack` and `cat`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import torch
from torch import Size, Tensor

from tdlearn.container import errors
from tdlearn.container.base import Relabel
from tdlearn.container.errors import Path
from tdlearn.container.names import unified
from tdlearn.container.shapes import Shapes, splice


class Joining(Shapes):
    @classmethod
    def stack(cls, input: Iterable[Self], dim: int = 0) -> Self:
        """Join containers of one batch size along a new batch dimension, as `torch.stack` does."""
        tds = _containers("stack", input)
        dim = tds[0]._dim(dim, extra=1)

        def size(sizes: list[Size]) -> Size | None:
            first = sizes[0]
            if sizes.count(first) < len(sizes):
                return None
            return Size([*first[:dim], len(sizes), *first[dim:]])

        return join("stack", tds, lambda xs: torch.stack(xs, dim), size, splice(dim, dim, 1))

    @classmethod
    def cat(cls, input: Iterable[Self], dim: int = 0) -> Self:
        """Join containers along an existing batch dimension, as `torch.cat` does."""
        tds = _containers("cat", input)
        if not tds[0]._batch_size:
            raise errors.no_batch("cat", (x.shape for x in tds[0]._leaves().values()))
        dim = tds[0]._dim(dim)

        def size(sizes: list[Size]) -> Size | None:
            total = list(sizes[0])
            for other in map(list, sizes[1:]):
                if len(other) != len(total):
                    return None
                total[dim] = other[dim] = total[dim] + other[dim]
                if other != total:
                    return None
            return Size(total)

        return join("cat", tds, lambda xs: torch.cat(xs, dim), size)


def _containers(verb: str, items: Iterable[Any]) -> list[Any]:
    tds = list(items)
    if not tds:
        raise RuntimeError(f"Cannot {verb} an empty list of containers.")
    for td in tds:
        if not isinstance(td, Joining):
            raise TypeError(f"Cannot {verb} a {type(td).__name__}: each item must be a TensorDict.")
    return tds


def join(
    verb: str,
    tds: Sequence[Any],
    combine: Callable[[list[Tensor]], Tensor],
    size: Callable[[list[Size]], Size | None],
    relabel: Relabel | None = None,
    at: Path = (),
) -> Any:
    """The rule for several containers: `combine` gets the tensors that share a key.

    `size` gives the result's batch size, or None if the batch sizes do not go together.
    """
    first = tds[0]
    batch_size = size([td._batch_size for td in tds])
    if batch_size is None:
        raise errors.different_batches(verb, at, [td._batch_size for td in tds])
    device, names = first._device, first._names
    for td in tds[1:]:
        if td._entries.keys() != first._entries.keys():
            raise errors.different_keys(verb, at, first._entries, td._entries)
        if td._names is not None and td._names != names:
            names = unified(names or td._names, td._names)
        if td._device != device:
            device = None
    out = first._empty(
        batch_size, device, relabel(names) if relabel and names is not None else names
    )
    for key, entry in first._entries.items():
        group = [td._entries[key] for td in tds]
        if isinstance(entry, Tensor):
            try:
                out._entries[key] = combine(group)
            except (RuntimeError, TypeError) as error:
                raise errors.different_entries(verb, (*at, key), group, error) from error
        elif any(isinstance(item, Tensor) for item in group):
            raise errors.level_and_tensor((*at, key))
        else:
            out._entries[key] = out._adopt(join(verb, group, combine, size, relabel, (*at, key)))
    return out
