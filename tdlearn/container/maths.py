"""Operations on the values: conversions, arithmetic and reductions, entry by entry."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Size, Tensor

from tdlearn.container.base import Base
from tdlearn.container.convert import Device, as_device, as_size, is_number
from tdlearn.container.errors import Path
from tdlearn.container.indexing import Indexing
from tdlearn.container.joining import Joining, join
from tdlearn.container.names import Name, without
from tdlearn.container.shapes import Dims, Shapes

Binary = Callable[[Any, Any], Any]


def _entrywise(op: Binary) -> Binary:
    """An operator between a container and a number, or another container."""

    def method(self: "Maths", other: Any) -> Any:
        if isinstance(other, Base):
            return join("combine", lambda xs, n: op(*_lined_up(xs, n)), [self, other], self.ndim)
        if is_number(other) or (isinstance(other, Tensor) and other.ndim == 0):
            return self._follow(lambda x: op(x, other), self._batch_size)
        if isinstance(other, Tensor):
            raise TypeError(
                f"Cannot combine a TensorDict with a tensor of shape {tuple(other.shape)}: it "
                "could mean the batch or the features.\nSay which with apply(), or use one entry."
            )
        return NotImplemented

    return method


def _in_place(op: Binary) -> Binary:
    """Work on a copy first, so that a refusal changes nothing."""
    return lambda self, other: self.update_(op(self.clone(), other))


def _lined_up(tensors: Sequence[Tensor], n: int) -> list[Tensor]:
    """Pad the features to one rank, so that broadcasting pairs batch with batch."""
    rank = max(x.ndim for x in tensors)
    return [
        x if x.ndim == rank else x.reshape(*x.shape[:n], *[1] * (rank - x.ndim), *x.shape[n:])
        for x in tensors
    ]


class Maths(Indexing, Shapes, Joining):
    def apply(
        self,
        fn: Callable[..., Any],
        *others: Base,
        batch_size: Sequence[int] | None = None,
        device: Device | None = None,
        names: Sequence[Name] | None = None,
        inplace: bool = False,
    ) -> Self:
        """Call `fn` on each tensor, and on the same key of `others`. None drops the key.

        The results must start with the batch size, or with `batch_size` if that is given.
        """
        size = self._batch_size if batch_size is None else as_size(batch_size)
        out = self._applied(fn, others, self.ndim, size, ())
        out = out if device is None else out.to(device)
        if names is not None:
            out.names = names
        return self.update_(out) if inplace else out

    def _applied(self, fn: Callable[..., Any], others: Any, n: int, size: Size, at: Path) -> Self:
        names = self._names if size == self._batch_size[:n] else None
        out = self._empty(size + self._batch_size[n:], self._device, names)
        for name, entry in self._entries.items():
            path = (*at, name)
            if isinstance(entry, Maths):
                result = entry._applied(fn, others, n, size, path)
            else:
                result = fn(entry, *(other[path] for other in others))
            if result is not None:
                out._put((name,), result, at)
        return out

    def clone(self, recurse: bool = True) -> Self:
        """A copy with its own memory. With `recurse=False`, the tensors are shared."""
        return self._follow(torch.clone, self._batch_size) if recurse else self.copy()

    def detach(self) -> Self:
        return self._follow(Tensor.detach, self._batch_size)

    def contiguous(self) -> Self:
        return self._follow(Tensor.contiguous, self._batch_size)

    def zero_(self) -> Self:
        self[...] = 0
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """`Tensor.to` on every entry. A device also becomes the container's own."""
        if args and type(args[0]) is torch.dtype:
            device = None
            if len(args) == 1:  # torch parses a keyword faster
                kwargs["dtype"], args = args[0], ()
        else:
            target = args[0] if args else kwargs.get("device")
            device = None if target is None else as_device(getattr(target, "device", target))
        move = operator.methodcaller("to", *args, **kwargs)
        return self._follow(move, self._batch_size, None, device)

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self, device: Device | None = None) -> Self:
        return self.to("cuda" if device is None else device)

    __add__ = _entrywise(operator.add)
    __sub__ = _entrywise(operator.sub)
    __mul__ = _entrywise(operator.mul)
    __truediv__ = _entrywise(operator.truediv)
    __radd__ = __add__
    __rsub__ = _entrywise(lambda x, other: other - x)
    __rmul__ = __mul__
    __rtruediv__ = _entrywise(lambda x, other: other / x)
    __iadd__ = _in_place(_entrywise(operator.iadd))
    __isub__ = _in_place(_entrywise(operator.isub))
    __imul__ = _in_place(_entrywise(operator.imul))
    __itruediv__ = _in_place(_entrywise(operator.itruediv))
    __eq__ = _entrywise(operator.eq)  # type: ignore[assignment]
    __ne__ = _entrywise(operator.ne)  # type: ignore[assignment]
    __array_ufunc__ = None  # NumPy numbers on the left must defer to the methods above

    def __neg__(self) -> Self:
        return self._follow(operator.neg, self._batch_size)

    def __bool__(self) -> bool:
        raise RuntimeError(
            "A TensorDict has no single truth value.\n"
            "Use all() or any() for its elements, or len(td.keys()) to see if it has entries."
        )

    def all(self, dim: Dims = None) -> Any:
        """Whether every element is true: one bool, or a container if `dim` is given."""
        if dim is None:
            return all(x.all() for x in self._leaves().values())
        return self._reduce(torch.all, dim, False)

    def any(self, dim: Dims = None) -> Any:
        """Whether some element is true: one bool, or a container if `dim` is given."""
        if dim is None:
            return any(x.any() for x in self._leaves().values())
        return self._reduce(torch.any, dim, False)

    def sum(self, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Self:
        """Add up over some batch dimensions, by default all of them. The features stay."""
        return self._reduce(torch.sum, dim, keepdim, dtype=dtype)

    def mean(self, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Self:
        """Average over some batch dimensions, by default all of them. The features stay."""
        return self._reduce(torch.mean, dim, keepdim, dtype=dtype)

    def _reduce(self, op: Callable[..., Tensor], dim: Dims, keepdim: bool, **options: Any) -> Self:
        dims = self._dims(dim) or self._dims(None)
        if not dims:  # to torch, no dimensions would mean all of them, features too
            return self.unsqueeze(0)._reduce(op, 0, False, **options)
        new = self._ask("any", dims, keepdim)
        relabel = None if keepdim else without(dims)
        return self._follow(lambda x: op(x, dims, keepdim, **options), new, relabel)
