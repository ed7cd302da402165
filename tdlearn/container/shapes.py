"""Shape operations. Each asks torch what becomes of `p`, then has the entries follow.

Operations that name a dimension need only count it from the left. Those that take a whole shape
append each entry's feature dimensions, `x.shape[n:]`.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any, Self, cast

import torch
from torch import Size, Tensor

from tdlearn.container import errors
from tdlearn.container.base import Base, positions
from tdlearn.container.convert import device_of
from tdlearn.container.names import reordered, reshaped, splice, without

Dims = int | Sequence[int] | None
_ONLY_INTS = {int}
_SEVERAL = (tuple, list)


def _outcome(batch_size: Size, method: str, *args: Any, **kwargs: Any) -> Any:
    result = getattr(positions(batch_size, device_of(args)), method)(*args, **kwargs)
    return result.shape if isinstance(result, Tensor) else [piece.shape for piece in result]


_remembered = lru_cache(maxsize=256)(_outcome)  # a training loop asks the same thing every step


class Shapes(Base):
    def _ask(self, method: str, *args: Any, **kwargs: Any) -> Any:
        """The shape that this method gives `p`, or the error that it raises."""
        ask = _remembered if not kwargs and {*map(type, args)} == _ONLY_INTS else _outcome
        try:
            return ask(self._batch_size, method, *args, **kwargs)
        except (IndexError, RuntimeError) as error:
            raise errors.refused_on_batch(method, self._batch_size, error) from None

    def reshape(self, *args: Any, **kwargs: Any) -> Self:
        """Rearrange the batch. Each entry is a view where its strides allow, else a copy."""
        return self._resize(torch.reshape, self._ask("reshape", *args, **kwargs))

    def view(self, *args: Any, **kwargs: Any) -> Self:
        """Like `reshape`, but fails rather than copy an entry."""
        if any(isinstance(arg, torch.dtype) for arg in (*args, *kwargs.values())):
            raise TypeError("view() takes a batch size. To change dtypes, use to() or apply().")
        return self._resize(Tensor.view, self._ask("view", *args, **kwargs))

    def _resize(self, op: Callable[..., Tensor], new: Size) -> Self:
        old, n = self._batch_size, len(self._batch_size)
        return self._follow(lambda x: op(x, (*new, *x.shape[n:])), new, partial(reshaped, old, new))

    def expand(self, *args: Any, **kwargs: Any) -> Self:
        """Repeat batch dimensions of size 1, or add leading ones, without copying."""
        new, n = self._ask("expand", *args, **kwargs), self.ndim
        return self._follow(lambda x: x.expand(new + x.shape[n:]), new, splice(0, 0, len(new) - n))

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Self:
        new = self._ask("flatten", start_dim, end_dim)
        if not self._batch_size:
            return self.unsqueeze(0)
        start, end = self._dim(start_dim), self._dim(end_dim)
        relabel = splice(start, end + 1, 1) if start < end else None
        return self._follow(lambda x: x.flatten(start, end), new, relabel)

    def unflatten(self, dim: int, unflattened_size: Sequence[int]) -> Self:
        new, dim = self._ask("unflatten", dim, unflattened_size), self._dim(dim)
        sizes = new[dim : dim + len(unflattened_size)]  # with any -1 worked out
        relabel = splice(dim, dim + 1, len(sizes)) if len(sizes) > 1 else None
        return self._follow(lambda x: x.unflatten(dim, sizes), new, relabel)

    def unsqueeze(self, dim: int) -> Self:
        new, dim = self._ask("unsqueeze", dim), self._dim(dim, extra=1)
        return self._follow(lambda x: x.unsqueeze(dim), new, splice(dim, dim, 1))

    def squeeze(self, dim: Any = None) -> Self:
        """Drop batch dimensions of size 1. Feature dimensions of size 1 stay."""
        new = self._ask("squeeze") if dim is None else self._ask("squeeze", dim)
        gone = [d for d in self._dims(dim) if self._batch_size[d] == 1]
        return self._follow(lambda x: x.squeeze(gone), new, without(gone))

    def permute(self, *args: Any, **kwargs: Any) -> Self:
        new = self._ask("permute", *args, **kwargs)
        dims = args[0] if len(args) == 1 else kwargs.get("dims", args)
        order = tuple([d % len(new) for d in (dims if isinstance(dims, _SEVERAL) else [dims])])
        return self._follow(
            lambda x: torch.permute(x, _features_last(order, x.ndim)),
            new,
            partial(reordered, order),
        )

    def transpose(self, dim0: int, dim1: int) -> Self:
        new, a, b = self._ask("transpose", dim0, dim1), self._dim(dim0), self._dim(dim1)
        order = [{a: b, b: a}.get(d, d) for d in range(len(new))]
        return self._follow(lambda x: x.transpose(a, b), new, partial(reordered, order))

    def gather(self, dim: int, index: Tensor) -> Self:
        """Pick positions along `dim`, as `torch.gather` does; the features come along whole."""
        new = self._ask("gather", dim, index)
        dim, n = self._dim(dim), self.ndim
        if not n or len(new) != n:  # torch lets a scalar, or an empty index, differ in rank
            return self.flatten().gather(0, index.flatten()).reshape(new)

        def gather(x: Tensor) -> Tensor:
            features = x.shape[n:]
            return x.gather(dim, index.reshape(new + (1,) * len(features)).expand(new + features))

        return self._follow(gather, new)

    def split(self, split_size: int | list[int], dim: int = 0) -> tuple[Self, ...]:
        return self._cut("split", [split_size], dim)

    def chunk(self, chunks: int, dim: int = 0) -> tuple[Self, ...]:
        return self._cut("chunk", [chunks], dim)

    def unbind(self, dim: int = 0) -> tuple[Self, ...]:
        return self._cut("unbind", [], dim)

    def _cut(self, method: str, args: list[Any], dim: int) -> tuple[Self, ...]:
        """The rule, for an operation that gives several pieces."""
        sizes, dim = self._ask(method, *args, dim=dim), self._dim(dim)
        pieces = {id(x): getattr(x, method)(*args, dim) for x in self._leaves().values()}
        relabel = without([dim]) if method == "unbind" else None

        def piece(i: int, x: Tensor) -> Tensor:
            return pieces[id(x)][i]

        return tuple(self._follow(partial(piece, i), size, relabel) for i, size in enumerate(sizes))

    def _dims(self, dim: Dims) -> list[int]:
        """One dimension, several, or None for all of them, counted from the left."""
        if dim is None:
            return list(range(self.ndim))
        is_several = isinstance(dim, Sequence) and not isinstance(dim, str)
        dims = [self._dim(d) for d in cast(Sequence[int], dim if is_several else [dim])]
        return dims if self._batch_size else []


@cache
def _features_last(order: tuple[int, ...], ndim: int) -> tuple[int, ...]:
    return (*order, *range(len(order), ndim))
