"""What a container is: entries that start with one batch size, and the rule that moves them."""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from types import EllipsisType
from typing import Any, Self

import torch
from torch import Size, Tensor

from tdlearn.container import errors
from tdlearn.container.convert import CPU, Device, as_device, as_path, as_size, as_tensor
from tdlearn.container.errors import Path, quote
from tdlearn.container.names import (
    Name,
    Names,
    Relabel,
    checked,
    on_first,
    padded,
    refined,
    renamed,
    unified,
)

MAX_DEPTH = 64

Move = Callable[[Tensor], Tensor]


@lru_cache(maxsize=256)
def positions(batch_size: Size, device: torch.device = CPU) -> Tensor:
    """The rule's `p`. Only its shape is ever read, so one expanded byte serves for any batch."""
    return torch.zeros((), dtype=torch.uint8, device=device).expand(batch_size)


class Base:
    _entries: dict[str, Any]  # each is a tensor or a nested container
    _batch_size: Size
    _device: torch.device | None
    _names: Names | None
    _parents: Sequence["weakref.ref[Base]"] = ()

    def __init__(
        self,
        source: "Mapping[Any, Any] | Base | None" = None,
        batch_size: Sequence[int] | int | None = None,
        device: Device | None = None,
        names: Sequence[Name] | None = None,
        **entries: Any,
    ) -> None:
        if isinstance(source, Base) and batch_size is None:
            batch_size, names = source._batch_size, names or source._names
            device = source._device if device is None else device
        if type(source) is not dict or entries:
            source = as_mapping(source, entries)
        self._batch_size = batch = as_size(batch_size)
        self._device = None if device is None else as_device(device)
        self._names = None if names is None else checked(names, len(batch))
        self._entries = stored = {}
        leading = slice(len(batch))
        for key, value in source.items():
            plain = type(key) is str and type(value) is Tensor and device is None
            if plain and value.shape[leading] == batch:  # the usual case, without detours
                stored[key] = value
            else:
                self._put(as_path(key), value)

    # The rule

    def _follow(
        self, move: Move, batch_size: Size, relabel: Relabel | None = None, device: Any = None
    ) -> Self:
        """Do to every tensor what `move` does, given that it turns `p` into `batch_size`.

        `relabel` says where the names go. Left out, they stay where they are.
        """
        names = self._names if self._names is None or relabel is None else relabel(self._names)
        out = self._empty(batch_size, device or self._device, names)
        for key, entry in self._entries.items():
            try:
                if isinstance(entry, Tensor):
                    out._entries[key] = move(entry)
                else:  # To its parent, a nested container's extra batch dimensions are features.
                    size = batch_size + entry._batch_size[self.ndim :]
                    child = entry._follow(move, size, on_first(self.ndim, relabel), device)
                    out._entries[key] = out._adopt(child)
            except RuntimeError as error:
                errors.blame(error, (key,), [entry])
                raise
        return out

    def copy(self) -> Self:
        """New containers at every level, holding the same tensors."""
        return self._follow(lambda x: x, self._batch_size)

    def _empty(self, batch_size: Size, device: torch.device | None, names: Names | None) -> Self:
        out = object.__new__(type(self))
        out._entries = {}
        out._batch_size = batch_size
        out._device = device
        out._names = names
        return out

    def _dim(self, dim: int, extra: int = 0) -> int:
        """Count `dim` from the left, so that it means the same for `p` and for every entry."""
        n = len(self._batch_size) + extra or 1  # torch lets a scalar have a dimension 0
        if isinstance(dim, str):
            raise TypeError(f"dim takes a number. For a name, pass td.names.index({dim!r}).")
        if not -n <= dim < n:
            raise IndexError(
                f"Dimension out of range: dim counts batch dimensions, so for the batch size "
                f"{tuple(self._batch_size)} it must be in [{-n}, {n - 1}], but got {dim}."
            )
        return dim % n

    def _no_batch(self, action: str) -> Exception:
        return errors.no_batch(action, (x.shape for x in self._leaves().values()))

    # The batch check: every way in leads through here

    def _put(self, path: Path, value: Any, at: Path = ()) -> None:
        """Store `value`, creating levels as needed. `at` is this level's own key, for messages."""
        name, rest, here = path[0], path[1:], (*at, path[0])
        if rest and name in self._entries:
            if isinstance(self._entries[name], Tensor):
                raise errors.KeysError(f"Cannot set {quote(at + path)}: {quote(here)} is a tensor.")
            self._entries[name]._put(rest, value, here)
            return
        entry = self._admit(here, {rest: value} if rest else value)
        if isinstance(entry, Base) and any(level is self for level in entry._levels()):
            raise ValueError(f"Cannot set {quote(at + path)}: a container cannot contain itself.")
        self._entries[name] = entry

    def _admit(self, path: Path, value: Any) -> Any:
        """`value` as an entry of this container, or an error."""
        if isinstance(value, Base):
            return self._adopt(self._fitted(path, value))
        if isinstance(value, Mapping):
            level = self._empty(self._batch_size, self._device, self._names)
            return self._adopt(level._filled(path, value))
        tensor = as_tensor(path, value)
        if tensor.shape[: len(self._batch_size)] != self._batch_size:
            raise errors.batch_mismatch(path, tensor.shape, self._batch_size)
        return tensor if self._device is None else tensor.to(self._device)

    def _fitted(self, path: Path, child: "Base") -> "Base":
        """`child` if it already has this batch size, names and device, else a copy that has."""
        own = child._batch_size
        size = self._batch_size + own[len(self._batch_size) :]
        if size[: len(own)] != own:
            raise errors.batch_mismatch(path, own, self._batch_size)
        names = unified(padded(self._names, len(size)), padded(child._names, len(size)))
        device = self._device or child._device
        if (size, list(names), device) == (own, child.names, child._device):
            return child
        return self._empty(size, device, names)._filled(path, child._entries)

    def _filled(self, at: Path, source: Mapping[Any, Any]) -> Self:
        if len(at) > MAX_DEPTH:
            raise ValueError(f"{at[0]!r} contains itself, or is over {MAX_DEPTH} levels deep.")
        for key, value in source.items():
            self._put(as_path(key), value, at)
        return self

    def _adopt(self, child: Any) -> Any:
        """Tell `child` of this parent, so that it can refuse a batch size or names that clash."""
        others = [ref for ref in child._parents if ref() is not None and ref() is not self]
        child._parents = [*others, weakref.ref(self)]
        return child

    def _holders(self) -> Iterator[tuple[str, "Base"]]:
        """The parents that hold this container now, each with its key there."""
        for parent in (ref() for ref in self._parents):
            if parent is not None:
                yield from ((k, parent) for k, entry in parent._entries.items() if entry is self)

    def _walk(self, at: Path = ()) -> Iterator[tuple[Path, Any]]:
        """Every entry at every depth; a nested container comes after its contents."""
        for name, entry in self._entries.items():
            if isinstance(entry, Base):
                yield from entry._walk((*at, name))
            yield (*at, name), entry

    def _leaves(self) -> dict[Path, Tensor]:
        return {path: entry for path, entry in self._walk() if isinstance(entry, Tensor)}

    def _levels(self) -> list["Base"]:
        return [self, *(entry for _, entry in self._walk() if isinstance(entry, Base))]

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Put every entry back if the block raises."""
        before = [(level, dict(level._entries)) for level in self._levels()]
        try:
            yield
        except BaseException:
            for level, entries in before:
                level._entries = entries
            raise

    # The batch dimensions

    @property
    def batch_size(self) -> Size:
        """The leading dimensions that all entries share. Assigning it checks every entry."""
        return self._batch_size

    @batch_size.setter
    def batch_size(self, batch_size: Sequence[int] | int) -> None:
        size = as_size(batch_size)
        for name, parent in self._holders():
            if size[: parent.ndim] != parent._batch_size:
                raise errors.batch_mismatch((name,), size, parent._batch_size)
        names = None if self._names is None else padded(self._names, len(size))
        self._become(self._empty(size, self._device, names)._filled((), self._entries))

    def _become(self, other: "Base") -> Self:
        """Take over the state of `other`, which was built aside and passed its checks."""
        self._batch_size, self._device, self._names = other._batch_size, other._device, other._names
        self._entries = {
            name: self._adopt(entry) if isinstance(entry, Base) else entry
            for name, entry in other._entries.items()
        }
        return self

    @property
    def shape(self) -> Size:
        return self._batch_size

    @property
    def ndim(self) -> int:
        return len(self._batch_size)

    batch_dims = ndim

    def numel(self) -> int:
        """The number of batch positions."""
        return self._batch_size.numel()

    @property
    def device(self) -> torch.device | None:
        """The device that every entry is moved to, or None if each stays where it is."""
        return self._device

    @property
    def names(self) -> list[Name]:
        """A name, or None, for each batch dimension."""
        return list(padded(self._names, self.ndim))

    @names.setter
    def names(self, names: Sequence[Name] | None) -> None:
        n = self.ndim
        first = (None,) * n if names is None else checked(names, n)
        new = [(level, checked([*first, *level.names[n:]], level.ndim)) for level in self._levels()]
        inside = {id(level) for level, _ in new}
        for level, level_names in new:
            for _, parent in level._holders():
                if id(parent) not in inside:
                    unified(padded(parent._names, level.ndim), level_names)
        for level, level_names in new:
            level._names = level_names

    def rename(self, *names: Name | EllipsisType, **rename_map: Name) -> Self:
        """The same tensors under other dimension names. `rename(None)` drops the names."""
        return self._named(renamed(tuple(self.names), names, rename_map))

    def refine_names(self, *names: Name | EllipsisType) -> Self:
        """Like `rename`, but a dimension that has a name must keep it."""
        return self._named(refined(tuple(self.names), names))

    def _named(self, names: Names) -> Self:
        out = self.copy()
        out.names = list(names)
        return out


def as_mapping(source: Any, keywords: dict[str, Any]) -> Mapping[Any, Any]:
    """The entries that were passed as a dict, a container or keywords."""
    if source is None:
        return keywords
    if keywords:
        raise TypeError(f"Unexpected keyword argument {next(iter(keywords))!r}.")
    if not isinstance(source, Mapping | Base):
        raise TypeError(f"Expected a dict or a TensorDict, but got a {type(source).__name__}.")
    return source._entries if isinstance(source, Base) else source
