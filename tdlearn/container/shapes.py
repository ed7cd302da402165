"""Shape operations. Each asks torch what becomes of `p`, then has the entries follow.

Operations that name a dimension need only count it from the left. Those that take a whole shape
append each entry's feature dimensions, `x.shape[n:]`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor

from tdlearn.container import errors
from tdlearn.container.base import Base, Relabel, positions
from tdlearn.container.names import reshaped


class Shapes(Base):
    @property
    def _p(self) -> Tensor:
        return positions(self._batch_size)

    def reshape(self, *args: Any, **kwargs: Any) -> Self:
        """Rearrange the batch. Each entry is a view where its strides allow, else a copy."""
        old, new, n = self._batch_size, self._p.reshape(*args, **kwargs).shape, self.ndim
        return self._follow(
            lambda x: x.reshape(*(new + x.shape[n:] or [()])),
            new,
            lambda names: reshaped(names, old, new),
        )

    def view(self, *args: Any, **kwargs: Any) -> Self:
        """Like `reshape`, but fails rather than copy an entry."""
        old, new, n = self._batch_size, self._p.view(*args, **kwargs).shape, self.ndim
        if any(isinstance(arg, torch.dtype) for arg in (*args, *kwargs.values())):
            raise TypeError("view() takes a batch size. To change dtypes, use to() or apply().")

        def view(x: Tensor) -> Tensor:
            try:
                return x.view(new + x.shape[n:])
            except RuntimeError as error:
                raise errors.no_view(self._leaves(), x, new + x.shape[n:]) from error

        return self._follow(view, new, lambda names: reshaped(names, old, new))

    def expand(self, *args: Any, **kwargs: Any) -> Self:
        """Repeat batch dimensions of size 1, or add leading ones, without copying."""
        new, n = self._p.expand(*args, **kwargs).shape, self.ndim
        return self._follow(lambda x: x.expand(new + x.shape[n:]), new, splice(0, 0, len(new) - n))

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Self:
        new = self._p.flatten(start_dim, end_dim).shape
        if not self._batch_size:
            return self.unsqueeze(0)
        start, end = self._dim(start_dim), self._dim(end_dim)
        relabel = splice(start, end + 1, 1) if start < end else None
        return self._follow(lambda x: x.flatten(start, end), new, relabel)

    def unflatten(self, dim: int, unflattened_size: Sequence[int]) -> Self:
        new, dim = self._p.unflatten(dim, unflattened_size).shape, self._dim(dim)
        sizes = new[dim : dim + len(unflattened_size)]  # with any -1 worked out
        relabel = splice(dim, dim + 1, len(sizes)) if len(sizes) > 1 else None
        return self._follow(lambda x: x.unflatten(dim, sizes), new, relabel)

    def unsqueeze(self, dim: int) -> Self:
        new, dim = self._p.unsqueeze(dim).shape, self._dim(dim, extra=1)
        return self._follow(lambda x: x.unsqueeze(dim), new, splice(dim, dim, 1))

    def squeeze(self, dim: int | Sequence[int] | None = None) -> Self:
        """Drop batch dimensions of size 1. Feature dimensions of size 1 stay."""
        new = (self._p.squeeze() if dim is None else self._p.squeeze(dim)).shape
        gone = [d for d in self._dims(dim) if self._batch_size[d] == 1]
        return self._follow(lambda x: x.squeeze(gone), new, without(gone))

    def permute(self, *args: Any, **kwargs: Any) -> Self:
        new, n = self._p.permute(*args, **kwargs).shape, self.ndim
        order = self._dims(args if len(args) > 1 else kwargs.get("dims", *args))
        return self._follow(
            lambda x: x.permute(*([*order, *range(n, x.ndim)] or [()])),
            new,
            lambda names: tuple(names[d] for d in order),
        )

    def transpose(self, dim0: int, dim1: int) -> Self:
        swap = {self._dim(dim0): self._dim(dim1), self._dim(dim1): self._dim(dim0)}
        return self.permute([swap.get(d, d) for d in range(self.ndim)])

    def gather(self, dim: int, index: Tensor) -> Self:
        """Pick positions along `dim`, as `torch.gather` does; the features come along whole."""
        new = positions(self._batch_size, index.device).gather(dim, index).shape
        dim, n = self._dim(dim), self.ndim
        if not n or len(new) != n:  # torch lets a scalar, or an empty index, differ in rank
            return self.flatten().gather(0, index.flatten()).reshape(new)

        def gather(x: Tensor) -> Tensor:
            features = x.shape[n:]
            return x.gather(dim, index.reshape(new + (1,) * len(features)).expand(new + features))

        return self._follow(gather, new)

    def split(self, split_size: int | list[int], dim: int = 0) -> tuple[Self, ...]:
        return self._cut(lambda x: x.split(split_size, self._dim(dim)))

    def chunk(self, chunks: int, dim: int = 0) -> tuple[Self, ...]:
        return self._cut(lambda x: x.chunk(chunks, self._dim(dim)))

    def unbind(self, dim: int = 0) -> tuple[Self, ...]:
        return self._cut(lambda x: x.unbind(self._dim(dim)), without([self._dim(dim)]))

    def _cut(
        self, cut: Callable[[Tensor], Sequence[Tensor]], relabel: Relabel | None = None
    ) -> tuple[Self, ...]:
        """The rule, for an operation that gives several pieces."""
        sizes = [piece.shape for piece in cut(self._p)]
        pieces = {id(x): cut(x) for x in self._leaves().values()}

        def piece(i: int) -> Self:
            return self._follow(lambda x: pieces[id(x)][i], sizes[i], relabel)

        return tuple(map(piece, range(len(sizes))))

    def _dims(self, dim: int | Sequence[int] | None) -> list[int]:
        """One dimension, several, or None for all of them, counted from the left."""
        if dim is None:
            return list(range(self.ndim))
        dims = [self._dim(d) for d in (dim if isinstance(dim, Sequence) else [dim])]
        return dims if self._batch_size else []


def splice(start: int, stop: int, count: int) -> Relabel:
    """Replace the names `start:stop` with `count` unnamed dimensions."""
    return lambda names: names[:start] + (None,) * count + names[stop:]


def without(dims: Sequence[int]) -> Relabel:
    return lambda names: tuple(name for d, name in enumerate(names) if d not in dims)
